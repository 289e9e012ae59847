"""Finds a page's subject: its heading, and which parts are about it and not about other products."""

import re
from functools import cached_property
from html import unescape
from urllib.parse import parse_qsl, unquote, urlsplit

from crawler.market.extraction import money, words
from crawler.market.extraction.outline import Element, Outline
from crawler.web import Response, urls

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")
_TITLE_PARTS = re.compile(r"\s+[|–—•·»]\s+|\s+::\s+|｜")
# What a template leaves where it has no value.
_PLACEHOLDER = re.compile(r"|null|none|undefined|n/a|\$[a-z]+|\$?\{.*\}", re.IGNORECASE)
_MAX_HEADING = 400
# A tile has a name, a price, perhaps a rating and a line or two of description.
_MAX_TILE = 600


def likeness(one: str | None, other: str | None) -> float:
    """From 0 to 1: how much of the shorter text's words the longer has, less a little for the words it adds."""
    first, second = (set(_WORD.findall((text or "")[:_MAX_HEADING].lower())) for text in (one, other))
    if not first or not second:
        return 0.0
    shared = len(first & second)
    return 0.7 * shared / min(len(first), len(second)) + 0.3 * shared / len(first | second)


def plain(value: object) -> str | None:
    """A value from markup as one line of text, or None if it is empty or not text."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        return None
    text = " ".join(unescape(str(value)).split())
    return None if _PLACEHOLDER.fullmatch(text) else text


class Page:
    """An HTML page, seen as the page of one product."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.outline = Outline(response.tree.body or response.selector.root)  # type: ignore[arg-type]
        self.meta: dict[str, str] = {}
        for tag in response.tree.css("meta[content]"):
            name = tag.attributes.get("property") or tag.attributes.get("name")
            if name and (content := plain(tag.attributes["content"])):
                self.meta.setdefault(name.lower(), content)
        self._foreign: dict[Element, bool] = {}

    @cached_property
    def canonical(self) -> str | None:
        link = self.response.css('link[rel="canonical" i]::attr(href)').get()
        return self.absolute(link)

    @cached_property
    def places(self) -> tuple[str, ...]:
        """The codes of the shop's country and language, the most telling first."""
        locale = self.response.css("html::attr(lang)").get() or self.meta.get("og:locale", "")
        language, *country = re.split("[-_]", locale.lower())
        return (urls.host_of(self.response.url).rpartition(".")[2], *country, language)

    @cached_property
    def stated_title(self) -> str | None:
        """The title that the page gives in its head, without the shop's name."""
        title = self.meta.get("og:title") or self._tab_title
        return max(_TITLE_PARTS.split(title)[:2], key=len) if title else None

    @cached_property
    def heading(self) -> Element | None:
        """The element that names the page's subject."""
        named = [each for each in self.outline.elements if 1 < each.size < _MAX_HEADING and _may_be_heading(each)]
        best = max(named, key=self._heading_score, default=None)
        if best and self._heading_score(best) >= 0.5:
            return best
        # Older templates have no heading tags, but repeat a part of the tab's title in a box of its own.
        parts = {part.strip() for part in re.split(r"\s[-|–—]\s|｜", self._tab_title or "")}
        sizes = {len(part) + blanks for part in parts for blanks in range(4) if len(part) > 3}
        boxes = (each for each in self.outline.elements if each.size in sizes and not each.hidden and each.tag != "a")
        return next((each for each in boxes if self.outline.text_of(each) in parts and not self._in_link(each)), None)

    @cached_property
    def title(self) -> str | None:
        return self.outline.text_of(self.heading) if self.heading else self.stated_title

    def is_called(self, name: str | None) -> float:
        """How like the page's own title a name is, from 0 to 1."""
        return max(likeness(name, self.title), 0.9 * likeness(name, self.stated_title))

    def absolute(self, link: object) -> str | None:
        """A link as an http(s) URL."""
        text = link.strip() if isinstance(link, str) else ""
        try:
            return urls.normalize(self.response.urljoin(text)) if text else None
        except ValueError:
            return None

    def is_own_url(self, link: object) -> bool:
        """Whether a link leads to this page, perhaps with another variant chosen."""
        url = self.absolute(link)
        if url is None:
            return False
        path, query = _address(url)
        return any(path == own and all(query.get(k, v) == v for k, v in ids.items()) for own, ids in self._addresses)

    def sole_attribute(self, *names: str) -> str | None:
        """The value of the first of these attributes on which the product's own elements all agree."""
        for name in names:
            having = (each for each in self.outline.elements if name in each.attributes)
            if len(values := {plain(each.get(name)) for each in having if not self.is_foreign(each)} - {None}) == 1:
                return values.pop()
        return None

    def distance(self, position: int) -> int:
        """Characters of text from the heading to a position. What comes before the heading counts as further."""
        if self.heading is None:
            return position
        return min(max(position - each.end, 3 * (each.start - position), 0) for each in self._headings)

    def is_foreign(self, element: Element) -> bool:
        """Whether an element is in a menu, a footer, or a tile or shelf of other products."""
        unknown = []
        verdict = False
        for each in element.lineage():
            if each in self._foreign or each in self._spine:
                verdict = self._foreign.get(each, False)
                break
            unknown.append(each)
        for each in reversed(unknown):
            verdict = self._foreign[each] = verdict or self._is_surround(each) or self.is_tile(each)
        return verdict

    def is_tile(self, element: Element) -> bool:
        """Whether an element presents another page: it links there, and is one of a row or has a picture."""
        if element.size > _MAX_TILE or element in self._spine:
            return False
        if self._leads_away(element):
            return True
        if element.size < 8 or element.parent is None or not (links := self._links_in(element)):
            return False
        alike = (each for each in element.parent.children[:60] if each is not element and each.is_like(element))
        alike = (each for each in alike if each.size <= _MAX_TILE)
        if any(self._links_in(each) - links and self._has_price(each) for each in alike):
            return words.TILE_NAME.search(element.names) is not None or self._starts_with_link(element)
        return words.TILE_NAME.search(element.names) is not None and self._starts_with_link(element, named=True)

    @cached_property
    def _tab_title(self) -> str | None:
        return plain(self.response.css("title").text())

    @cached_property
    def _headings(self) -> list[Element]:
        """The heading and its copies. Pages often have one for phones and one for wide screens."""
        alike = (each for each in self.outline.elements if self.heading and each.tag == self.heading.tag == "h1")
        copies = [each for each in alike if each.size < _MAX_HEADING and self.outline.text_of(each) == self.title]
        return [*copies[:3], self.heading] if self.heading else []

    @cached_property
    def _spine(self) -> set[Element]:
        """The heading and its ancestors, which are the product's whatever they are called."""
        return set(self.heading.lineage()) if self.heading else {self.outline.root}

    @cached_property
    def _addresses(self) -> list[tuple[str, dict[str, str]]]:
        return [_address(url) for url in (self.response.url, self.canonical) if url]

    def _heading_score(self, element: Element) -> float:
        text = self.outline.text_of(element)
        score = max(likeness(text, self.meta.get("og:title")), likeness(text, self._tab_title))
        score += 0.55 * (element.tag == "h1") + 0.25 * bool(words.TITLE_NAME.search(element.names))
        is_logo = text == self.meta.get("og:site_name") or "logo" in element.names
        return score - 0.3 * element.hidden - 0.5 * self._in_link(element) - 0.6 * is_logo + min(len(text), 40) / 400

    def _in_link(self, element: Element) -> bool:
        return any(self._leads_away(each) for each in (*element.wrappers(_MAX_TILE), *element.children))

    def _is_surround(self, element: Element) -> bool:
        names = element.names
        if element.tag == "header" and self.heading:
            return element.end <= self.heading.start
        if element.tag not in ("footer", "nav") and words.BUY_BOX_NAME.search(names):
            return bool(words.OTHER_PRODUCTS_NAME.search(names))
        return bool(words.SURROUND_NAME.search(names) or words.OTHER_PRODUCTS_NAME.search(names))

    def _leads_away(self, element: Element) -> bool:
        href = element.get("href") if element.tag == "a" else ""
        return bool(href) and href[0] != "#" and bool(self.absolute(href)) and not self.is_own_url(href)

    def _links_in(self, element: Element) -> set[str]:
        inside = (each for each in element.descendants() if each.tag == "a")
        return {each.get("href") for each in inside if self._leads_away(each) and not is_buy_button(self, each)}

    def _has_price(self, element: Element) -> bool:
        signed = money.SIGN.search(self.outline.text, element.start, element.end)
        return bool(signed) or any(words.PRICE_NAME.search(each.names) for each in element.descendants())

    def _starts_with_link(self, element: Element, *, named: bool = False) -> bool:
        """A tile opens with a link to its product: a picture or a name. With `named`, a picture is not enough."""
        for link in element.descendants():
            if link.start - element.start > 12:
                break
            if self._leads_away(link) and not words.BRAND_NAME.search(link.names):
                inside = {each.tag for each in link.descendants()} | {link.parent.tag if link.parent else ""}
                titled = bool(inside & {"h2", "h3", "h4", "h5"}) or ("img" in inside and link.size > 3)
                if titled or not named:
                    return True
        return False


def is_buy_button(page: Page, element: Element) -> bool:
    """Whether an element is a control that puts something in the cart."""
    is_control = element.tag in ("button", "input", "a") or element.get("role") == "button"
    if element.size > 60 or not (is_control or "btn" in element.get("class")) or element.get("type") == "hidden":
        return False
    label = page.outline.text_of(element) or element.get("value") or element.get("alt") or element.get("aria-label")
    return bool(words.BUY.search(label[:80]) or words.BUY_NAME.search(element.names))


def _may_be_heading(element: Element) -> bool:
    return element.tag in ("h1", "h2", "h3") or words.TITLE_NAME.search(element.names) is not None


def _address(url: str) -> tuple[str, dict[str, str]]:
    """A URL's path, and the parameters that may tell one product from another."""
    parts = urlsplit(url)
    ids = {
        name: value for name, value in parse_qsl(parts.query) if name.lower().endswith(("id", "route")) or name == "p"
    }
    return unquote(parts.path).rstrip("/").lower(), ids
