"""A site that refuses by chance, and a pool that is half broken, beside the peers.

All get the same limits: 10 requests a second, 50 at once, 30 s for an answer and five retries. The crawls wait far
more than they compute, so those of one measure run side by side, each with a sandbox of its own.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from benchmarks.children import Child
from benchmarks.report import Figure
from benchmarks.rig import CONTENDERS, Options, Rig, open_rig
from crawler.sandbox import Fault, Sandbox, Shop, answers

_PEERS = {"Scrapy with rotating proxies": "listed_scrapy.py", "Crawlee": "listed_crawlee.py"}
_SHARES = (0.05, 0.2)
# Seconds between two starts, so that no crawl's start-up waits for another's CPU.
_STAGGER = 3


class Crawl(NamedTuple):
    """What the shop saw of one crawl. Times count from the start of its process."""

    first_page: float
    seconds: float
    rate: float
    """Good pages a second, from the first request for one to the last good one."""
    lost: int


def _contenders(options: Options) -> list[str]:
    return ["crawler", *(_PEERS if options.peers else ())]


def _start(rig: Rig, options: Options, contender: str, pages: int) -> Child:
    if contender in _PEERS:
        return rig.start("peer", options.peers, CONTENDERS / _PEERS[contender], rig.sandbox.url, pages)
    return rig.crawl("Listed", settings={}, count=pages)


def _crawl(options: Options, contender: str, proxies: int, spoil: Callable[[Sandbox], object]) -> Crawl:
    """A crawl that is not over in time is stopped, and has lost the pages that it had not got."""
    pages, patience = (40, 45) if options.quick else (600, 300)
    with open_rig(Shop(pages), options.store, proxies, keep_visits=True) as rig:
        spoil(rig.sandbox)
        began, child = time.monotonic(), _start(rig, options, contender, pages)
        child.run_until(lambda: not child.running() or time.monotonic() > began + patience, every=0.1)
        seconds, visits = time.monotonic() - began, rig.sandbox.record.visits_to("/product/")
        if child.status and not visits:
            raise child.failure(f"ended with status {child.status}")
    good = [visit for visit in visits if visit.verdict == "ok"]
    if not good:
        return Crawl(seconds, seconds, 0, pages)
    served = len({visit.path for visit in good})
    last = began + seconds if seconds > patience else good[-1].ended
    return Crawl(good[0].ended - began, seconds, served / (last - visits[0].arrived), pages - served)


def _side_by_side(crawls: Sequence[Callable[[], Crawl]]) -> Iterator[Crawl]:
    with ThreadPoolExecutor(len(crawls)) as threads:
        started = []
        for crawl in crawls:
            started.append(threads.submit(crawl))
            time.sleep(_STAGGER)
    return (future.result() for future in started)


def _refuse(share: float, seed: int, sandbox: Sandbox) -> None:
    sandbox.shop.faults.append(Fault(answers.DENIED, share=share, paths="/product/.*", seed=seed))


def refusals(options: Options, run: int) -> Iterator[Figure]:
    """Good pages a second when 5% or 20% of requests get a 403, whatever the exit: 600 pages, 50 exits.

    The ideal is (1 - share) times a contender's own clean rate. A crawl is stopped after 300 s.
    """
    names = _contenders(options)
    crawls = _side_by_side(
        [partial(_crawl, options, name, 50, partial(_refuse, share, run)) for name in names for share in (0, *_SHARES)]
    )
    for name in names:
        clean, ours = next(crawls), name == "crawler"
        yield Figure(f"{name}, clean", clean.rate, "/s")
        for share, crawl in zip(_SHARES, crawls, strict=False):
            ideal = crawl.rate / ((1 - share) * clean.rate) * 100
            yield Figure(f"  {share:.0%} refused", crawl.rate, "/s")
            yield Figure("    of the ideal", ideal, "%", ("at least", 90) if ours else None)
            yield Figure("    pages lost", crawl.lost, "", ("at most", 0) if ours else None, every_run=True)


def _break(seed: int, sandbox: Sandbox) -> None:
    farm = random.Random(seed).sample(sandbox.farm, 60)
    for proxy in farm[:15]:
        proxy.kill()
    for proxy in farm[15:30]:
        proxy.hang()
    flaky = [proxy.ip for proxy in farm[30:]]
    sandbox.shop.faults.append(Fault([answers.SILENCE, answers.CUT], share=0.5, ips=flaky, seed=seed))


def broken_pool(options: Options, run: int) -> Iterator[Figure]:
    """600 pages on 100 proxies, of which 30 are dead and 30 hang or cut half of their answers, and on 40 good ones.

    Half of the dead refuse connections, and half accept them and say nothing. A crawl is stopped after 300 s.
    """
    names, pools = _contenders(options), ((40, lambda sandbox: None), (100, partial(_break, run)))
    crawls = _side_by_side([partial(_crawl, options, name, *pool) for name in names for pool in pools])
    for name in names:
        alone, broken, ours = next(crawls), next(crawls), name == "crawler"
        yield Figure(f"{name}, on the good 40", alone.seconds, "s")
        yield Figure("  on all 100", broken.seconds, "s")
        yield Figure("    times as long", broken.seconds / alone.seconds, "", ("at most", 1.4) if ours else None)
        yield Figure("    first page after", broken.first_page, "s", ("at most", 10) if ours else None)
        yield Figure("    pages lost", broken.lost, "", ("at most", 0) if ours else None, every_run=True)
