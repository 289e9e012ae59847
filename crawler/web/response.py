"""What a callback gets, and what an errback gets."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from multidict import CIMultiDict, CIMultiDictProxy
from selectolax.lexbor import LexborHTMLParser

from crawler.base.errors import UsageError
from crawler.html import markup
from crawler.html.document import Document, HtmlDocument
from crawler.html.fields import scanner_for
from crawler.html.selectors import MAX_NESTING, Selector, SelectorList, parse_xml
from crawler.settings.schema import LimitSettings
from crawler.web import charsets, compression, jsondata, urls
from crawler.web.files import FileRequest
from crawler.web.request import Callback, Request


class _HasUrl(Protocol):
    """Anything with a `url`, such as a link from `LinkExtractor`."""

    url: str


Link = str | Selector | SelectorList | _HasUrl | None

_DEFAULT_LIMITS = LimitSettings()
_VAGUE_TYPES = ("", "text/plain", "application/octet-stream", "application/unknown", "*/*")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_BASE = re.compile(b"<[bB][aA][sS][eE]")
_BASE_QUERY = "base::attr(href)"
_LOOKS_LIKE_HTML = re.compile(r"\s*(?:<\?xml[^>]*>\s*<(?:!doctype\s+)?html|<[!a-z])", re.I)
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"\d-]|true|false|null))')


class Response:
    """An answer from a site. It is decoded and parsed on first use, once."""

    rendered = False
    """Whether a browser loaded it."""
    captured: Sequence["Response"] = ()
    """The answers to a rendered page's own fetch and XHR requests, in the order in which it made them."""

    def __init__(
        self,
        url: str,
        *,
        status: int = 200,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] | None = None,
        body: bytes | str = b"",
        request: Request | None = None,
        encoding: str | None = None,
    ) -> None:
        if isinstance(body, str):
            body, encoding = body.encode(errors="replace"), "utf-8"
        self.url = url
        self.status = status
        self.headers: CIMultiDict[str] | CIMultiDictProxy[str] = (
            headers if isinstance(headers, CIMultiDictProxy) else CIMultiDict(headers or ())
        )
        self.body = body
        self.request = request or Request(url)
        self.verdict: Any = None
        self.max_nesting = MAX_NESTING
        self.max_size = _DEFAULT_LIMITS.body
        self._encoding = charsets.lookup(encoding) if encoding else None
        self._text: str | None = None
        self._document: Document | None = None
        self._html: HtmlDocument | None = None
        self._inflated: bytes | None = None
        self._base_url: str | None = None

    @property
    def meta(self) -> dict[str, Any]:
        return self.request.meta

    @property
    def cb_kwargs(self) -> dict[str, Any]:
        return self.request.cb_kwargs

    @property
    def media_type(self) -> str:
        """The Content-Type without its parameters, in lower case. Of several, the last counts."""
        return self.headers.getall("Content-Type", [""])[-1].partition(";")[0].strip().lower()

    @property
    def is_html(self) -> bool:
        kind = self.media_type
        return kind in _HTML_TYPES or (kind in _VAGUE_TYPES and bool(_LOOKS_LIKE_HTML.match(self._start())))

    @property
    def is_json(self) -> bool:
        kind = self.media_type
        return kind.endswith("json") or (kind in _VAGUE_TYPES and bool(_LOOKS_LIKE_JSON.match(self._start())))

    @property
    def encoding(self) -> str:
        if self._encoding is None:
            content_type = ",".join(self.headers.getall("Content-Type", [])[::-1])
            self._encoding = charsets.sniff(self._content(), content_type, markup=not self.is_json)
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = charsets.decode(self._content(), self.encoding)
        return self._text

    def json(self) -> Any:
        # JSON is UTF-8 whatever its label, unless it cannot be.
        if not self.encoding.startswith("utf-"):
            with suppress(UnicodeDecodeError):
                return jsondata.loads(self._content().decode(), self.max_nesting)
        return jsondata.loads(self.text, self.max_nesting)

    def json_ld(self, type: str | None = None) -> list[dict[str, Any]]:
        """The page's JSON-LD objects, or only those of one `@type`, such as "Product"."""
        scripts = self.css('script[type*="ld+json" i]::text').getall()
        return jsondata.linked_data(scripts, type, self.max_nesting)

    @property
    def tree(self) -> LexborHTMLParser:
        return self.html_document.tree

    @property
    def html_document(self) -> HtmlDocument:
        """The body as the HTML parser reads it, whatever it is."""
        if self._html is None:
            prepare = markup.as_document
            if self._has_xml_syntax():
                prepare = markup.xhtml_as_html if self.is_html else markup.xml_as_html
            self._html = HtmlDocument(prepare(self._utf8()), self.max_nesting)
        return self._html

    @property
    def selector(self) -> Selector:
        document = self._parsed()
        return Selector.of(document, document.root)

    def css(self, query: str) -> SelectorList:
        return self.selector.css(query)

    def xpath(self, query: str, namespaces: dict[str, str] | None = None, **variables: Any) -> SelectorList:
        return self.selector.xpath(query, namespaces, **variables)

    def extract(self, /, **fields: str | list[str]) -> dict[str, Any]:
        """Each field's first value by its CSS query, or for a query in a list, all of them.

        Where it can, this builds no tree: see `crawler.html.fields`.
        """
        queries = tuple(_query_of(name, field) for name, field in fields.items())
        is_unparsed_page = self._html is None and self.is_html and not self._has_xml_syntax()
        if is_unparsed_page and (scan := scanner_for((*queries, _BASE_QUERY))):
            *columns, bases = scan(self._utf8())
            self._base_url = self._usable_base(bases[0] if bases else None)
        else:
            columns = [self.css(query).getall() for query in queries]
        return {
            name: next(iter(values), None) if isinstance(field, str) else values
            for (name, field), values in zip(fields.items(), columns, strict=True)
        }

    @property
    def base_url(self) -> str:
        """What links are relative to: the page's `<base href>`, or else its URL."""
        if self._base_url is None:
            may_have_one = self.is_html and (self._html.may_have_base if self._html else _BASE.search(self._utf8()))
            self._base_url = self._usable_base(self.css(_BASE_QUERY).get() if may_have_one else None)
        return self._base_url

    def urljoin(self, link: str | None) -> str:
        """The link as an absolute URL. A malformed one comes back as it is."""
        if link is None:
            return ""
        codec = "utf-8" if link.isascii() or not self.is_html else charsets.output_codec(self.encoding)
        return urls.join(self.base_url, link, codec)

    def follow(self, url: Link, callback: Callback | None = None, **options: Any) -> Request:
        """A request for a link: a relative URL, a `Link`, or a selector of an `<a>` or of an attribute.

        It takes the options of `Request`, and inherits this request's session, tier and country.
        """
        parent = self.request
        if parent.session or parent.tier or parent.country:
            options = parent.route() | options
        href = _href(url)
        request = Request(self.urljoin(href), callback, **options)
        if href is None:
            request.problem = "there is no link to follow: the selector found no href"
        elif parent.headers:
            inherit_basic_auth(parent, request)
        return request

    def follow_all(
        self,
        urls: Iterable[Link] | None = None,
        callback: Callback | None = None,
        *,
        css: str | None = None,
        xpath: str | None = None,
        **options: Any,
    ) -> list[Request]:
        """`follow` for each of some links, or for each match of a query. Anchors with no href are skipped."""
        if (urls is not None) + (css is not None) + (xpath is not None) != 1:
            raise UsageError("follow_all takes exactly one of urls, css and xpath")
        if urls is None:
            urls = self.css(css) if css is not None else self.xpath(xpath or "")
        hrefs = map(_href, [urls] if isinstance(urls, str) else urls)
        return [self.follow(href, callback, **options) for href in hrefs if href is not None]

    def download(self, url: Link, **options: Any) -> FileRequest:
        """A request that saves a photo or document under `files.dir`, as its `path`. It takes `follow`'s options."""
        if "callback" in options:
            raise UsageError("a download has no callback: put its `path` in the item, and yield both")
        link = url[0] if isinstance(url, SelectorList) and url else url
        if isinstance(link, Selector):
            link = link.attrib.get("src") or link
        # An empty link would name this very page.
        return FileRequest.like(self.follow((_href(link) or "").strip() or None, **options))

    def replace(self, **changes: Any) -> "Response":
        """A copy with other values for any of the constructor's arguments."""
        kept = {name: getattr(self, name) for name in ("url", "status", "headers", "body", "request")}
        if "body" not in changes and "headers" not in changes:
            kept["encoding"] = self._encoding
        response = Response(**(kept | changes))
        response.max_nesting, response.max_size = self.max_nesting, self.max_size
        response.rendered, response.captured = self.rendered, self.captured
        return response

    def __repr__(self) -> str:
        return f"<{self.status} {self.url}>"

    def _usable_base(self, href: str | None) -> str:
        url = None if href is None else urls.join(self.url, href)
        # Every link would carry a copy of a huge one.
        return url if url and len(url) <= _DEFAULT_LIMITS.url and Request(url).problem is None else self.url

    def _parsed(self) -> Document:
        if self._document is None:
            is_xml = self._has_xml_syntax() and not self.is_html
            self._document = parse_xml(self.text, self.max_nesting) if is_xml else self.html_document
        return self._document

    def _utf8(self) -> bytes:
        """The text as the HTML parser takes it. Most bodies are that already, and it replaces bad bytes itself."""
        content = self._content()
        if self.encoding == "utf-8" or (self.encoding.startswith("windows-") and content.isascii()):
            return content.removeprefix(codecs.BOM_UTF8)
        return self.text.encode(errors="replace")

    def _content(self) -> bytes:
        """What the text is made from. `body` stays as it came, for those who save an archive."""
        if not self.body.startswith(compression.GZIP_MAGIC):
            return self.body
        if self._inflated is None:
            self._inflated = compression.gunzip(self.body, self.max_size, "limits.body")
        return self._inflated

    def _start(self) -> str:
        """The first characters, good enough to tell formats apart in any encoding."""
        return self.body[:1024].replace(b"\0", b"").decode("ascii", "ignore")

    def _has_xml_syntax(self) -> bool:
        """Whether this is XML or XHTML. What is sent as text/html is HTML to a browser, whatever it declares."""
        kind = self.media_type
        return kind.endswith("xml") or (kind != "text/html" and self._utf8()[:1024].lstrip().startswith(b"<?xml"))


@dataclass(slots=True)
class Failure:
    """Why a request gave its callback no page."""

    request: Request
    reason: str
    response: Response | None = None
    exception: BaseException | None = None

    @property
    def status(self) -> int | None:
        """The status of the site's last answer, if there was one."""
        return None if self.response is None else self.response.status

    def __str__(self) -> str:
        return self.reason


def _query_of(name: str, field: object) -> str:
    query = field[0] if isinstance(field, list) and len(field) == 1 else field
    if not isinstance(query, str):
        raise UsageError(f'the field {name} needs a CSS query, as in "h1::text", or one in a list for all its values')
    return query


def _href(link: Link) -> str | None:
    if isinstance(link, SelectorList):
        link = link[0] if link else None
    if isinstance(link, Selector):
        return link.href()
    return None if link is None else str(getattr(link, "url", link))


def inherit_basic_auth(parent: Request, request: Request) -> None:
    """A browser keeps sending Basic credentials to the origin that they were given for."""
    credentials = parent.header("Authorization")
    if (
        credentials.startswith("Basic ")
        and not request.header("Authorization")
        and urls.origin_of(request.url) == urls.origin_of(parent.url)
    ):
        request.headers["Authorization"] = credentials
