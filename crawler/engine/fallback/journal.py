"""What a process did while Redis was away, on disk until Redis has it.

A journal is a run of msgpack records: the format's version, then ["commit", fields] and ["note", key, value, expiry].
Its writer holds a lock on it, so one that can be locked is an orphan, for any process of the job to merge.
It is never synced: no output has its items yet, so a page that a power cut takes from it is simply fetched again.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any, Self

import msgpack

from crawler.base.errors import StoreFull
from crawler.broker import try_lock
from crawler.settings import Settings
from crawler.store.base import FORMAT, check_format
from crawler.store.job import Commit, End, Entry
from crawler.store.pool import Write

_LASTING_NOTES = ("ban ", "dead ", "token ")


def journal_folder(settings: Settings, uid: str) -> Path:
    return settings.engine.state_path / "fallback" / uid


class Journal:
    """One journal file, open and locked."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor
        self._size = 0

    @classmethod
    def create(cls, path: Path) -> Self:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        journal = cls(path, os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600))
        try_lock(journal._descriptor)
        journal._append([FORMAT])
        return journal

    @classmethod
    def orphans(cls, folder: Path) -> Iterator[Self]:
        # Not `Path.glob`, which raises if a neighbour removes the folder just then.
        for path in (folder / name for name in sorted(glob("*.journal", root_dir=folder))):
            with suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDWR)
                # An empty one is not locked yet; one with no link was merged since it was opened.
                if os.fstat(descriptor).st_size and try_lock(descriptor) and os.fstat(descriptor).st_nlink:
                    yield cls(path, descriptor)
                else:
                    os.close(descriptor)

    def _append(self, records: list[Any]) -> None:
        data = b"".join(map(msgpack.packb, records))
        try:
            if data and os.pwrite(self._descriptor, data, self._size) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            os.ftruncate(self._descriptor, self._size)
            raise StoreFull(f"Cannot write {self._path}: {error.strerror}") from None
        self._size += len(data)

    def add_commits(self, commits: list[Commit]) -> None:
        if ended := [commit for commit in commits if commit.end != End.AGAIN]:
            self._append([["commit", commit._replace(token=0)] for commit in ended])

    def add_note(self, write: Write, now: int) -> None:
        if write.key.startswith(_LASTING_NOTES):
            self._append([["note", write.key, write.value, now + write.ttl]])

    def commits(self) -> Iterator[Commit]:
        for id, token, end, entries, items, *more in (record[0] for record in self._read("commit")):
            yield Commit(id, token, End(end), [Entry(*entry) for entry in entries], items, *more)

    def notes(self, now: int) -> list[Write]:
        """The last write of each note."""
        return list({key: Write(key, value, max(0, end - now)) for key, value, end in self._read("note")}.values())

    def _read(self, wanted: str) -> Iterator[list[Any]]:
        """In order of writing. A record that a crash cut short was never acted on, and is left out."""
        with self._path.open("rb") as file:
            records = msgpack.Unpacker(file, max_buffer_size=0)
            check_format(next(records, FORMAT), str(self._path))
            yield from (rest for kind, *rest in records if kind == wanted)

    def close(self, *, merged: bool = False) -> None:
        if merged:
            self._path.unlink(missing_ok=True)
            with suppress(OSError):
                self._path.parent.rmdir()
        os.close(self._descriptor)
