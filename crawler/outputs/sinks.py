"""Output formats of the user's own: the small protocol that they implement, and what makes an output of one."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol

from msgspec import json

from crawler.base.errors import OutputError, UsageError
from crawler.base.logs import redact_url, scrub
from crawler.base.tracebacks import describe_error
from crawler.outputs.record import Record, RecordedOutput
from crawler.outputs.sidecar import Sidecar, reporting

ENTRY_POINTS = "crawler.outputs"
_decode = json.Decoder(dict[str, Any], float_hook=Decimal).decode


class Sink(Protocol):
    """Takes a job's items in batches. Its class is called with the target, as the user typed it.

    It may also have `empty()`, which discards what the target holds and so allows `-O`, and `close()`.
    Methods may block. On one host, only one is called at a time, whichever process calls it.
    """

    def write(self, items: list[dict[str, Any]], batch: str) -> None:
        """Store the items durably, or raise. After a crash or an error they come again, with the same `batch`."""


_registered: dict[str, Callable[[str], Sink]] = {}


def register_output(name: str, sink: Callable[[str], Sink]) -> None:
    """Have `-o` use `sink` for files that end in `name`, such as ".xml", or for URLs of a scheme, such as "kafka"."""
    spelt = name.lower().removesuffix("//").removesuffix(":")
    if not re.fullmatch(r"(\.\w+)+|[a-z][a-z0-9+.-]+", spelt):
        raise UsageError(
            f'{name!r} cannot name an output format. Give an extension, as ".xml", or a scheme, as "kafka".'
        )
    _registered[spelt] = sink


def registered_output(target: str, state_dir: Path) -> "SinkOutput | None":
    scheme = target.partition("://")[0].lower() if "://" in target else None
    for name, sink in sorted((_installed() | _registered).items(), key=lambda entry: -len(entry[0])):
        if name == scheme or (not scheme and name.startswith(".") and target.lower().endswith(name)):
            return SinkOutput(target, state_dir, sink)
    return None


@cache
def _installed() -> dict[str, Callable[[str], Sink]]:
    """The formats that packages declare. Each is imported only when it is used."""
    from importlib.metadata import EntryPoint, entry_points

    def lazily(entry: EntryPoint) -> Callable[[str], Sink]:
        return lambda target: entry.load()(target)

    return {entry.name.lower(): lazily(entry) for entry in entry_points(group=ENTRY_POINTS)}


class SinkOutput(RecordedOutput):
    """A user's `Sink` as an output.

    It adds the lock and the record of batches, in a sidecar: beside a file, or in the state folder for a URL.
    """

    def __init__(self, target: str, state_dir: Path, sink: Callable[[str], Sink]) -> None:
        is_url = "://" in target
        self.label = redact_url(target) if is_url else os.path.normpath(target)
        anchor = state_dir / "outputs" / sha256(target.encode()).hexdigest()[:16] if is_url else target
        self._sidecar = Sidecar(str(anchor), state_dir)
        self._record_path = self._sidecar.folder / "record"
        with reporting(self.label):
            self._sidecar.check()
        with self._reporting():
            self._sink = sink(target)

    def check(self, append: bool) -> None:
        for method in ("write",) if append else ("write", "empty"):
            if not callable(getattr(self._sink, method, None)):
                remedy = ", so -O cannot replace what it holds. Use -o" if method == "empty" else ""
                raise OutputError(f"The sink for {self.label} has no `{method}` method{remedy}.")

    def lock(self) -> bool:
        with reporting(self.label):
            return self._sidecar.lock()

    def unlock(self) -> None:
        self._sidecar.unlock()

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        record = self._load()
        with self._reporting():
            self._sink.write([_decode(item) for item in items], f"{job}-{batch}")
        record.advance(job, batch, self.label)
        self._save(record)

    def retract(self, job: str, batch: int) -> None:
        """A sink is not asked to take anything back."""

    def empty(self) -> None:
        self._call("empty")

    def close(self) -> None:
        self.unlock()
        self._call("close")

    def _call(self, optional: str) -> None:
        if method := getattr(self._sink, optional, None):
            with self._reporting():
                method()

    def _load(self) -> Record:
        with reporting(self.label):
            exists = self._record_path.exists()
            return Record.decode(self._record_path.read_bytes(), str(self._sidecar.folder)) if exists else Record()

    def _save(self, record: Record) -> None:
        with reporting(self.label), self._sidecar.replacing(self._record_path) as file:
            file.write(record.encode())

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise OutputError(scrub(f"Cannot write to {self.label}: {describe_error(error)}.")) from error
