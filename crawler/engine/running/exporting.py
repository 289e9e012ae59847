"""Keeping an output up to date during a crawl."""

import asyncio
from random import uniform
from time import monotonic

from crawler.base.errors import OutputError, StoreFull, StoreUnavailable
from crawler.base.logs import get_logger
from crawler.engine.jobs.exporter import Exporter, is_closed_pipe
from crawler.engine.working.frontier import Frontier
from crawler.settings import Settings

_DELIVERY_PERIOD, _DELIVERY_RECHECK = 0.4, 15.0
_OUTPUT_RETRY = 2.0
log = get_logger()


async def keep_exporting(exporter: Exporter, frontier: Frontier, settings: Settings) -> None:
    """Write new items to one output as they come. While it cannot be written, the frontier claims nothing."""
    cluster = settings.cluster
    # A host that is only cut off from Redis may have written its batch, so give it time to say so.
    steal_after = 3 * cluster.lease_ttl + cluster.fallback_window
    who, mark, delivered = f"output {exporter.output.label}", 0, monotonic()
    while True:
        period = _DELIVERY_PERIOD if frontier.lanes.active or frontier.reply.ended != mark else 1
        # Of two hosts that kept in step, the one that came just before the other would get every item.
        await asyncio.sleep(period * uniform(0.5, 1.5))
        ended = frontier.reply.ended
        # A full store still gives up its items, and that may be what makes room.
        if (
            (frontier.error and not isinstance(frontier.error, StoreFull))
            or not (ended or frontier.reply.seeded)
            or (ended == mark and monotonic() < delivered + _DELIVERY_RECHECK)
        ):
            continue
        try:
            if await exporter.deliver(steal_after):
                mark, delivered = ended, monotonic()
            frontier.hold(who, None)
        except StoreUnavailable:
            continue
        except OutputError as error:
            if is_closed_pipe(error):
                raise
            if who not in frontier.holds:
                log.error("Cannot write an output, so the crawl waits", cause=str(error))
            frontier.hold(who, str(error))
            await asyncio.sleep(_OUTPUT_RETRY)
