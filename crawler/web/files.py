"""Requests for photos and documents, and the names under which they are saved."""

import re
from typing import Self
from urllib.parse import urlsplit

from crawler.web.fingerprints import canonical_url, digest
from crawler.web.request import FILE_MARK, Request

_EXTENSION = re.compile(r"\.(?!(?:php|aspx?|ashx|jsp|cgi)$)[a-z0-9]{1,5}$")
"""Not that of a script that serves the file, as in `get.php?id=7`."""


class FileRequest(Request):
    """What `response.download` gives. The engine saves the answer, and calls no callback."""

    __slots__ = ()

    @classmethod
    def like(cls, request: Request) -> Self:
        file = object.__new__(cls)
        for name in Request.__slots__:
            setattr(file, name, getattr(request, name))
        file.meta = request.meta | {FILE_MARK: True}
        file.render = False
        return file

    @property
    def path(self) -> str | None:
        """Where the file will be, relative to `files.dir`. None if the link cannot be fetched."""
        return None if self.problem else path_of(self)


def path_of(request: Request) -> str:
    """A digest of the URL or the `dedupe_key`, so that no URL can name a place. Only a plain extension is kept."""
    url, key = canonical_url(request.url), request.dedupe_key
    name = digest(url.encode() + request.body if key is None else key.encode(errors="surrogatepass")).hex()
    extension = _EXTENSION.search(urlsplit(url).path.lower())
    return f"{name[:2]}/{name}{extension[0] if extension else ''}"


def file_id(request: Request) -> bytes:
    """Takes the place of the fingerprint: it is the same file whichever session or country asks, and is not a page."""
    return digest(f"file {path_of(request)}".encode())
