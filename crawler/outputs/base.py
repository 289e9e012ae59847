"""What the engine expects of an output."""

from typing import Protocol


class Output(Protocol):
    """One target, shared by every process that can reach it.

    Methods block, and are called from worker threads, one at a time. All but `check`, `lock` and `close`
    need the lock. They raise `OutputError`, after which the caller may unlock, lock and try again.
    """

    label: str
    """The target as it may be shown: no password."""

    def check(self, append: bool) -> None:
        """Fail now if the target cannot be written, or with `append`, added to. `open_output` calls it."""

    def lock(self) -> bool:
        """Take the target for this process if it is free, and undo any write that a crash left torn."""

    def unlock(self) -> None: ...

    def identity(self, job: str) -> tuple[str, str]:
        """The output's name and its reader's id, for the job with this unique id.

        The name is the normalised target as first spelt for this job, so hosts that type the same target
        share one name, and two spellings of one file do too. The reader's id is random and is kept with
        the target, so it is the same for all who write there, across restarts.
        """

    def last_batch(self, job: str) -> int:
        """The batch that `write` last completed for this job, or 0."""

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        """Append items (one JSON object each) and record `batch`, durably and as one atomic step."""

    def retract(self, job: str, batch: int) -> None:
        """Take back `batch`, which was delivered elsewhere, if it is still the target's last write."""

    def empty(self) -> None:
        """Discard what the target holds, for `-O`."""

    def empty_once(self, job: str) -> None:
        """The same, unless this job has done so or has written here."""

    def flush(self) -> None:
        """The run has no more items for now. For a format that is built as a whole, bring the file up to date."""

    def close(self) -> None: ...
