"""Tells what kind of answer a document is, and labels the text that the browser hands over."""

from typing import Literal

from crawler.web import Response

Headers = list[tuple[str, str]]

_PAGES = ("text/html", "application/xhtml+xml", "")
_REDIRECTS = (301, 302, 303, 307, 308)


def kind_of(head: Response) -> Literal["redirect", "page", "empty", "data", "download"]:
    """By its status and headers. Data, such as JSON, is better as it came than as a browser shows it."""
    media_type = head.media_type
    if head.status in _REDIRECTS and "Location" in head.headers:
        return "redirect"
    if head.status in (204, 205, 304) or head.headers.get("Content-Length") == "0":
        return "empty"
    if head.status < 300 and head.headers.get("Content-Disposition", "").lower().startswith("attachment"):
        return "download"
    if media_type in _PAGES:
        return "page"
    readable = media_type.startswith(("text/", "image/")) or media_type.endswith(("json", "xml", "javascript"))
    return "data" if readable or head.status >= 300 else "download"


def labelled_utf8(headers: Headers, body: bytes) -> Headers:
    """The headers, with UTF-8 as the charset of a text that the browser has converted to it."""
    content_type = next((value for name, value in reversed(headers) if name.lower() == "content-type"), "text/html")
    media_type, _, parameters = content_type.lower().partition(";")
    plain = body.isascii() and "utf-16" not in parameters
    is_text = media_type.startswith("text/") or media_type.endswith("xml") or "charset" in parameters
    if plain or not is_text or "utf-8" in parameters:
        return headers
    others = [(name, value) for name, value in headers if name.lower() != "content-type"]
    return [*others, ("Content-Type", f"{media_type}; charset=utf-8")]
