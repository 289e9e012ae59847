"""How brokers share exits among sites and jobs: real brokers and a real store, in virtual time."""

import asyncio
import random
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, closing
from itertools import pairwise
from statistics import mean

import pytest

from crawler.base.aio import stop
from crawler.broker import Broker, Heartbeat, Need, Node, learn_ips
from crawler.broker.exits import encode_listing
from crawler.broker.picker import Picker
from crawler.proxies import Proxy
from crawler.sandbox import log_normal
from crawler.settings import load_settings
from crawler.store.sqlite import SqliteStore
from tests.support.virtual_time import run_in_virtual_time

UNPACED, PACED = {"proxies.interval": 0, "site.rate": 0}, {"proxies.interval": 1, "site.rate": 10}
FAST = [f"fast{number}" for number in range(5)]


class World:
    """A pool, brokers on it, and requests that only take time. It fails if two of them ever share an exit."""

    def __init__(self, exits, pace):
        self.exits, self.settings = exits, load_settings(overrides=pace, environ={})
        self.sent = defaultdict(list)
        """By site: when each request left, through which exit, and how long it took."""
        self.holding, self.peak = Counter(), Counter()
        self._busy, self._tasks, self._stack = set(), [], AsyncExitStack()

    def run(self, story):
        async def main():
            self.time = asyncio.get_running_loop().time
            self._store = await SqliteStore.open(None, lambda: int(self.time() * 1000))
            if self.exits:
                proxies = [Proxy(scheme="http", host="127.0.0.1", port=2000 + n) for n in range(self.exits)]
                await self._store.pool("p").put_source("list", encode_listing(proxies))
            async with self._stack:
                try:
                    result = await story()
                    for task in self._tasks:
                        assert not task.done() or task.result() is None
                    return result
                finally:
                    await stop(*self._tasks)
                    await self._store.close()

        random.seed(1)
        return run_in_virtual_time(main())

    async def broker(self, job="job", capacity=200):
        node = self._stack.enter_context(closing(Node()))
        broker = Broker(self._store.pool("p"), node, job, self.settings, capacity=capacity)
        heartbeat = Heartbeat(self._store, [broker.lifeline])
        await heartbeat.start()
        await broker.start()
        self._tasks += [asyncio.create_task(part.run()) for part in (heartbeat, broker)]
        return broker

    async def request(self, broker, need, latency):
        lease = await broker.acquire(need)
        assert not lease.exit or lease.exit.key not in self._busy
        self._busy.add(key := lease.exit and lease.exit.key)
        kind = "silent" if need.silent else need.site
        self.holding[kind] += 1
        self.peak[kind] = max(self.peak[kind], self.holding[kind])
        await lease.clear()
        took = latency(None) if callable(latency) else latency
        self.sent[need.site].append((self.time(), key, took))
        await asyncio.sleep(took)
        lease.arrived()
        self.holding[kind] -= 1
        self._busy.discard(key)
        if lease.exit:
            broker.cooldowns.revive(lease.exit)
        broker.release(lease, good=True)

    def crawl(self, broker, site, latency, at_once=24, **need):
        """Keep so many requests for a site going, until the story ends."""

        async def forever():
            while True:
                await self.request(broker, Need(site, **need), latency)

        self._tasks += [asyncio.create_task(forever()) for _ in range(at_once)]

    async def watch(self, seconds, *sites):
        """The requests to these sites in the next seconds."""
        start = self.time()
        await asyncio.sleep(seconds)
        return [request for site in sites for request in self.sent[site] if request[0] >= start]


def allowed(pace, exits, latency, sites):
    """The requests a second that so many exits can make."""
    return min(exits / latency, sites * min(10, exits)) if pace is PACED else exits / latency


@pytest.mark.parametrize("pace", [UNPACED, PACED], ids=["unpaced", "paced"])
@pytest.mark.parametrize("processes", [1, 2])
def test_fast_sites_keep_their_share_beside_a_slow_one(pace, processes):
    world = World(20, pace)

    async def story():
        for broker in [await world.broker() for _ in range(processes)]:
            world.crawl(broker, "slow", 15)
            for site in FAST:
                world.crawl(broker, site, 0.2, at_once=8)
        return await world.watch(20, *FAST)

    assert len(world.run(story)) / 20 >= 0.7 * allowed(pace, 20 * 5 / 6, 0.2, 5)
    assert len(world.sent["slow"]) >= 3


@pytest.mark.parametrize("pace", [UNPACED, PACED], ids=["unpaced", "paced"])
@pytest.mark.parametrize("slow", [15, 0.9])
def test_a_job_gets_its_half_back_from_a_slower_one_that_had_every_exit(pace, slow):
    world = World(20, pace | {"site.rate": 0})

    async def story():
        world.crawl(await world.broker("slow job"), "slow", slow)
        await asyncio.sleep(3)
        assert world.peak["slow"] == 20
        world.crawl(await world.broker("fast job"), "fast", 0.2)
        await asyncio.sleep(slow)
        return Counter(took for _, _, took in await world.watch(15, "fast", "slow"))

    sent = world.run(story)
    assert sent[0.2] / 15 >= 0.8 * allowed(pace, 10, 0.2, 1)
    assert sent[slow] / 15 >= 0.7 * 10 / max(slow, pace["proxies.interval"])


def test_slow_sites_get_no_more_time_than_fast_ones_when_sites_outnumber_exits():
    world = World(4, UNPACED)
    latencies = {f"site{number}": 5 if number % 2 else 0.25 for number in range(12)}

    async def story():
        broker = await world.broker()
        for site, latency in latencies.items():
            world.crawl(broker, site, latency, at_once=2)
        await asyncio.sleep(150)

    world.run(story)
    times = [len(world.sent[site]) * latency for site, latency in latencies.items()]
    assert min(times) >= 0.75 * max(times)
    assert sum(times) >= 0.95 * 4 * 150


