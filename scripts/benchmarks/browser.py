"""What rendered pages cost, with the browser and Playwright's driver counted in."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from statistics import median

from benchmarks.children import BenchError, Child
from benchmarks.report import Figure
from benchmarks.rig import CONTENDERS, PAGE_SIZE, Options, Rig, open_rig
from crawler.base.browsers import NoBrowser, find_browser
from crawler.sandbox import Scripts, Shop
from crawler.settings import Settings
from crawler.transport.browser.chromium import LEAN

_PROXIES = 20
_WARM_UP = 20
_AT_ONCE = Settings().browser.pages


def cpu(options: Options, run: int) -> Iterator[Figure]:
    """CPU for a rendered page, beside scrapy-playwright on the same Chromium.

    Pages 20 to 80 of a script-built shop, over HTTPS through a proxy with a password, four at once. Both wait for the
    price and load no pictures. Every process of the crawl counts. The peer is given the flag that makes our Chromium
    cheaper, which it does not have by default.
    """
    pages = 10 if options.quick else 60
    ours = _cpu_per_page(pages, None)
    yield Figure("crawler", ours, "ms")
    if options.peers:
        theirs = _cpu_per_page(pages, options.peers)
        yield Figure("scrapy-playwright", theirs, "ms")
        yield Figure("crawler / scrapy-playwright", ours / theirs, target=("at most", 1))


def memory(options: Options, run: int) -> Iterator[Figure]:
    """Memory after 100 and after 1,000 rendered pages, browser included.

    What all the crawl's processes have written to (Pss_Dirty), as the median of the 50 pages before each mark.
    Chromium's program files are left out, since any other Chromium on the host would take a share of them.
    """
    early, late, step = (20, 40, 2) if options.quick else (100, 1000, 10)
    with _open(late + 2 * _AT_ONCE) as rig:
        child, sizes = rig.crawl("Rendered", count=rig.sandbox.shop.products), {}
        for pages in range(step, late + 1, step):
            _run_to(rig, child, pages)
            sizes[pages] = _megabytes(child)
        rig.finish(child, rig.sandbox.shop.products)
    first, last = (median(sizes[mark - back * step] for back in range(5)) for mark in (early, late))
    yield Figure(f"at {early:,} pages", first, "MB")
    yield Figure(f"at {late:,} pages", last, "MB")
    yield Figure("the most at any time", max(sizes.values()), "MB")
    yield Figure("late / early", last / first, target=("at most", 1.15))


def auto(options: Options, run: int) -> Iterator[Figure]:
    """What `render="auto"` renders in a shop where only the listings need a browser.

    60 script-built listings, which lead to 1,200 plain product pages.
    """
    listings, per_page = (10 if options.quick else 60), 20
    shop = Shop(listings * per_page, per_page=per_page, latency=0, handler=Scripts(["page"]))
    with open_rig(shop, options.store, _PROXIES, keep_visits=True) as rig:
        rig.finish(rig.crawl("Auto"), shop.products)
        record = rig.sandbox.record
    rendered = sum("Sec-Fetch-Mode" in visit.headers for visit in record.visits_to("/product/"))
    yield Figure("product pages that were rendered", 100 * rendered / shop.products, "%", ("at most", 1))
    yield Figure("listings that were fetched twice", 100 * (len(record.visits_to("/page/")) / listings - 1), "%")


def _open(products: int) -> AbstractContextManager[Rig]:
    try:
        find_browser(None)
    except NoBrowser as error:
        raise BenchError(str(error)) from None
    return open_rig(Shop(products, page_size=PAGE_SIZE, latency=0, handler=Scripts()), None, _PROXIES)


def _cpu_per_page(pages: int, peers: Path | None) -> float:
    count = _WARM_UP + pages + 2 * _AT_ONCE
    with _open(count) as rig:
        if peers:
            task = (rig.sandbox.url, count, _AT_ONCE, find_browser(None) or "", LEAN)
            child = rig.start("scrapy-playwright", peers, CONTENDERS / "with_playwright.py", *task)
        else:
            child = rig.crawl("Rendered", count=count)
        first, before = _run_to(rig, child, _WARM_UP), _cpu_seconds(child)
        last, after = _run_to(rig, child, _WARM_UP + pages), _cpu_seconds(child)
        rig.finish(child, count)
    return 1000 * (after - before) / (last - first)


def _run_to(rig: Rig, child: Child, pages: int) -> int:
    """Wait until so many pages have asked for their data, and say how many have."""

    def built() -> int:
        return sum(path.startswith("/api/") for path in rig.sandbox.record.hits_by_path)

    child.run_until(lambda: built() >= pages, every=0.05)
    return built()


def _family(child: Child) -> dict[int, list[str]]:
    """The fields of /proc/PID/stat from the state on, for the child and all its descendants."""
    stats, children = {}, defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            stats[pid := int(folder.name)] = (folder / "stat").read_text().rpartition(")")[2].split()
            children[int(stats[pid][1])].append(pid)
    family = [child.pid]
    for pid in family:
        family += children[pid]
    return {pid: stats[pid] for pid in family}


def _cpu_seconds(child: Child) -> float:
    """A process that has ended is counted in its parent's figures."""
    return sum(int(ticks) for stat in _family(child).values() for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def _megabytes(child: Child) -> float:
    sizes = []
    for pid in _family(child):
        with suppress(OSError):
            sizes += re.findall(r"^Pss_Dirty:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    if not sizes:
        raise BenchError("this kernel does not report Pss_Dirty; the measure needs Linux 6.0 or later")
    return sum(map(int, sizes)) * 1024 / 1e6
