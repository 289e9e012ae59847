"""Append batches to a file so that a crash leaves each of them whole or absent.

A write first saves the record with a copy of the new bytes after it, then adds them to the file, then cuts
the copy off the record. Whoever finds a copy knows exactly which bytes in the file are the torn write's,
and removes those and no others.
"""

import os
import shutil
import zlib
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from crawler.base.errors import OutputError
from crawler.outputs.record import Record, RecordedOutput, Write
from crawler.outputs.sidecar import Sidecar, reporting, sync_folder

_ANCHOR_BYTES = 1024


class Addition(NamedTuple):
    """Bytes for the end of a file, and the ending, if any, that they take the place of."""

    data: bytes
    replaced: bytes = b""


class FileOutput(RecordedOutput):
    """The base of the file formats: it locks, appends and recovers from a crash. A format supplies `_addition`."""

    blank = b""
    """What a valid file with no items holds."""

    def __init__(self, target: str, state_dir: Path) -> None:
        self.label = os.path.normpath(target)
        self._sidecar = Sidecar(target, state_dir)
        self._path = self._sidecar.file
        self._record_path = self._sidecar.folder / "record"

    @abstractmethod
    def _addition(self, items: list[bytes]) -> Addition:
        """The items in this format, fit to follow what the file holds. With no items, it only checks."""

    def check(self, append: bool) -> None:
        with reporting(self.label):
            self._sidecar.check()
            # If the lock is taken, someone is appending already.
            if append and self._path.exists() and self._sidecar.lock():
                try:
                    if not self._read_record()[1]:
                        self._addition([])
                finally:
                    self._sidecar.unlock()

    def lock(self) -> bool:
        with reporting(self.label):
            if not self._sidecar.lock():
                return False
            try:
                self._load()
                self._create()
            except BaseException:
                self._sidecar.unlock()
                raise
        return True

    def unlock(self) -> None:
        self._sidecar.unlock()

    def close(self) -> None:
        self._sidecar.unlock()

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        with reporting(self.label):
            record = self._load()
            self._create()
            data, replaced = self._addition(items) if items else Addition(b"")
            write = record.advance(job, batch, self.label)
            with self._path.open("rb") as file:
                write.start = file.seek(0, os.SEEK_END) - len(replaced)
                write.anchor = _anchor(file, write.start)
            write.end, write.replaced, write.checksum = write.start + len(data), replaced, zlib.crc32(data)
            try:
                self._save(record, data)
                self._append(data, cut_at=write.start if replaced else None)
            except OSError:
                # Leave a valid file now if possible; the next holder of the lock would do the same.
                with suppress(OSError):
                    self._undo(write, data)
                raise
            self._drop_copy()

    def retract(self, job: str, batch: int) -> None:
        with reporting(self.label):
            record = self._load()
            if (write := record.last_write(job, batch)) and (data := self._tail(write)) is not None:
                if zlib.crc32(data) != write.checksum:
                    return
                write.retracted = True
                self._save(record, data)
                self._recover(record, write, data)

    def empty(self) -> None:
        with reporting(self.label):
            record = self._load()
            record.last = None
            self._save(record)
            self._append(self.blank, cut_at=0)

    def _committed_size(self) -> int | None:
        """Where our last write ends, if the file still holds it."""
        write = self._read_record()[0].last
        if write and (tail := self._tail(write, write.end - write.start)) is not None:
            return write.end if zlib.crc32(tail) == write.checksum else None
        return None

    def _refusal(self, problem: str) -> OutputError:
        return OutputError(
            f"Cannot append to {self.label}: {problem}. Mend it, choose another file, or replace it with -O."
        )

    def _load(self) -> Record:
        with reporting(self.label):
            record, copy = self._read_record()
            if copy and record.last:
                self._recover(record, record.last, copy)
            return record

    def _save(self, record: Record, copy: bytes = b"") -> None:
        with reporting(self.label), self._sidecar.replacing(self._record_path) as file:
            file.write(record.encode() + b"\n")
            file.write(copy)

    def _read_record(self) -> tuple[Record, bytes]:
        try:
            line, _, copy = self._record_path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            return Record(), b""
        return Record.decode(line, str(self._sidecar.folder)), copy

    def _drop_copy(self) -> None:
        # No sync: if a power cut brings the copy back, recovery finds the write whole and keeps it.
        with self._record_path.open("r+b") as file:
            file.truncate(len(file.readline()))

    def _create(self) -> None:
        if not self._path.exists():
            self._append(self.blank)
            sync_folder(self._path.parent)

    def _append(self, data: bytes, cut_at: int | None = None) -> None:
        with self._path.open("ab") as file:
            if cut_at is not None:
                file.truncate(cut_at)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def _tail(self, write: Write, size: int = -1) -> bytes | None:
        """The file from where `write` began, or None if it is no longer the file that was written."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            if file.seek(0, os.SEEK_END) >= write.start and _anchor(file, write.start) == write.anchor:
                return file.read(size)
        return None

    def _recover(self, record: Record, write: Write, data: bytes) -> None:
        if not write.retracted and self._tail(write, len(data)) == data:
            self._append(b"")  # The writer may have died before it synced.
            self._drop_copy()
        else:
            self._undo(write, data)
            record.step_back()
            self._save(record)

    def _undo(self, write: Write, data: bytes) -> None:
        tail = self._tail(write, len(data) + 1)
        if tail is None or tail == write.replaced:
            return
        # A power cut can leave zeros where the data was to go, and a crash in here a part of the old ending.
        if data.startswith(tail.rstrip(b"\0")) or write.replaced.startswith(tail):
            self._append(write.replaced, cut_at=write.start)
        elif not write.replaced:
            self._cut_out(write.start, _surely_ours(tail, data))

    def _cut_out(self, start: int, length: int) -> None:
        if not length:
            return
        with self._path.open("rb") as old, self._sidecar.replacing(self._path) as new:
            shutil.copyfileobj(old, new)
            new.seek(start)
            old.seek(start + length)
            shutil.copyfileobj(old, new)
            new.truncate()


def _surely_ours(tail: bytes, data: bytes) -> int:
    """How much of a tail that someone has appended to is `data`. Whole lines only: theirs may begin alike."""
    differences = (at for at, (found, ours) in enumerate(zip(tail, data, strict=False)) if found != ours)
    differs_at = next(differences, None)
    return len(data) if differs_at is None else data.rfind(b"\n", 0, differs_at) + 1


def _anchor(file: BinaryIO, offset: int) -> int:
    start = file.seek(max(0, offset - _ANCHOR_BYTES))
    return zlib.crc32(file.read(offset - start))
