"""Saving what `response.download` asked for, under `files.dir`."""

import asyncio
import mimetypes
import os
import re
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from crawler.base.errors import CrawlerError, Retry
from crawler.web import Request, Response
from crawler.web.files import path_of

_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|script|title|meta)\b", re.I)
_JSON = re.compile(rb'\s*\{\s*"')
_BINARY = re.compile(rb"^%PDF|[\x00-\x08\x0e-\x1f]")
_BINARY_TYPES = ("image/", "video/", "audio/", "application/pdf", "application/zip")


class FileFolder:
    """The folder of downloads, in which each file is whole or absent."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(os.path.expanduser(folder))

    def has(self, request: Request) -> bool:
        return os.path.isfile(self._folder / path_of(request))

    async def save(self, request: Request, response: Response) -> None:
        """Raises Retry if the answer is not the file."""
        path = self._folder / path_of(request)
        if response.status == 206 or not response.body:
            raise Retry("the site sent only a part of the file, or nothing")
        if _is_page_in_place_of(path, response):
            raise Retry("the site sent a page in place of the file")
        try:
            await asyncio.to_thread(_write_whole, path, response.body)
        except OSError as error:
            raise CrawlerError(f"cannot save the file under {self._folder} (files.dir): {error.strerror}") from None


def _is_page_in_place_of(path: Path, response: Response) -> bool:
    """Whether the answer is a page or a message, where the path calls for another kind of file.

    This catches the block pages that the detector does not know.
    """
    expected, start = mimetypes.guess_type(path.name)[0] or "", response.body[:1024]
    if "html" in expected:
        return False
    if "xml" in expected or _HTML.match(start):
        return bool(_HTML.match(start))
    if response.is_html and start.lstrip().startswith(b"<"):
        return True
    is_text = _JSON.match(start) or (response.media_type.startswith("text/") and not _BINARY.search(start))
    return bool(is_text) and expected.startswith(_BINARY_TYPES)


def _write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):  # Another job has just saved the same file, and swept this draft away.
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for left_by_a_crash in path.parent.glob(f".{path.name}.*.part"):
        left_by_a_crash.unlink(missing_ok=True)
