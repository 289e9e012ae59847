"""What a page costs on one and the same crawl: the product on each store, the bare loops, and the peers."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.children import Child
from benchmarks.real_shop import real_shop
from benchmarks.report import Figure
from benchmarks.rig import CONCURRENCY, CONTENDERS, PAGE_SIZE, PROXIES, Options, Rig, open_rig
from crawler.sandbox import Shop

ON_REDIS, EMBEDDED = "crawler on Redis", "crawler, embedded"
DECLARED = "crawler, declared fields"
BARE, WARM = "bare loop", "warm bare loop"
SCRAPY, CRAWLEE = "Scrapy's stack", "Crawlee"


class Work(NamedTuple):
    kind: str
    pages: int
    page_size: int | None
    """None for real pages."""
    proxies: int


class Usage(NamedTuple):
    cpu: float
    redis_cpu: float
    round_trips: float
    slowest_script: float
    tunnels: int
    rss: float


def _standard(options: Options) -> Work:
    return Work("html", 300 if options.quick else 6000, PAGE_SIZE, PROXIES)


def _real(options: Options) -> Work:
    return Work("html", 40 if options.quick else 2000, None, PROXIES)


def _shop(work: Work, options: Options) -> Shop:
    return (
        Shop(work.pages, page_size=work.page_size, latency=0)
        if work.page_size
        else real_shop(work.pages, options.pages)
    )


def _first_page(rig: Rig, work: Work) -> str:
    return rig.sandbox.url + ("product/1" if work.kind == "html" else "api/product/1")


def _start(who: str, work: Work, rig: Rig, peers: Path | None) -> Child:
    url = _first_page(rig, work)
    task = (work.kind, url, CONCURRENCY)
    if who in (BARE, WARM):
        return rig.start(who, sys.executable, CONTENDERS / "bare.py", *task, "warm" if who == WARM else "rotate")
    if who == SCRAPY:
        return rig.start(who, peers, CONTENDERS / "with_scrapy.py", *task, rig.settings.redis.url)
    if who == CRAWLEE:
        return rig.start(who, peers, CONTENDERS / "with_crawlee.py", *task)
    return rig.crawl("Declared" if who == DECLARED else work.kind.title(), "--concurrency", CONCURRENCY, url=url)


@cache
def _usage(who: str, work: Work, options: Options, run: int) -> Usage:
    """One crawl. The measures share it, and `run` tells their repeats apart."""
    with open_rig(_shop(work, options), "redis" if who in (ON_REDIS, DECLARED, SCRAPY) else None, work.proxies) as rig:
        child = _start(who, work, rig, options.peers)
        rig.finish(child, work.pages)
        redis = (rig.redis.cpu(), rig.redis.round_trips(), rig.redis.slowest_script()) if rig.redis else (0, 0, 0)
        return Usage(child.cpu(), *redis, rig.sandbox.tunnels, child.peak_rss)


def _net(who: str, work: Work, options: Options, run: int, figure: str = "cpu") -> float:
    """A figure per page, less what a crawl of one page takes."""
    # The small crawl goes first, and leaves the bytecode and the disk's cache warm.
    one, whole = (getattr(_usage(who, size, options, run), figure) for size in (work._replace(pages=1), work))
    return float(whole - one) / (work.pages - 1)


def _compare(
    products: list[str], work: Work, options: Options, run: int, targets: dict[str, tuple[str, float]], peers: bool
) -> Iterator[Figure]:
    rivals = [SCRAPY, CRAWLEE] if peers and options.peers else []
    whole = {}
    for who in (*products, BARE, WARM, *rivals):
        net = _net(who, work, options, run) * 1000
        whole[who] = _usage(who, work, options, run).cpu / work.pages * 1000
        yield Figure(who, whole[who], "ms")
        yield Figure(f"{who}, less start-up", net, "ms")
    for product in products:
        for floor in (BARE, WARM):
            yield Figure(f"{product} / {floor}", whole[product] / whole[floor], "×", targets.get(floor))
        for rival in rivals:
            yield Figure(f"{rival} / {product}", whole[rival] / whole[product], "×", targets.get(rival))


def real(options: Options, run: int) -> Iterator[Figure]:
    """CPU per page of a whole crawl of 2,000 real product pages, on each store. Otherwise as `cpu`.

    The pages are those of --pages, or generated ones, with the shop's three fields and five links put in at the top.
    """
    targets = {WARM: ("at most", 1.25), SCRAPY: ("at least", 10), CRAWLEE: ("at least", 3)}
    yield from _compare([ON_REDIS, EMBEDDED], _real(options), options, run, targets, peers=True)
    if find_spec("frostwork"):
        declared, warm = (_usage(who, _real(options), options, run).cpu for who in (DECLARED, WARM))
        yield Figure(f"{DECLARED}, on Redis / {WARM}", declared / warm, "×", ("under", 1))


def cpu(options: Options, run: int) -> Iterator[Figure]:
    """CPU per page on Redis: 6,000 HTTPS pages of 30 KB through 500 proxies, three fields and five links a page.

    It is the process's user and system time, Redis's apart. Ratios count start-up.
    """
    targets = {WARM: ("at most", 1.3), SCRAPY: ("at least", 5), CRAWLEE: ("at least", 3)}
    yield from _compare([ON_REDIS], _standard(options), options, run, targets, peers=True)


def embedded(options: Options, run: int) -> Iterator[Figure]:
    """CPU per page on the embedded store: the crawl of `cpu`. Here the store's work is the process's own."""
    yield from _compare([EMBEDDED], _standard(options), options, run, {WARM: ("at most", 1.3)}, peers=False)


def redis(options: Options, run: int) -> Iterator[Figure]:
    """Redis's part in the crawl of `cpu`, by its own counters and net of start-up."""
    work = _standard(options)
    yield Figure("round trips a page", _net(ON_REDIS, work, options, run, "round_trips"), "", ("under", 0.5))
    yield Figure("CPU a page", _net(ON_REDIS, work, options, run, "redis_cpu") * 1000, "ms", ("under", 0.25))
    yield Figure("slowest script", _usage(ON_REDIS, work, options, run).slowest_script, "ms", ("at most", 10))


def tunnels(options: Options, run: int) -> Iterator[Figure]:
    """Tunnels that the proxies opened in the crawl of `cpu`, at a concurrency of 50."""
    for who in (ON_REDIS, EMBEDDED, BARE, WARM, *([SCRAPY, CRAWLEE] if options.peers else [])):
        target = ("at most", 3 * CONCURRENCY) if who in (ON_REDIS, EMBEDDED) else None
        yield Figure(who, _usage(who, _standard(options), options, run).tunnels, "", target)


def json(options: Options, run: int) -> Iterator[Figure]:
    """As `cpu`, on 30 KB of JSON: 2,000 pages through 250 proxies, which is as many pages to a proxy."""
    work = Work("json", 300 if options.quick else 2000, PAGE_SIZE, 250)
    yield from _compare([ON_REDIS, EMBEDDED], work, options, run, {}, peers=True)


def profile(options: Options, path: Path) -> None:
    """Run the product's crawl of `cpu` under cProfile."""
    work = _standard(options)
    with open_rig(Shop(work.pages, page_size=work.page_size, latency=0), options.store) as rig:
        python = (sys.executable, "-m", "cProfile", "-o", path.resolve())
        rig.finish(rig.crawl("Html", python=python, url=_first_page(rig, work)), work.pages)
