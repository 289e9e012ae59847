"""Reading the JSON and the URLs of pages whose shape changes without notice."""

import json
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from crawler.base.commands import command
from crawler.base.errors import CrawlerError
from crawler.web import Response


class UnknownLayout(CrawlerError):
    """A page is of no shape that the spider knows. Its request fails, so that it is not taken for empty."""

    def __init__(self, response: Response, missing: str) -> None:
        super().__init__(
            f"unknown layout: {missing} (at {response.url}). "
            f"Save the page with `{command('fetch', response.url)}` and compare it with what the spider reads."
        )


def dig(data: Any, *path: str | int) -> Any:
    """`data[a][b]...`, or None where a step is missing or of another type."""
    try:
        for step in path:
            data = data[step]
    except (LookupError, TypeError):
        return None
    return data


def load_json(text: Any) -> Any:
    """JSON that a page embeds as text; None if it is broken. What is not text is returned as it is."""
    if not isinstance(text, str):
        return text
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def page_json(response: Response) -> Any:
    """The body as JSON, also when a browser saved it inside `<pre>`; None for any other page."""
    if response.text.lstrip()[:1] in ("{", "["):
        try:
            return response.json()
        except ValueError:
            return None
    wrapped = response.tree.css_first("body > pre")
    return load_json(wrapped.text()) if wrapped else None


def url_params(url: str) -> dict[str, str]:
    """The query parameters of a URL or a path."""
    return dict(parse_qsl(urlsplit(url).query))


def with_params(url: str, /, **changes: object) -> str:
    """The URL with these parameters set, or dropped where the value is None."""
    parts = urlsplit(url)
    kept = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if pair[0] not in changes]
    added = [(name, str(value)) for name, value in changes.items() if value is not None]
    return parts._replace(query=urlencode(kept + added, safe=";"), fragment="").geturl()
