"""Feeding a job its start requests. A member that takes over runs `start` again, and the store drops the repeats."""

import asyncio
import traceback

from crawler.base.errors import CrawlerError, StoreError, UsageError
from crawler.base.logs import get_logger, scrub
from crawler.broker.lease import NoExit
from crawler.engine.common.harvest import Harvest
from crawler.engine.common.routes import need_of
from crawler.engine.working.crew import Crew
from crawler.settings import parse_shard
from crawler.spider import iterate
from crawler.store.job import JobBatch, JobReply
from crawler.web import Request, fingerprint
from crawler.web.fingerprints import digest

_MOST_QUEUED = 1_000_000
"""An endless `start` waits while the job has this many."""
log = get_logger()


class Seeder:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._called = asyncio.Event()
        self._rollbacks = 0
        proxies = crew.kit.settings.proxies
        alone = proxies.shard_start and not crew.kit.settings.redis.url
        self._shard, self._shards = parse_shard(proxies.shard) if alone and proxies.shard else (0, 1)

    def hear(self, batch: JobBatch, reply: JobReply) -> None:
        if reply.rolled_back:
            self._rollbacks += 1
        elif reply.seeder:
            self._called.set()

    async def run(self) -> None:
        frontier = self._crew.frontier
        while True:
            await self._called.wait()
            rollbacks = self._rollbacks
            await self._seed()
            await frontier.flush()
            if rollbacks == self._rollbacks:
                await frontier.seed([], [], last=True)
                while not frontier.reply.seeded and rollbacks == self._rollbacks:
                    await frontier.next_reply()
            self._called.clear()

    async def _seed(self) -> None:
        kit, frontier, place = self._crew.kit, self._crew.frontier, 0
        try:
            async for result in iterate(kit.spider.start()):
                harvest = Harvest()
                if place % self._shards == self._shard:
                    await self._add(harvest, result, place)
                place += 1
                kit.harvester.count(harvest)
                await frontier.seed(harvest.entries, harvest.items)
                while frontier.reply.pending > _MOST_QUEUED:
                    await frontier.next_reply()
        except (UsageError, StoreError):
            raise
        except NoExit as error:
            raise UsageError(str(error)) from None
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            raise CrawlerError(
                scrub(f"The spider's start failed: {type(error).__name__}: {error} ({where.filename}:{where.lineno})")
            ) from error
        if not place:
            log.warning("The spider has no start requests. Give it start_urls, or a start method")

    async def _add(self, harvest: Harvest, result: object, place: int) -> None:
        kit = self._crew.kit
        if not isinstance(result, Request):
            await kit.harvester.add_item(harvest, result, digest(b"start item %d" % place))
            return
        if result.problem:
            raise UsageError(f"Start request {place + 1} cannot be fetched: {result.problem}")
        if result.tier or result.country:
            self._crew.broker.access.check(need_of(result, kit.spider))
        result.allow_private = True
        id = fingerprint(result)
        harvest.entries.append(
            kit.harvester.entry(result, digest(b"start %d %s" % (place, id)) if result.dont_filter else id)
        )
