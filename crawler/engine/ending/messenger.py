"""Getting a job's message to each recipient, once."""

import asyncio
from functools import partial

from crawler.base.aio import together
from crawler.base.errors import StoreError
from crawler.base.logs import get_logger, scrub
from crawler.engine.ending.once import Once, is_done
from crawler.reports.ending import GAVE_UP, EndingNotes
from crawler.settings import Settings
from crawler.store import Job
from crawler.watch.messages import Message, about_giving_up
from crawler.watch.notifier import Recipient

MessageNote = tuple[int, Message | None]
"""The `message` note: when the job ended, and what there is to tell, if anything."""

_STORE_PATIENCE = 5.0
log = get_logger()


class Messenger:
    """Sends a job's message to the `--notify` services. Raises UsageError at once if a URL cannot work."""

    def __init__(self, subject: str, settings: Settings) -> None:
        self._subject, self._settings = subject, settings
        self._recipients = [Recipient(url) for url in dict.fromkeys(settings.notify.urls)]
        self.unsent: list[str] = []
        """A sentence for each send that failed."""

    @property
    def duties(self) -> list[str]:
        return [f"message {recipient.id}" for recipient in self._recipients]

    async def tell(self, earlier: list[Job], job: Job) -> None:
        """Send the job's message, after any that `earlier` jobs could not send."""
        await together(*(self._tell_in_order(recipient, [*earlier, job]) for recipient in self._recipients))

    async def give_up(self, job: Job | None, reason: str) -> None:
        """With no job, or no store to agree through, each run that gives up says so."""
        message = about_giving_up(self._subject, job.name if job else "", scrub(reason))
        try:
            if job:
                async with asyncio.timeout(_STORE_PATIENCE):
                    job = job if await EndingNotes(job).swap(GAVE_UP, None, True) else None
        except (StoreError, TimeoutError):
            job = None
        sends = {recipient.id: partial(self._send, recipient, message) for recipient in self._recipients}
        await together(
            *(Once(job, f"{GAVE_UP} {id}", self._settings).run(send) if job else send() for id, send in sends.items())
        )

    async def _tell_in_order(self, recipient: Recipient, jobs: list[Job]) -> None:
        for job in jobs:
            notes = EndingNotes(job)
            ended, message = await notes.get("message", MessageNote) or (0, None)
            if message and f"message {recipient.id}" in await notes.duties():
                step = f"message {ended} {recipient.id}"
                if job is not jobs[-1]:
                    message.title += f" (late, from {job.name})"
                await Once(job, step, self._settings).run(partial(self._send, recipient, message))
                if not await is_done(job, step):
                    return

    async def _send(self, recipient: Recipient, message: Message) -> bool:
        if problem := await recipient.send(message):
            self.unsent.append(f"The message to {recipient.label} was not sent: {problem}.")
            log.error("The message was not sent", to=recipient.label, cause=problem)
        else:
            log.info("Sent the message", to=recipient.label)
        return not problem
