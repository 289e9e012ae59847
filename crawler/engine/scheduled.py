"""Running a plan in rounds, for `--every` and `--cron`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from datetime import datetime

from msgspec.structs import replace

from crawler.base.aio import first
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import get_logger
from crawler.engine.ending.messenger import Messenger
from crawler.engine.jobs.rounds import NotDue, Round
from crawler.engine.run import Result
from crawler.engine.running.launch import Launch
from crawler.engine.running.plan import Plan
from crawler.engine.running.stopping import Stopper
from crawler.history import is_history
from crawler.settings import Settings
from crawler.watch.schedule import slot_of

_LONGEST_SLEEP = 20.0
"""The clock may be set, or the host suspended, so it is read again this often."""
log = get_logger()


async def run_rounds(
    make_plan: Callable[[], Plan], round: Round, run: Callable[..., Awaitable[Result]], stopper: Stopper
) -> int:
    """Run a round in each slot until `stopper` is asked, and return the exit status.

    `run` takes a plan and `beside`, as the engine's own does.
    Each round has a new plan, since `{date}` moves on. Only a mistake that shows at the very start ends the schedule.
    """
    schedule, plan = round.schedule, make_plan()
    spider = plan.make_spider()
    _check(plan, spider.config)
    messenger = Messenger(spider.name, spider.config)
    stopper.listen()
    slot, starting = schedule.first(time.time()), True
    opened: list[str] = []

    def note_job(launched: Launch) -> nullcontext[None]:
        opened.append(launched.job.name)
        return nullcontext()

    while not stopper.asked.is_set():
        opened.clear()
        try:
            await run(replace(make_plan(), round=replace(round, slot=slot)), beside=note_job)
            # After an older round that was resumed, or one that overran, the present slot is due at once.
            slot = schedule.after(slot_of(opened[0]))
        except NotDue:
            pass
        except Exception as error:
            if starting and isinstance(error, CrawlerError) and error.exit_status == UsageError.exit_status:
                raise
            reason = str(error) if isinstance(error, CrawlerError) else f"{type(error).__name__}: {error}"
            log.error("The round failed", cause=reason)
            if not opened:  # A run that has a job tells of its failure itself, once for all hosts.
                await messenger.give_up(None, reason)
            slot = schedule.after(max(time.time(), slot - 1))
        starting = False
        await first(_sleep_until(slot), stopper.asked.wait())
    return stopper.status


def _check(plan: Plan, settings: Settings) -> None:
    if plan.keep_alive:
        raise UsageError("With --keep-alive a round would never end. Give it or a schedule, not both.")
    if any(map(is_history, plan.overwrite)):
        raise UsageError("-O would empty the history before each round, and no change would ever be found. Use -o.")
    if settings.cache.enabled and not settings.cache.ttl:
        log.warning("With --cache and no cache.ttl, every round sees the pages of the first")
    if "-" in settings.proxies.sources:
        raise UsageError("Standard input can be read only once, and each round reads its proxies anew. Name a file.")


async def _sleep_until(slot: int) -> None:
    if slot > time.time():
        log.info("Waiting for the next round", at=f"{datetime.fromtimestamp(slot).astimezone():%Y-%m-%d %H:%M:%S %Z}")
    while (left := slot - time.time()) > 0:
        await asyncio.sleep(min(left, _LONGEST_SLEEP))
