"""Feeding a job its start requests. A member that takes over runs `start` again, and the store drops the repeats."""

import asyncio

from crawler.base.errors import CloseSpider, CrawlerError, StoreError, UsageError
from crawler.base.logs import get_logger, scrub
from crawler.base.tracebacks import describe_error
from crawler.broker import Access, NoExit
from crawler.download import Hooks
from crawler.download.routes import need_of
from crawler.engine.working.callbacks import CallbackResult, CallbackRunner
from crawler.engine.working.frontier import Frontier
from crawler.settings import parse_shard
from crawler.spider import iterate, render_mode
from crawler.store.job import JobBatch, JobReply
from crawler.web import Request, fingerprint
from crawler.web.fingerprints import digest

_MOST_QUEUED = 1_000_000
"""An endless `start` waits while the job has this many."""
log = get_logger()


class Seeder:
    """Runs the spider's `start` when the store chooses this member for it, and queues what that yields."""

    def __init__(self, frontier: Frontier, callbacks: CallbackRunner, hooks: Hooks, access: Access) -> None:
        self._frontier, self._callbacks, self._hooks, self._access = frontier, callbacks, hooks, access
        settings = callbacks.spider.config
        frontier.subscribe(self._on_reply)
        self._called = asyncio.Event()
        self._rollbacks = 0
        proxies = settings.proxies
        alone = proxies.shard_start and not settings.redis.url
        self._shard, self._shards = parse_shard(proxies.shard) if alone and proxies.shard else (0, 1)

    def _on_reply(self, batch: JobBatch, reply: JobReply) -> None:
        if reply.rolled_back:
            self._rollbacks += 1
        elif reply.seeder:
            self._called.set()

    async def run(self) -> None:
        frontier = self._frontier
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
        frontier, place = self._frontier, 0
        try:
            async for yielded in iterate(self._callbacks.spider.start()):
                result = CallbackResult()
                if place % self._shards == self._shard:
                    await self._add(result, yielded, place)
                place += 1
                self._callbacks.count(result)
                await frontier.seed(result.entries, result.items)
                while frontier.reply.pending > _MOST_QUEUED:
                    await frontier.next_reply()
        except CloseSpider as wish:
            self._callbacks.closing.ask(wish)
            return
        except (UsageError, StoreError):
            raise
        except NoExit as error:
            raise UsageError(str(error)) from None
        except Exception as error:
            raise CrawlerError(scrub(f"The spider's start failed: {describe_error(error)}")) from error
        if not place:
            log.warning("The spider has no start requests. Give it start_urls, or a start method")

    async def _add(self, result: CallbackResult, yielded: object, place: int) -> None:
        if not isinstance(yielded, Request):
            await self._callbacks.add_item(result, yielded, digest(b"start item %d" % place))
            return
        if yielded.problem:
            raise UsageError(f"Start request {place + 1} cannot be fetched: {yielded.problem}")
        if yielded.tier or yielded.country:
            self._access.check(need_of(yielded, self._hooks))
        yielded.allow_private = True
        yielded.render = render_mode(yielded, self._callbacks.spider)
        id = fingerprint(yielded)
        self._callbacks.twins.see(id, yielded)
        result.entries.append(
            self._callbacks.entry(yielded, digest(b"start %d %s" % (place, id)) if yielded.dont_filter else id)
        )
