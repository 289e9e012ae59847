"""Which of a shop's links are worth following to find its products, and one spelling for each."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from crawler.html.selectors import Selector
from crawler.web import Request, Response, urls
from crawler.web.fingerprints import digest

# Pages that act for a customer, that never end, or that lead off the shop.
_AVOIDED = re.compile(
    r"(?:^|/)(?:(?:my|shopping|add[-_]?to)?[-_]?(?:cart|basket|bag|wish[-_]?list|account)|checkout|order|customer|"
    r"personal|(?:log|sign)[-_]?(?:in|out|up)|o?auth(?:ori[sz]\w+|enticat\w+)?|register|"
    r"compare|product_compare|(?:catalog)?search|filter|"
    r"add|remove|buy|sendfriend|redirect|out|go|feed|wp-admin|wp-login|wp-json|cdn-cgi|warenkorb|kasse|panier|carrito|"
    r"carrello|koszyk|korzina)(?:\.\w{3,4})?(?:/|$)",
    re.IGNORECASE,
)
# Those of them that also name goods, or the pages that sell them.
_AMBIGUOUS = re.compile(r"/(?:bag|basket|filter|feed|personal|buy|go|out)(?=/|$)", re.IGNORECASE)
_FILE = re.compile(
    r"\.(?:jpe?g|png|gif|webp|avif|svg|ico|css|js|json|xml|rss|atom|txt|csv|pdf|docx?|xlsx?|zip|rar|gz|exe|mp[34]|webm)$",
    re.IGNORECASE,
)
_PRODUCT_PATH = re.compile(
    r"/(?:p|dp|pd|ip|itm|items?|goods|prod|products?|produ[ki]te?s?|productos?|produtos?|prodott[oi]|tovar)/[^/]|\d{5}",
    re.IGNORECASE,
)
_SCRIPT = re.compile(r"^/?$|\.(?:php|aspx?|jsp|cgi|cfm)$", re.IGNORECASE)
_GENERIC_NAME = re.compile(
    r"\w+(?:-\w+)?\.(?:php|aspx?|jsp|cgi|cfm)|(?:product|item|details?|view|show|list|index)(?:\.html?)?", re.IGNORECASE
)
_PAGED_PATH = re.compile(r"/page[-/]?\d+(?:\.html?)?/?$")
_PAGING_TEXT = re.compile(r"\d{1,4}|[›»>→]+|next\b.{0,10}", re.IGNORECASE)

# Parameters, by what their names say that they do.
_TRACKING = re.compile(r"utm_.*|\w*clid|srsltid|_ga|_gl|mc_[ce]id|spm|ref_?|sid|\w*sess(?:ion)?_?id|oscsid|zenid", re.I)
# On a shared path, a short value of these is a product's reference or a section's id.
_OR_NAMING = re.compile(r"(?:ref|sid)=.{1,15}", re.I)
_ACTING = re.compile(r"add[-_]?to[-_]?\w+|add|buy|remove\w*|delete|logout|login|_wpnonce|replytocom|currency", re.I)
_ROUTING = re.compile(r"route|controller|main_page|dispatch|action|do|task", re.I)
_PAGING = re.compile(r"p|pg|page|paged|pagen_\d|page_?(?:no|num|number)|start|offset", re.I)
_NAMING = re.compile(
    r"id|id_\w+|\w*(?:product|item|goods|element|section|cate?|category)s?(?:_?(?:id|no))?|pid|sku|c?path", re.I
)
_VIEWING = re.compile(
    r"sort\w*|order\w*|dir|limit|per_?page|page_?size|mode|display|product_list_\w+|(?:set_|arr)?filter.*|facet.*|"
    r"pref[nv]\d|\w*price\w*|colou?r|size|brand|rating|variant|attribute_.*|dwvar_.*|q|s|query|search|print|lang",
    re.I,
)
_NEEDED = re.compile(rf"{_PAGING.pattern}|id|pid|sku|(?:product|item)_?id|id_product", re.I)
_MAX_SEGMENTS = 8
_MAX_UNKNOWN = 2


class Link(NamedTuple):
    """A link of a shop's page that is worth following."""

    url: str
    turns_page: bool
    """Whether it leads to another page of the same listing."""


def shop_of(url: str) -> str:
    """What names the shop that a URL is on: its host and port, without `www.`."""
    return urls.origin_of(url).partition("://")[2].removeprefix("www.")


def looks_like_product(url: str) -> bool:
    """Whether a URL has the form that most shops give to a product's."""
    return _PRODUCT_PATH.search(urlsplit(url).path) is not None


def without_tracking(url: str) -> str:
    """A URL without its fragment, session id and campaign parameters, which change while the page does not."""
    path, pairs = _split(url)
    naming = [pair for pair in pairs if _OR_NAMING.fullmatch(pair) and _is_shared(path)]
    return _joined(path, [pair for pair in pairs if pair in naming or not _TRACKING.fullmatch(_name(pair))])


def is_named_by_query(url: str) -> bool:
    """Whether a URL tells its page by a parameter, as `product.php?id=5` does."""
    parts = urlsplit(_tidied(url))
    return bool(parts.query) and (not parts.path.strip("/") or _is_shared(url))


