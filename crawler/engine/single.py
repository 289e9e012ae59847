"""One URL through the engine's own parts, for a person to look at. No job is made, and no exit is quarantined."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from typing import NamedTuple, NoReturn

from crawler.base.aio import first
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import redact_url
from crawler.base.words import span
from crawler.broker.broker import Broker
from crawler.broker.client import join_pool
from crawler.broker.cooldowns import ban_key
from crawler.broker.lease import LeaseLost, Need
from crawler.broker.sources import load_sources
from crawler.engine.common.kit import Kit
from crawler.engine.common.routes import need_of
from crawler.engine.fetching.chain import Chain, Postponed, Skipped
from crawler.engine.fetching.robots import RobotsGate
from crawler.engine.fetching.sending import Refused, Sender
from crawler.engine.running.launch import check_pool
from crawler.spider import Spider, resolve
from crawler.store import Store
from crawler.store.sqlite import SqliteStore
from crawler.transport import FetchError
from crawler.web import Request, Response

_TRIES = 3
_TIMEOUTS_TO_WAIT = 4


class Fetched(NamedTuple):
    response: Response
    """Its `verdict` says whether it is a block page."""
    via: str
    """The exit's label, or direct, or cache."""


async def fetch_one(store: Store, spider: Spider, request: Request) -> Fetched:
    """Fetch as the spider would: with its headers and tier, at the pool's pace, and as robots.txt allows."""
    if request.problem:
        raise UsageError(f"{redact_url(request.url)} cannot be fetched: {request.problem}")
    request.allow_private = True
    pool = store.pool(spider.config.proxies.pool)
    await load_sources(pool, spider.config)
    await check_pool(pool, spider)

    async with join_pool(store, spider.config, "fetch") as client, AsyncExitStack() as stack:
        kit = Kit(spider, spider.config, client.node)
        stack.push_async_callback(kit.transport.close)
        # robots.txt is kept in a job's notes, so there is one, in memory.
        scratch = await SqliteStore.open(None)
        stack.push_async_callback(scratch.close)
        await scratch.job("fetch").create("fetch", b"")
        sender = Sender(kit, client.broker)
        robots = RobotsGate(kit, client.broker, sender, scratch.job("fetch"), {})
        stack.push_async_callback(robots.close)
        await resolve(spider.open())
        stack.push_async_callback(lambda: resolve(spider.close()))
        errand = _Errand(kit, client.broker, sender, robots, request)
        fetched: Fetched = await client.do(first(errand.run(), errand.watch()))
        return fetched


class _Errand:
    def __init__(self, kit: Kit, broker: Broker, sender: Sender, robots: RobotsGate, request: Request) -> None:
        self._kit, self._broker, self._sender, self._robots, self._request = kit, broker, sender, robots, request
        self._need = need_of(request, kit.spider)
        broker.access.check(self._need)

    def _failure(self, reason: str) -> CrawlerError:
        return CrawlerError(f"Cannot fetch {redact_url(self._request.url)}: {reason}")

    async def run(self) -> Fetched:
        tries = 0
        while True:
            with Chain(self._kit, self._broker, self._sender, self._need) as chain:
                if self._kit.settings.robots.obey:
                    chain.permit = lambda _, hop: self._robots.check(hop, self._need, lambda: None)
                try:
                    return await self._follow(chain)
                except Skipped:
                    raise self._failure("robots.txt forbids it (setting: robots.obey)") from None
                except (Postponed, LeaseLost):
                    for origin, delay in self._robots.troubles.items():
                        reason = f"{origin}/robots.txt cannot be read (setting: robots.obey): {delay.reason}"
                        raise self._failure(reason) from None
                except FetchError as error:
                    tries += error.fault != "proxy"
                    if error.fault == "request" or tries >= _TRIES:
                        raise self._failure(error.reason) from None

    async def _follow(self, chain: Chain) -> Fetched:
        try:
            response = await chain.follow(self._request)
            chain.count(response)
        except Refused as refusal:
            response = refusal.response
            response.verdict = refusal.verdict
        lease = chain.lease
        return Fetched(response, "cache" if not lease else lease.exit.label if lease.exit else "direct")

    async def watch(self) -> NoReturn:
        """Give up where a crawl would wait: someone is waiting for this answer."""
        access, need = self._broker.access, self._need
        patience = _TIMEOUTS_TO_WAIT * self._kit.settings.engine.timeout
        deadline = asyncio.get_running_loop().time() + patience
        while access.is_direct(need.tier, need.country) or self._broker.held or access.count_usable(need):
            if asyncio.get_running_loop().time() > deadline:
                raise self._failure(f"no answer in {span(patience)}; `crawler status` shows what holds the pool")
            await asyncio.sleep(0.1)
        raise self._failure(
            f"every suitable exit is resting, most for this reason: {self._commonest_rest(need)}."
            " See `crawler proxies list`; `crawler proxies unban` frees them."
        )

    def _commonest_rest(self, need: Need) -> str:
        replica = self._broker.replica
        exits = self._broker.access.suitable(need)
        rests = (replica.dead.get(exit.id) or replica.bans.get(ban_key(exit, need.site)) for exit in exits)
        reasons = Counter(rest.reason for rest in rests if rest)
        return max(reasons, key=reasons.__getitem__, default="unknown")