@pytest.mark.parametrize("other_job", [False, True])
def test_a_slow_site_uses_the_exits_that_nobody_else_needs(other_job):
    world = World(20, UNPACED | {"sites": {"light": {"rate": 1}}})

    async def story():
        broker = await world.broker()
        world.crawl(broker, "slow", 3)
        world.crawl(await world.broker("other") if other_job else broker, "light", 0.05, at_once=2)
        await asyncio.sleep(10)
        return Counter(took for _, _, took in await world.watch(60, "slow", "light"))

    sent = world.run(story)
    assert sent[3] * 3 / 60 >= 15
    assert sent[0.05] >= 0.7 * 60


@pytest.mark.parametrize("processes", [1, 2])
def test_the_work_for_a_request_does_not_grow_with_the_sites_that_wait(monkeypatch, processes):
    picks, take = Counter(), Picker.take

    def picks_per_request(sites):
        world = World(10, UNPACED)
        monkeypatch.setattr(Picker, "take", lambda *arguments: picks.update([sites]) or take(*arguments))

        async def story():
            brokers = [await world.broker() for _ in range(processes)]
            needs = [(brokers[site % processes], Need(f"site{site}")) for site in range(sites)]
            await asyncio.gather(*(world.request(*need, 0.1) for need in needs for _ in range(1000 // sites)))

        world.run(story)
        return picks[sites] / 1000

    assert picks_per_request(500) <= 1.5 * picks_per_request(25)


@pytest.mark.parametrize(("exits", "capacity"), [(20, 200), (100, 20), (0, 20)])
def test_silent_sites_share_a_fifth_of_the_exits_and_slots_and_all_get_a_turn(exits, capacity):
    world = World(exits, UNPACED)

    async def story():
        broker = await world.broker(capacity=capacity)
        for number in range(30):
            world.crawl(broker, f"mute{number}", 10, at_once=1, silent=True)
        await asyncio.sleep(85)

    world.run(story)
    assert world.peak["silent"] == 4
    assert len(world.sent) == 30


def test_widely_spread_latency_costs_little_of_the_pace_and_never_breaks_it():
    world = World(20, {"proxies.interval": 1, "site.rate": 0})

    async def story():
        world.crawl(await world.broker(), "site", log_normal(0.3, 5))
        await asyncio.sleep(5)
        return await world.watch(60, "site")

    turns = [max(1, took) for _, _, took in world.run(story)]
    assert len(turns) / 60 >= 0.93 * 20 / mean(turns)
    by_exit = sorted((exit, at) for at, exit, _ in world.sent["site"])
    assert all(b[1] - a[1] >= 1 for a, b in pairwise(by_exit) if a[0] == b[0])


def test_frequent_stalls_at_a_steady_site_still_put_off_the_exit():
    world, dice = World(4, {"proxies.interval": 1, "site.rate": 0}), random.Random(1)

    async def story():
        world.crawl(await world.broker(), "site", lambda _: 0.9 if dice.random() < 0.2 else 0.02)
        await asyncio.sleep(60)

    world.run(story)
    # Each stall is taken to have been on the way to the site.
    arrivals = sorted((exit, at + took) for at, exit, took in world.sent["site"])
    assert min(b[1] - a[1] for a, b in pairwise(arrivals) if a[0] == b[0]) >= 0.6


@pytest.mark.parametrize("when", [10, 10.25, 10.5, 10.75])
def test_one_stall_that_holds_up_many_requests_puts_off_all_their_exits(when):
    world, dice = World(40, {"proxies.interval": 1, "site.rate": 0}), random.Random(1)

    async def story():
        stall_ends = world.time() + when

        def held_up(sent):
            return stall_ends - sent if 0 < stall_ends - sent < 0.9 else 0

        world.crawl(await world.broker(), "site", lambda _: held_up(world.time()) + dice.uniform(0, 0.3), at_once=40)
        await asyncio.sleep(15)
        return [(exit, sent, held_up(sent)) for sent, exit, _ in world.sent["site"]]

    requests = world.run(story)
    assert sum(delay > 0 for _, _, delay in requests) > 10
    arrivals = sorted((exit, sent + delay) for exit, sent, delay in requests)
    assert min(b[1] - a[1] for a, b in pairwise(arrivals) if a[0] == b[0]) >= 0.7


@pytest.mark.parametrize("when", [3, 3.3, 3.6, 3.9])
def test_an_exit_that_is_in_use_keeps_its_interval_while_its_ip_is_recorded(when):
    world = World(1, {"proxies.interval": 1, "site.rate": 0})

    async def story():
        crawler, checker = await world.broker(), await world.broker("check")
        world.crawl(crawler, "site", 0.7, at_once=2)
        await asyncio.sleep(when)
        await learn_ips(checker, dict.fromkeys(checker.access.exits.by_id.values(), "192.0.2.1"), world.settings)
        await asyncio.sleep(5)

    world.run(story)
    assert world.sent["site"][-1][1] == "192.0.2.1"
    assert min(b[0] - a[0] for a, b in pairwise(world.sent["site"])) >= 1


def test_answers_that_are_slow_by_chance_do_not_cost_warm_connections():
    world, dice = World(200, UNPACED), random.Random(1)

    async def story():
        world.crawl(await world.broker(), "site", lambda _: dice.uniform(0.01, 0.6), at_once=10)
        await asyncio.sleep(20)

    world.run(story)
    assert len({exit for _, exit, _ in world.sent["site"]}) <= 20
