"""An on-disk cache of responses, to develop a spider without fetching its pages again."""

import os
import tempfile
import time
import zlib
from hashlib import blake2b
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from crawler.base.errors import CrawlerError
from crawler.settings.schema import Settings
from crawler.web import Request, Response
from crawler.web.fingerprints import script_route


class _Entry(Struct, array_like=True):
    """One response, as its file in the cache holds it."""

    url: str
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    captured: "list[_Entry] | None" = None
    """None for a page that was not rendered."""


class HttpCache:
    """The cache of responses. Each is a file, written atomically, so that processes can share the folder."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.engine.state_path / "cache"
        self._ttl = settings.cache.ttl

    def get(self, request: Request) -> Response | None:
        """None if the entry is missing, older than `cache.ttl` (0: never) or damaged."""
        path = self._path(request)
        try:
            if self._ttl and time.time() - path.stat().st_mtime > self._ttl:
                return None
            entry = msgpack.decode(zlib.decompress(path.read_bytes()), type=_Entry)
        except (OSError, zlib.error, DecodeError):
            return None
        return _response(entry, request)

    def put(self, request: Request, response: Response) -> None:
        """Keeps any response but a server's error or a rate limit, which a retry should not find again."""
        if response.status >= 500 or response.status in (408, 429):
            return
        data = zlib.compress(msgpack.encode(_entry(response)), 1)
        path = self._path(request)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # A temporary file is private to the user, as one that holds cookies should be.
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(data)
            os.replace(file.name, path)
        except OSError as error:
            raise CrawlerError(
                f"cannot write the cache in {self._folder}: {error.strerror}; check engine.state_dir"
            ) from None

    def _path(self, request: Request) -> Path:
        # Not the fingerprint: requests that share a `dedupe_key` may still be for different pages.
        identity = (
            request.method,
            request.url.partition("#")[0] + (script_route(request.url) if request.render else ""),
            request.body,
            request.session,
            request.country,
            *([request.render, getattr(request.on_page, "__name__", "")] if request.render else []),
        )
        key = blake2b(msgpack.encode(identity), digest_size=16).hexdigest()
        return self._folder / key[:2] / key


def _entry(response: Response) -> _Entry:
    headers = [(_bytes(name), _bytes(value)) for name, value in response.headers.items()]
    captured = [_entry(answer) for answer in response.captured] if response.rendered else None
    return _Entry(response.url, response.status, headers, response.body, captured)


def _response(entry: _Entry, request: Request | None = None) -> Response:
    headers = [(_text(name), _text(value)) for name, value in entry.headers]
    response = Response(entry.url, status=entry.status, headers=headers, body=entry.body, request=request)
    if entry.captured is not None:
        response.rendered, response.captured = True, [_response(answer) for answer in entry.captured]
    return response


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