def is_worth_fetching(url: str, *, in_sitemap: bool = False) -> bool:
    """False for files, and for a URL that would act on a cart or an account."""
    path, pairs = _split(url)
    path = _AMBIGUOUS.sub("", urlsplit(path).path) if in_sitemap else urlsplit(path).path
    routes = [unquote(pair.partition("=")[2]) for pair in pairs if _ROUTING.fullmatch(_name(pair))]
    acts = any(_ACTING.fullmatch(_name(pair)) for pair in pairs) or any(re.match("(?i)add|buy|del", r) for r in routes)
    # A product may well be called "bag" or "filter".
    places = routes if re.search(r"/products?/[^/]+/?$", path) and "compare" not in path else [path, *routes]
    return not (acts or _FILE.search(path) or any(map(_AVOIDED.search, places)))


def shop_links(response: Response) -> list[Link]:
    """A page's links within its shop, each once, less those that only sort or filter what it lists."""
    return list({link.url: link for link in _links(response)}.values())


def contents_digest(links: list[Link]) -> str:
    """The same for two pages of a listing that list the same, as those past its end often do."""
    return digest("\n".join(sorted(link.url for link in links if not link.turns_page)).encode()).hex()


def _links(response: Response) -> Iterator[Link]:
    shop, here = shop_of(response.url), _listing(_tidied(response.url))
    anchors = response.css('a[href], link[rel="next"][href]')
    lists_products = any(map(_is_unknown, here[1])) or any(_PRODUCT_PATH.search(a.attrib["href"]) for a in anchors)
    for anchor in anchors:
        url = response.urljoin(anchor.attrib["href"])
        if Request(url).problem or shop_of(url) != shop or not is_worth_fetching(url):
            continue
        url = _tidied(url)
        path, pairs = _listing(url)
        segments = [each for each in urlsplit(path).path.split("/") if each]
        if len(segments) > _MAX_SEGMENTS or len(segments) - len(set(segments)) > 1:
            continue
        unknown = [pair for pair in pairs if _is_unknown(pair)]
        if len(unknown) > _MAX_UNKNOWN:
            continue
        if (path, pairs) == here or (path == here[0] and unknown and _is_paging(anchor)):
            yield Link(url, turns_page=True)
        elif not unknown or _may_name_a_page(anchor, path, may_filter=path == here[0] and lists_products):
            yield Link(url, turns_page=False)


def _may_name_a_page(anchor: Selector, path: str, *, may_filter: bool) -> bool:
    """Parameters that a listing adds to its own path are filters. A script's may choose any page of the shop."""
    if "nofollow" in anchor.attrib.get("rel", ""):
        return False
    return not may_filter or bool(_SCRIPT.search(urlsplit(path).path) or anchor.css("img"))


def _is_paging(anchor: Selector) -> bool:
    says_next = "next" in anchor.attrib.get("rel", "") + anchor.attrib.get("class", "")
    is_numbered = _PAGING_TEXT.fullmatch(anchor.text()) and re.search(r"=\d+$", anchor.attrib["href"])
    return says_next or bool(is_numbered)


def _tidied(url: str) -> str:
    path, pairs = _split(without_tracking(url))
    kept = [pair for pair in pairs if not _VIEWING.fullmatch(_name(pair)) and pair.lower() != "page=1"]
    # Where the path names the product, the rest tells only how the customer came to it.
    is_named = looks_like_product(path) and not _is_shared(path)
    return _joined(path, [pair for pair in kept if not is_named or _NEEDED.fullmatch(_name(pair))])


def _is_shared(url: str) -> bool:
    """Whether a URL's path may serve many pages, which only their parameters tell apart."""
    path = urlsplit(url).path.rstrip("/")
    return bool(_GENERIC_NAME.fullmatch(path.rpartition("/")[2])) and not re.search(r"\d{3}", path)


def _listing(url: str) -> tuple[str, list[str]]:
    """A URL's path and parameters, less those that number its page."""
    path, pairs = _split(url)
    # WordPress names any page by `/?p=`.
    is_post = not urlsplit(path).path.strip("/")
    kept = [pair for pair in pairs if not _PAGING.fullmatch(_name(pair)) or (is_post and _name(pair) == "p")]
    return _PAGED_PATH.sub("", path).rstrip("/"), sorted(kept)


def _is_unknown(pair: str) -> bool:
    return not any(kind.fullmatch(_name(pair)) for kind in (_PAGING, _NAMING, _ROUTING))


def _split(url: str) -> tuple[str, list[str]]:
    """The parameters stay as they were written, since a shop may mind how they are escaped."""
    path, _, query = url.partition("#")[0].partition("?")
    return re.sub(r"(?i);jsessionid=[^/]*", "", path), [pair for pair in query.split("&") if pair]


def _joined(path: str, pairs: list[str]) -> str:
    return f"{path}?{'&'.join(pairs)}" if pairs else path


def _name(pair: str) -> str:
    return unquote(pair.partition("=")[0]).removesuffix("[]")
