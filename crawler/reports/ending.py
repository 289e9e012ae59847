"""The notes in which a job's processes agree on its ending. Part of the stored format.

They are msgpack, and last as long as the job. END is the time at which the job ended: one whose failed requests are
retried ends more than once.

- `checks`, `filter`: the settings by which it is judged and its changes are told, from any run that has them.
- `owner LABEL`: where the file history of that name is.
- `duty NAME`: something that a run will do at the end; true once that has been seen to.
- `failed END`: the checks that failed.
- `message`: END, and what is to be told of it.
- `gave up`: a run has given up on the job.
- `step NAME`: who is doing something that must be done once, or that it is done.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import msgpack

from crawler.reports.findings import Finding
from crawler.store.job import LASTING_NOTES, Job, JobState

GAVE_UP = "gave up"


class EndingNotes:
    """Reads and writes the notes in which one job's processes agree on its ending."""

    def __init__(self, job: Job) -> None:
        self.job = job

    async def get(self, key: str, kind: Any = Any) -> Any:
        note = await self.job.note(LASTING_NOTES, key)
        return msgpack.decode(note, type=kind) if note else None

    async def swap(self, key: str, old: object, new: object) -> bool:
        """Write `new` if the note is `old`, where None means absent. True if it is `new` afterwards."""
        before, after = (b"" if value is None else msgpack.encode(value) for value in (old, new))
        return await self.job.swap_note(LASTING_NOTES, key, before, after)

    async def put(self, key: str, value: object) -> None:
        """Of two processes that write at the same moment, one wins."""
        await self.job.swap_note(LASTING_NOTES, key, await self.job.note(LASTING_NOTES, key), msgpack.encode(value))

    async def duties(self) -> dict[str, bool]:
        notes = await self.job.notes(LASTING_NOTES)
        return {key.removeprefix("duty "): msgpack.decode(notes[key]) for key in notes if key.startswith("duty ")}

    async def failed_checks(self, state: JobState) -> list[str]:
        return (await self.get(f"failed {state.finished}") or []) if state.over else []


def check_findings(failed_checks: Iterable[str]) -> list[Finding]:
    remedy = "The items are kept, but a history ignores this run. See whether the site has changed, or relax the check."
    return [Finding("failed_check", f"a check failed: {failure}", remedy) for failure in failed_checks]
