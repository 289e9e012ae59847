"""A page to fetch, and what to do with it."""

import json as jsonlib
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, unquote_to_bytes, urlsplit

from crawler.base.errors import UsageError
from crawler.web import charsets, urls
from crawler.web.urls import Fields

Callback = Callable[..., Any]
Tier = str | tuple[str, ...] | None
Render = bool | Literal["auto"]
"""Whether a page is loaded in a browser: always, never, or only if it turns out to need one."""

FORM = "application/x-www-form-urlencoded"
FILE_MARK = "crawler.file"
"""A key of `meta`, which stays with a request through the store and through redirects."""


class Request:
    """A page to fetch.

    A URL that cannot be fetched raises nothing, so that one bad link does not cost the rest of its page:
    `problem` holds the reason, and the engine counts the request and skips it.
    """

    __slots__ = (
        "allow_private",
        "body",
        "callback",
        "cb_kwargs",
        "country",
        "dedupe_key",
        "depth",
        "dont_filter",
        "errback",
        "expect",
        "headers",
        "meta",
        "method",
        "on_page",
        "priority",
        "problem",
        "render",
        "session",
        "tier",
        "url",
    )

    def __init__(
        self,
        url: str,
        callback: Callback | None = None,
        *,
        method: str | None = None,
        headers: Fields | None = None,
        params: Fields | None = None,
        json: Any = None,
        data: Fields | str | bytes | None = None,
        body: str | bytes | None = None,
        cookies: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        meta: Mapping[str, Any] | None = None,
        cb_kwargs: Mapping[str, Any] | None = None,
        errback: Callback | None = None,
        priority: int = 0,
        dont_filter: bool = False,
        dedupe_key: str | int | None = None,
        session: str | int | None = None,
        tier: str | Sequence[str] | None = None,
        country: str | None = None,
        expect: str | None = None,
        encoding: str | None = None,
        render: Render | None = None,
        on_page: Callback | None = None,
    ) -> None:
        self.callback = callback
        self.errback = errback
        self.headers = _checked_headers(headers) if headers else {}
        self.meta = dict(meta) if meta else {}
        self.cb_kwargs = dict(cb_kwargs) if cb_kwargs else {}
        self.priority = int(priority)
        self.dont_filter = bool(dont_filter)
        self.dedupe_key = None if dedupe_key is None else str(dedupe_key)
        self.session = None if session is None else str(session)
        self.tier: Tier = tier if tier is None or isinstance(tier, str) else tuple(tier)
        self.country = country.lower() if country else None
        self.expect = expect
        self.render = None if render is None and on_page is None else _checked_render(render)
        self.on_page = on_page
        self.depth = 0
        self.allow_private = False
        self.body = b""
        self.method = "GET"
        codec = _codec_for(encoding) if encoding else "utf-8"
        self._set_url(url, params, codec)
        if json is not None or data is not None or body is not None:
            self._set_body(json, data, body, codec)
        if method:
            self.method = _checked_method(method)
        if cookies:
            self._add_cookies(cookies)

    @property
    def params(self) -> dict[str, str]:
        """The URL's query, decoded."""
        return dict(parse_qsl(urlsplit(self.url).query, keep_blank_values=True))

    @property
    def json(self) -> Any:
        """The body, decoded, if it is JSON."""
        return jsonlib.loads(self.body) if self.body and "json" in self.header("Content-Type") else None

    @property
    def data(self) -> dict[str, str] | None:
        """The body, decoded, if it is a form."""
        if not self.header("Content-Type").startswith(FORM):
            return None
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))

    @property
    def is_file(self) -> bool:
        """Whether it comes from `response.download`."""
        return FILE_MARK in self.meta

    def header(self, name: str) -> str:
        """A header's value, whatever the case of its name, or "" if it is not set."""
        name = name.lower()
        return next((value for key, value in self.headers.items() if key.lower() == name), "")

    def route(self) -> dict[str, Any]:
        """The options that choose an exit, which requests made from this one's page inherit."""
        return {"session": self.session, "tier": self.tier, "country": self.country}

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for any of the constructor's arguments, `depth` or `allow_private`."""
        new = self.copy()
        new.depth = changes.pop("depth", self.depth)
        new.allow_private = changes.pop("allow_private", self.allow_private)
        if not changes:
            return new
        arguments = {name: getattr(self, name) for name in _ARGUMENTS}
        if "json" in changes or "data" in changes:
            arguments["body"] = None
            arguments["headers"] = {k: v for k, v in self.headers.items() if k.lower() != "content-type"}
            arguments["method"] = None if self.method == "GET" else self.method
        depth, allow_private = new.depth, new.allow_private
        Request.__init__(new, **(arguments | changes))
        new.depth, new.allow_private = depth, allow_private
        return new

    def copy(self) -> Self:
        """A copy with its own `headers`, `meta` and `cb_kwargs`."""
        new = object.__new__(type(self))
        for name in Request.__slots__:
            setattr(new, name, getattr(self, name))
        new.headers, new.meta, new.cb_kwargs = dict(self.headers), dict(self.meta), dict(self.cb_kwargs)
        return new

    def __repr__(self) -> str:
        return f"<{self.method} {self.url}>"

    def _set_url(self, url: str, params: Fields | None, codec: str) -> None:
        self.problem: str | None = None
        if not isinstance(url, str):
            url = "" if url is None else str(url)
        if params:
            url = urls.add_query(url.strip(), urls.encode_form(params, codec))
        if codec != "utf-8":
            url = urls.encode_query(url, codec)
        try:
            self.url = urls.normalize(url)
        except ValueError as error:
            self.url, self.problem = urls.without_credentials(url), str(error)
            return
        if "@" in self.url:
            self._move_credentials()

    def _move_credentials(self) -> None:
        """Turn `user:password@` into a header, as URLs end up in logs and outputs."""
        userinfo, at, _ = self.url.split("/", 3)[2].rpartition("@")
        if at:
            user, _, password = userinfo.partition(":")
            token = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
            self._default_header("Authorization", f"Basic {token}")
            self.url = urls.without_credentials(self.url)

    def _set_body(self, json: Any, data: Fields | str | bytes | None, body: str | bytes | None, codec: str) -> None:
        if (json is not None) + (data is not None) + (body is not None) > 1:
            raise UsageError(f"the request for {urls.shown(self.url)} takes only one of json, data and body")
        if json is not None:
            body = jsonlib.dumps(json, separators=(",", ":"))
            self._default_header("Content-Type", "application/json")
        elif isinstance(data, str | bytes):
            body = data
        elif data is not None:
            body = urls.encode_form(data, codec)
            self._default_header("Content-Type", FORM)
        self.body = body.encode(codec) if isinstance(body, str) else bytes(body or b"")
        if self.body or data is not None:
            self.method = "POST"

    def _add_cookies(self, cookies: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """They join those of a `Cookie` header. A list is of dicts with `name` and `value`, as browsers export them."""
        given = cookies.items() if isinstance(cookies, Mapping) else [(one["name"], one["value"]) for one in cookies]
        pairs = {pair.partition("=")[0]: pair for pair in self.header("Cookie").split("; ") if pair}
        pairs |= {_text(name): f"{_text(name)}={_text(value)}" for name, value in given}
        self.headers = {name: value for name, value in self.headers.items() if name.lower() != "cookie"}
        self.headers |= _checked_headers({"Cookie": "; ".join(pairs.values())})

    def _default_header(self, name: str, value: str) -> None:
        if not self.header(name):
            self.headers[name] = value


_ARGUMENTS = tuple(name for name in Request.__slots__ if name not in ("allow_private", "depth", "problem"))


def _codec_for(encoding: str) -> str:
    if (name := charsets.lookup(encoding) or charsets.lookup(encoding.replace("-", ""))) is None:
        raise UsageError(f"{encoding!r} is not an encoding of the web; use one such as utf-8 or windows-1251")
    return charsets.output_codec(name)


def _checked_render(render: object) -> Render:
    """None means True here: a request that has an `on_page` wants a browser, unless it says otherwise."""
    if render == "auto":
        return "auto"
    if render not in (None, True, False):
        raise UsageError(f'render is {render!r}; use True, False or "auto"')
    return render is None or bool(render)


def _checked_method(method: str) -> str:
    if not (method.isascii() and method.replace("-", "").isalpha()):
        raise UsageError(f"{method!r} is not an HTTP method; use one such as GET or POST")
    return method.upper()


def _checked_headers(headers: Fields) -> dict[str, str]:
    checked = {}
    for key, given in headers.items() if isinstance(headers, Mapping) else headers:
        if given is None:
            continue
        name, value = _text(key), _text(given)
        if not name or ":" in name or " " in name or not (name.isascii() and name.isprintable()):
            raise UsageError(f"{name!r} is not a valid header name; remove any spaces and colons from it")
        if "\n" in value or "\r" in value or "\0" in value:
            raise UsageError(f"the value of the header {name} has a line break or NUL in it; strip it first")
        checked[name] = value
    return checked


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
