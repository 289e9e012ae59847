"""Following the whole job while it runs: how far it is, and what holds it back."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from crawler.base.errors import StoreUnavailable
from crawler.engine.jobs.summary import read_reports
from crawler.reports.diagnosis import diagnose
from crawler.reports.records import READING_PERIOD, Reading, reading_of
from crawler.store import Job
from crawler.store.job import JobState


class Progress(NamedTuple):
    """A job at one moment."""

    state: JobState
    rate: float
    """Pages a second, lately."""
    finding: str
    """What holds the job back, if anything does."""


class ProgressTracker:
    """Reads the job now and then. It reports to `on_progress`, and gathers the summary's diagnosis."""

    def __init__(self, job: Job, on_progress: Callable[[Progress | str], None] | None) -> None:
        self._job, self._on_progress = job, on_progress
        self._recent: deque[tuple[int, int]] = deque(maxlen=10)
        self._readings: deque[Reading] = deque(maxlen=100)
        """Its own, which spares it reading the job's."""
        self._findings: Counter[str] = Counter()
        self._texts: dict[str, str] = {}

    @property
    def diagnosis(self) -> list[str]:
        """What most often held the job back."""
        return [self._texts[code] for code, _ in self._findings.most_common(1)]

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(0.5 if self._on_progress else 1.25 if len(self._recent) < 4 else 10)
            try:
                progress: Progress | str | None = await self._read()
            except StoreUnavailable as error:
                progress = str(error)
            if progress and self._on_progress:
                self._on_progress(progress)

    async def _read(self) -> Progress | None:
        if not (state := await self._job.read()):
            return None
        if not self._readings or state.now >= self._readings[-1].at + READING_PERIOD:
            self._readings.append(reading_of(state))
        findings = diagnose(state, await read_reports(self._job), readings=self._readings)
        finding = next((one for one in findings if one.code != "no_nodes"), None)
        if finding:
            self._findings[finding.code] += 1
            # Its counts would be out of date beside the summary's own.
            self._texts[finding.code] = "many requests failed" if finding.code == "failing" else finding.text
        self._recent.append((state.now, state.done + state.failed))
        (since, before), (now, ended) = self._recent[0], self._recent[-1]
        rate = (ended - before) / (now - since) * 1000 if now > since else 0
        return Progress(state, rate, finding.text if finding else "")
