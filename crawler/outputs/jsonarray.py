"""A JSON file that is one valid array after every batch."""

import codecs
import os

from crawler.outputs.appendfile import Addition, FileOutput

_WINDOW = 4096


class JsonArrayOutput(FileOutput):
    """A file with one JSON array. Each batch takes the place of the closing bracket, and ends with a new one."""

    blank = b"[]\n"

    def _addition(self, items: list[bytes]) -> Addition:
        with self._path.open("rb") as file:
            head = file.read(_WINDOW).removeprefix(codecs.BOM_UTF8).lstrip()
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _WINDOW))
            tail = file.read()
        data = b"\n" + b",\n".join(items) + b"\n]\n"
        if not head and size <= _WINDOW:
            return Addition(b"[" + data)
        if not (head.startswith(b"[") and tail.rstrip().endswith(b"]")):
            raise self._refusal("it does not hold a JSON array in UTF-8")
        kept = tail.rstrip()[:-1].rstrip()
        # Deleting the last item by hand leaves its comma.
        return Addition(data if kept.endswith((b"[", b",")) else b"," + data, replaced=tail[len(kept) :])
