"""An Excel workbook, which is always whole.

A workbook cannot be appended to. So items go, each once, to a JSON Lines file in the sidecar, and the workbook is
built from that and put in place in one step: now and then during a run, and at its end.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

from msgspec import DecodeError, Struct, json

from crawler.base.errors import OutputError
from crawler.base.logs import get_logger
from crawler.outputs.jsonlines import JsonLinesOutput
from crawler.outputs.sidecar import reporting

_LEAST_PAUSE = 30.0
_PAUSE_PER_BUILD_TIME = 20
"""So that building takes at most a twentieth of a run, however large the workbook grows."""


class Edition(Struct):
    """A workbook that we built."""

    checksum: str = ""
    end: int = 0
    """Where its items end in the JSON Lines file."""


class Editions(Struct):
    """The workbooks that we built last, as kept in the sidecar. The record beside it holds the format's version."""

    start: int = 0
    """The items before this went with a workbook that the user moved or deleted."""
    current: Edition | None = None
    next: Edition | None = None
    """One that was about to be put in place. After a crash, the workbook is either."""


class WorkbookOutput(JsonLinesOutput):
    """An .xlsx file as an output. It appends to JSON Lines in the sidecar, and builds the workbook from that."""

    def __init__(self, target: str, state_dir: Path) -> None:
        super().__init__(target, state_dir)
        self._workbook = self._sidecar.file
        self._path = self._sidecar.folder / "items.jsonl"
        self._editions_path = self._sidecar.folder / "editions"
        self._next_build = monotonic() + _LEAST_PAUSE
        self._replacing = False

    def check(self, append: bool) -> None:
        if not find_spec("xlsxwriter"):
            raise OutputError(f"The workbook {self.label} needs the xlsx extra. Run: pip install XlsxWriter")
        super().check(append)
        with reporting(self.label):
            if (
                append
                and not self._editions_path.exists()
                and self._workbook.exists()
                and self._workbook.stat().st_size
            ):
                raise OutputError(
                    f"Cannot append to {self.label}: crawler did not write it here, and would lose what it holds."
                    " Choose another file, or replace it with -O."
                )

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        with reporting(self.label):
            self._editions()
        super().write(job, batch, items)
        if monotonic() >= self._next_build:
            self.flush()

    def empty(self) -> None:
        super().empty()
        self._replacing = True
        with reporting(self.label):
            self._keep(Editions())
            self._build(Editions())

    def flush(self) -> None:
        with reporting(self.label):
            editions = self._editions()
            if not editions.current or editions.current.end != self._path.stat().st_size:
                self._build(editions)

    def _editions(self) -> Editions:
        """What was built, brought up to date with what a crash or the user has done since."""
        try:
            editions = json.decode(self._editions_path.read_bytes(), type=Editions)
        except (FileNotFoundError, DecodeError):
            return Editions()
        if editions.next and self._workbook.exists() and _checksum(self._workbook) == editions.next.checksum:
            editions = self._keep(Editions(editions.start, editions.next))
        if editions.current and not self._workbook.exists():
            if editions.current.end == self._path.stat().st_size:
                super().empty()
            editions = self._keep(Editions(min(editions.current.end, self._path.stat().st_size)))
        return editions

    def _keep(self, editions: Editions) -> Editions:
        with self._sidecar.replacing(self._editions_path) as file:
            file.write(json.encode(editions))
        return editions

    def _build(self, editions: Editions) -> None:
        from crawler.outputs.sheets import write_sheets

        began, draft = monotonic(), self._sidecar.folder / "workbook"
        try:
            for warning in write_sheets(draft, lambda: self._items(editions.start)):
                get_logger().warning(warning, output=self.label)
            built = Edition(_checksum(draft), self._path.stat().st_size)
            self._spare_edits(editions.current)
            self._keep(Editions(editions.start, editions.current, built))
            with draft.open("rb") as source, self._sidecar.replacing(self._workbook) as file:
                shutil.copyfileobj(source, file)
            self._keep(Editions(editions.start, built))
        finally:
            draft.unlink(missing_ok=True)
        self._replacing = False
        self._next_build = monotonic() + max(_LEAST_PAUSE, (monotonic() - began) * _PAUSE_PER_BUILD_TIME)

    def _items(self, start: int) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(start)
            yield from file

    def _spare_edits(self, ours: Edition | None) -> None:
        """If someone has saved the workbook since we built it, their version is kept under another name."""
        if self._replacing or not (self._workbook.exists() and self._workbook.stat().st_size):
            return
        if not ours or _checksum(self._workbook) != ours.checksum:
            saved = datetime.fromtimestamp(self._workbook.stat().st_mtime)
            copy = self._workbook.with_stem(f"{self._workbook.stem}.edited-{saved:%Y%m%d-%H%M%S}")
            shutil.copy2(self._workbook, copy)
            get_logger().warning("The workbook was edited; that version is kept", output=self.label, to=os.fspath(copy))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
