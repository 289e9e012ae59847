"""What a crawl holds in memory, and what it burns while it waits."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

from benchmarks.children import Child
from benchmarks.report import Figure
from benchmarks.rig import UNPACED, Options, Rig, open_rig
from benchmarks.stores import job_state, quarantine
from crawler.proxies import parse_proxy
from crawler.sandbox import Shop
from crawler.web import site_of


class Held(NamedTuple):
    rss: float
    redis: int


def _sizes(options: Options) -> tuple[int, int]:
    return (500, 5000) if options.quick else (20_000, 200_000)


@cache
def _held(pages: int, store: str, run: int) -> Held:
    """One crawl. The measures share it, and `run` tells their repeats apart."""
    with open_rig(Shop(pages, page_size=1000, latency=0), store) as rig:
        child = rig.crawl("Listed", settings=UNPACED | {"job.keep_items": 0}, count=pages)
        rig.finish(child, pages)
        return Held(child.peak_rss, rig.redis.memory() if rig.redis else 0)


def memory(options: Options, run: int) -> Iterator[Figure]:
    """Peak RSS of a crawl of 20,000 streamed start requests, and of one of 200,000. Pages are 1 KB; flat is 10%."""
    peaks = {pages: _held(pages, options.store, run).rss for pages in _sizes(options)}
    for pages, peak in peaks.items():
        yield Figure(f"{pages:,} pages", peak, "MB", ("under", 120))
    few, many = peaks.values()
    yield Figure("growth", many / few, "×", ("at most", 1.1))


def dedupe(options: Options, run: int) -> Iterator[Figure]:
    """Redis's used_memory per finished URL: its growth from a job of 20,000 pages to one of 200,000.

    job.keep_items is 0. By default the log also keeps up to 16 MB of delivered items, however large the job.
    """
    few, many = _sizes(options)
    growth = _held(many, "redis", run).redis - _held(few, "redis", run).redis
    yield Figure("a finished URL", growth / (many - few), "bytes", ("at most", 32))


def _start_waiting(rig: Rig, quarantined: bool) -> Child:
    if quarantined:
        quarantine(rig, map(parse_proxy, rig.sandbox.proxies), site_of(rig.sandbox.url))
        child = rig.crawl("Listed", settings={}, count=1000)
    else:
        child = rig.crawl("Listed", "--keep-alive", settings={})
    child.run_until(lambda: (state := job_state(rig)) and state.seeded, every=0.2)
    return child


def idle(options: Options, run: int) -> Iterator[Figure]:
    """CPU of a process that waits: on an empty --keep-alive job, and with 1,000 requests and 500 quarantined exits."""
    settle, seconds = (1, 3) if options.quick else (3, 15)
    with ExitStack() as stack:
        waiting = {}
        for store in ("redis", "embedded"):
            for why in ("empty job", "quarantined pool"):
                rig = stack.enter_context(open_rig(Shop(1000), store))
                waiting[f"{why}, {store}"] = rig, _start_waiting(rig, why == "quarantined pool")
        time.sleep(settle)
        start, before = time.monotonic(), {name: child.cpu() for name, (_, child) in waiting.items()}
        time.sleep(seconds)
        used = {name: (child.cpu() - before[name]) / (time.monotonic() - start) for name, (_, child) in waiting.items()}
        for name, (rig, child) in waiting.items():
            rig.stop(child)
            if rig.sandbox.record.hits_by_path.keys() - {"/robots.txt"}:
                raise child.failure(f"fetched pages, so it was not waiting ({name})")
            yield Figure(name, used[name] * 100, "%", ("under", 1))
