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


class _Entry(Struct, array_like=True):
    url: str
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class HttpCache:
    """One file per request, written atomically, so that processes can share the folder."""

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
        headers = [(_text(name), _text(value)) for name, value in entry.headers]
        return Response(entry.url, status=entry.status, headers=headers, body=entry.body, request=request)

    def put(self, request: Request, response: Response) -> None:
        """Keeps any response but a server's error or a rate limit, which a retry should not find again."""
        if response.status >= 500 or response.status in (408, 429):
            return
        headers = [(_bytes(name), _bytes(value)) for name, value in response.headers.items()]
        data = zlib.compress(msgpack.encode(_Entry(response.url, response.status, headers, response.body)), 1)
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
            request.url.partition("#")[0],
            request.body,
            request.session,
            request.country,
        )
        key = blake2b(msgpack.encode(identity), digest_size=16).hexdigest()
        return self._folder / key[:2] / key


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")
