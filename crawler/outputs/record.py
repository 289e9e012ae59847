"""What a target remembers about the jobs that write to it. It is part of the stored format."""

import os
from abc import ABC, abstractmethod

import msgspec
from msgspec import Struct, field

from crawler.base.errors import OutputError

FORMAT = 1
_JOBS_KEPT = 100


class Job(Struct):
    """One job's entry in a record: the output's name in that job, its last batch, and whether it emptied the target."""

    name: str
    batch: int = 0
    emptied: bool = False


class Write(Struct):
    """The target's last write, with what is needed to take it back."""

    job: str
    batch: int
    previous_batch: int
    start: int = 0
    """Where it begins: a file's offset, a table's first row, or a transaction's id."""
    end: int = 0
    """Where it ends. For a file, this is the committed size."""
    replaced: bytes = b""
    """What a file held from `start` on, such as a closing bracket."""
    anchor: int = 0
    """A checksum of the bytes before `start`, which tells this file from one put in its place."""
    checksum: int = 0
    retracted: bool = False


class Record(Struct):
    """What is kept with a target so that no batch is written twice: each job's last batch, and the last write."""

    format: int = FORMAT
    reader: str = field(default_factory=lambda: os.urandom(8).hex())
    jobs: dict[str, Job] = field(default_factory=dict)
    """The least recently written comes first."""
    last: Write | None = None

    @classmethod
    def decode(cls, data: bytes | str, place: str) -> "Record":
        try:
            version = msgspec.json.decode(data, type=dict).get("format")
            if version == FORMAT:
                return msgspec.json.decode(data, type=cls)
            problem = f"has format {version}, from another version of crawler"
        except msgspec.DecodeError:
            problem = "is damaged"
        raise OutputError(f"The output's record in {place} {problem}. Delete it or choose another output.")

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def batch_of(self, job: str) -> int:
        return self.jobs[job].batch if job in self.jobs else 0

    def touch(self, job: str, name: str) -> Job:
        """The job's entry, made the most recent."""
        entry = self.jobs[job] = self.jobs.pop(job, Job(name))
        if len(self.jobs) > _JOBS_KEPT:
            del self.jobs[next(iter(self.jobs))]
        return entry

    def advance(self, job: str, batch: int, name: str) -> Write:
        entry = self.touch(job, name)
        self.last = Write(job, batch, entry.batch)
        entry.batch = batch
        return self.last

    def last_write(self, job: str, batch: int) -> Write | None:
        return self.last if self.last and (self.last.job, self.last.batch) == (job, batch) else None

    def step_back(self) -> None:
        if self.last and self.last.job in self.jobs:
            self.jobs[self.last.job].batch = self.last.previous_batch
        self.last = None


class RecordedOutput(ABC):
    """The base of the outputs that keep a `Record`. A subclass says how it is loaded and saved."""

    label: str

    def identity(self, job: str) -> tuple[str, str]:
        record = self._load()
        if job not in record.jobs:
            record.touch(job, self.label)
            self._save(record)
        return record.jobs[job].name, record.reader

    def last_batch(self, job: str) -> int:
        return self._load().batch_of(job)

    def empty_once(self, job: str) -> None:
        entry = self._load().jobs.get(job)
        if not (entry and (entry.batch or entry.emptied)):
            self.empty()
            record = self._load()
            record.touch(job, self.label).emptied = True
            self._save(record)

    def flush(self) -> None:  # noqa: B027
        """Most targets are up to date after each write."""

    @abstractmethod
    def empty(self) -> None: ...

    @abstractmethod
    def _load(self) -> Record: ...

    @abstractmethod
    def _save(self, record: Record) -> None: ...
