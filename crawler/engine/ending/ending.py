"""The end of a job, in order. Every run that sees its job end goes through it, and each step is safe to repeat.

1. Judge the job by its checks.
2. End its run in each history.
3. Compose the message, and leave it in the job.
4. Send it, once to each recipient.
5. Call `Spider.finished`, once.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from crawler.base.errors import CrawlerError
from crawler.base.logs import get_logger, scrub
from crawler.base.tracebacks import describe_error
from crawler.base.words import counted, some
from crawler.engine.ending.hook import finished_hook
from crawler.engine.ending.messenger import MessageNote, Messenger
from crawler.engine.ending.once import Once
from crawler.engine.jobs.choosing import earlier_jobs
from crawler.engine.jobs.exporter import with_lock
from crawler.engine.jobs.histories import finish_run, start_run
from crawler.engine.jobs.judging import judge
from crawler.engine.jobs.summary import Summary
from crawler.history import HistoryOutput, Run, is_history
from crawler.reports.ending import EndingNotes
from crawler.reports.records import by_name
from crawler.settings.schema import CheckSettings, NotifySettings
from crawler.spider import Spider, resolve
from crawler.store import Job, Store
from crawler.store.job import JobState
from crawler.watch.messages import Message, about_changes, about_failed_checks, about_giving_up

_LATE_MESSAGES = 10
"""How many jobs back to look for a message that could not be sent."""
log = get_logger()


def duties_of(spider: Spider, messenger: Messenger) -> list[str]:
    """What a run has to do at its job's end, besides its histories. If it dies first, the next run joins that job."""
    own = {"checks": spider.config.checks != CheckSettings(), "finished": bool(finished_hook(spider))}
    return [*messenger.duties, *(name for name in own if own[name])]


class Ending:
    """One run's part in the ending of its job."""

    def __init__(self, spider: Spider, store: Store, job: Job, histories: list[HistoryOutput], messenger: Messenger):
        self._spider, self._settings, self._store, self._job = spider, spider.config, store, job
        self._histories, self._messenger = histories, messenger
        self._notes = EndingNotes(job)
        self._duties = [*(history.label for history in histories), *duties_of(spider, messenger)]

    async def prepare(self, state: JobState) -> None:
        """Before the work: tell the job's other runs what this one will do, and by which rules."""
        settings, notes = self._settings, self._notes
        for history in self._histories:
            await start_run(history, self._job, state)
        if settings.checks != CheckSettings():
            await notes.put("checks", settings.checks)
        if settings.notify != NotifySettings():
            await notes.put(
                "filter", NotifySettings(min_drop=settings.notify.min_drop, changes=settings.notify.changes)
            )
        for duty in self._duties:
            await notes.put(f"duty {duty}", False)
        if self._messenger.duties and not any(map(is_history, await notes.duties())):
            log.info("With no -o history:FILE, the message tells only of a failed check or of giving up")

    async def interrupted(self, summary: Summary) -> Summary:
        """The summary of a run that stops before its job has been concluded. If it gave up, a message says so."""
        if summary.state == "stopped" and summary.reason:
            await self._messenger.give_up(self._job, summary.reason)
        stopped = "Nothing is marked as gone, because the run was stopped. Its changes count once it has finished."
        return replace(summary, notes=[stopped] if self._histories else [])

    async def conclude(self, state: JobState, summary: Summary) -> Summary:
        """For a job that is over, and whose items this run's outputs have. Returns the summary, completed."""
        if not state.items:
            log.warning("The job stored no items. With checks.min_items set, that would be a failure", job=state.name)
        failures = await judge(self._store, state, self._histories)
        runs = [await finish_run(history, state, self._settings, failures) for history in self._histories]
        summary = replace(
            summary, failed_checks=failures, notes=list(dict.fromkeys(run.note for run in runs if run.note))
        )
        if runs:
            self._warn_of_unknown_fields(state)
            summary = replace(
                summary, changes=await with_lock(self._histories[0], partial(self._histories[0].counts, runs[0]))
            )
        duties = await self._notes.duties()
        if any(duty.startswith("message ") for duty in duties):
            await self._leave_message(state, summary, runs, any(map(is_history, duties)))
        await self._settle(history.label for history in self._histories)
        if self._messenger.duties:
            earlier = (await earlier_jobs(self._store, state))[:_LATE_MESSAGES]
            await self._messenger.tell([self._store.job(one.name) for one in reversed(earlier)], self._job)
            summary = replace(summary, notes=[*summary.notes, *self._messenger.unsent])
        error = await self._call_hook(summary)
        await self._settle(self._duties)
        if error:
            raise CrawlerError(scrub(f"The spider's finished failed: {describe_error(error)}")) from error
        return summary

    def _warn_of_unknown_fields(self, state: JobState) -> None:
        """Warn of a misspelt name in `history.fields`, which would look like prices that never change."""
        seen = by_name(state.counters, "field")
        if seen and (unknown := [name for name in self._settings.history.fields if name not in seen]):
            log.warning("history.fields names a field that no item has", unknown=some(unknown), known=some([*seen], 20))

    async def _settle(self, duties: Iterable[str]) -> None:
        for duty in duties:
            await self._notes.put(f"duty {duty}", True)

    async def _leave_message(self, state: JobState, summary: Summary, runs: list[Run], has_history: bool) -> None:
        """Compose the job's message, and store it in the job.

        Only a run that has the history knows the changes. A run without it waits a while for that run's message.
        """
        subject, message = self._spider.name, None

        async def is_left() -> bool:
            return bool((told := await self._notes.get("message", MessageNote)) and told[0] == state.finished)

        if await is_left():
            return
        if summary.failed_checks:
            message = about_failed_checks(subject, state.name, summary.failed_checks)
        elif runs:
            message = await self._about_changes(self._histories[0], runs[0])
        elif has_history:
            if self._messenger.duties and not await self._wait_for(is_left):
                log.warning("The message is left to the host that keeps the history, which has not finished")
            return
        if not message and state.failed and not state.items:
            failed = f"it stored nothing, and {counted(state.failed, 'request')} failed ({'; '.join(summary.failures)})"
            message = about_giving_up(subject, state.name, failed)
        await self._notes.put("message", (state.finished, message))

    async def _about_changes(self, history: HistoryOutput, run: Run) -> Message | None:
        wanted = await self._notes.get("filter", NotifySettings) or NotifySettings()
        return await with_lock(history, lambda: about_changes(run.spider, history.changes(run), wanted, run.note))

    async def _call_hook(self, summary: Summary) -> Exception | None:
        """Returns what the hook raised. It counts as called all the same."""
        errors: list[Exception] = []

        async def all_delivered() -> bool:
            """Whether every output and history has all the items, those of other hosts included."""
            state, duties = await self._job.read(), await self._notes.duties()
            return not (state and any(state.undelivered.values())) and all(
                duties[one] for one in filter(is_history, duties)
            )

        async def call(hook: Callable[..., Any]) -> bool:
            await self._wait_for(all_delivered)
            try:
                await resolve(hook(summary))
            except Exception as error:
                errors.append(error)
            return True

        if hook := finished_hook(self._spider):
            await Once(self._job, "finished", self._settings).run(partial(call, hook))
        return errors[0] if errors else None

    async def _wait_for(self, reached: Callable[[], Awaitable[bool]]) -> bool:
        """Wait for another host to do something, and say whether it has. It may be dead, so the wait is limited."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.cluster.lease_ttl):
                while not await reached():
                    await asyncio.sleep(0.1)
                return True
        return False
