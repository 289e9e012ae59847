"""How exits and slots are shared out: among thousands of hosts, beside slow and silent ones, and between jobs."""

import math
import time
from collections.abc import Iterator, Mapping
from statistics import mean

from benchmarks.children import Child
from benchmarks.report import Figure
from benchmarks.rig import CONCURRENCY, JOB, Options, Rig, open_rig
from crawler.sandbox import Reply, Shop, Visit, log_normal

_PAGES = 5
_LATENCY = 0.05
_FAST, _SLOW = 0.2, 15


def _crawl(rig: Rig, urls: list[str], pages: int, *words: object, job: str = JOB, **settings: object) -> Child:
    """So many pages from each site. The pace is the default, unless `settings` name `interval` or `rate`."""
    (rig.folder / f"{job}.txt").write_text("\n".join(urls))
    keys = {"interval": "proxies.interval", "rate": "site.rate"}
    pace: Mapping[str, object] = {keys[name]: value for name, value in settings.items()}
    return rig.crawl("Hosts", *words, settings=pace, job=job, file="hosts.py", sites=f"{job}.txt", count=pages)


def _host_count(options: Options) -> int:
    return 100 if options.quick else 2000


def _cost_of_hosts(options: Options, hosts: int, exits: int, concurrency: int) -> float:
    """Milliseconds of CPU a request."""
    with open_rig([Shop(hosts * _PAGES, latency=0.01)] * hosts, options.store, exits, tls=False) as rig:
        child = _crawl(rig, rig.sandbox.urls, _PAGES, "--concurrency", concurrency)
        rig.finish(child, hosts * _PAGES)
        return child.cpu() / rig.sandbox.record.requests * 1000


def _seconds_to_stop(options: Options, hosts: int) -> float:
    with open_rig([Shop(hosts * _PAGES, latency=0.2)] * hosts, options.store, 100, tls=False) as rig:
        child = _crawl(rig, rig.sandbox.urls, _PAGES, "--concurrency", 200)
        child.run_until(lambda: rig.sandbox.record.requests >= hosts)
        asked = time.monotonic()
        child.stop()
        return time.monotonic() - asked


def hosts(options: Options, run: int) -> Iterator[Figure]:
    """CPU a request for 2,000 hosts of 5 pages, with more concurrency than exits and with less.

    Plain HTTP at the default pace, with 10 ms of latency. Start-up and robots.txt are counted.
    """
    count = _host_count(options)
    for exits, fewer, more in ((100, CONCURRENCY, 200), (20, 20, CONCURRENCY)):
        costs = [_cost_of_hosts(options, count, exits, concurrency) for concurrency in (fewer, more)]
        yield Figure(f"{exits} exits, concurrency {fewer}", costs[0], "ms")
        yield Figure(f"{exits} exits, concurrency {more}", costs[1], "ms")
        yield Figure(f"{exits} exits, ratio", costs[1] / costs[0], "×", ("at most", 1.2))
    few = _cost_of_hosts(options, count // 4, 20, CONCURRENCY)
    yield Figure("20 exits, all the hosts / a quarter of them", costs[1] / few, "×", ("at most", 1.2))
    yield Figure("from SIGTERM to the end, at 200 on 100 exits", _seconds_to_stop(options, count), "s", ("under", 2))


def _pages(rig: Rig) -> list[Visit]:
    return [visit for visit in rig.sandbox.record.visits_to("/product/") if visit.status == 200]


def _rate_of_good_hosts(options: Options, exits: int, with_silent: bool) -> float:
    """Pages a second, from the crawl's first request to the last page of the last good host."""
    count = _host_count(options)
    good, mute = Shop(count * _PAGES, latency=_LATENCY), Shop(handler=lambda visit: Reply(delay=math.inf))
    shops = [mute if place % 20 == 7 else good for place in range(count)]
    shops = shops if with_silent else [shop for shop in shops if shop is good]
    pages = shops.count(good) * _PAGES
    with open_rig(shops, options.store, exits, keep_visits=True, tls=False) as rig:
        child, record = _crawl(rig, rig.sandbox.urls, _PAGES), rig.sandbox.record
        child.run_until(lambda: record.statuses[200] >= pages + shops.count(good), every=0.1)
        return pages / (_pages(rig)[-1].arrived - record.visits[0].arrived)


def silent(options: Options, run: int) -> Iterator[Figure]:
    """The rate of 1,900 good hosts of 5 pages, alone and among 100 that accept a connection and never answer.

    Plain HTTP with 50 ms of latency, and the default pace and concurrency. It runs to the last good page.
    """
    for exits, route in ((100, "through 100 exits"), (0, "direct")):
        alone, beside = (_rate_of_good_hosts(options, exits, with_silent) for with_silent in (False, True))
        yield Figure(f"{route}, pages a second alone", alone)
        yield Figure(f"{route}, among silent hosts", beside / alone * 100, "%", ("at least", 80))


def _rate_beside_slow(options: Options, jobs: int, **pace: object) -> float:
    """The pages a second of five fast sites. With two jobs, the slow site's job has all the exits before they come."""
    slow = 1 if options.quick else _SLOW
    # Its robots.txt is quick, so nothing warns of the pages.
    shops = [Shop(10**6, latency=lambda visit: _FAST if visit.path == "/robots.txt" else slow)]
    shops += [Shop(10**6, latency=_FAST)] * 5
    with open_rig(shops, options.store, 20, keep_visits=True, tls=False) as rig:
        urls, record = rig.sandbox.urls, rig.sandbox.record
        if jobs == 2:
            _crawl(rig, urls[:1], 500, job="slow", **pace).run_until(lambda: record.in_flight == 20)
        child = _crawl(rig, urls[jobs - 1 :], 1000, **pace)
        child.run_until(lambda: len(_pages(rig)) > 20, every=0.1)
        start = time.monotonic()
        child.run_for(slow + 3)
        end, slow_site = time.monotonic(), urls[0].split("/")[2].partition(":")[0]
        return sum(start <= visit.arrived < end and visit.site != slow_site for visit in _pages(rig)) / (end - start)


def fair(options: Options, run: int) -> Iterator[Figure]:
    """Five sites that answer in 0.2 s share 20 exits with one that takes 15 s, in one job and in two.

    Their share is five sixths of the exits in one job, and half in two. Unpaced, it allows an answer every 0.2 s
    from each exit. At the default pace each site may use each of those exits once a second, up to site.rate.
    They are judged on 18 s from their first pages.
    """
    for jobs, exits in ((1, 20 * 5 / 6), (2, 10)):
        name = "one job" if jobs == 1 else "two jobs"
        unpaced = _rate_beside_slow(options, jobs, interval=0, rate=0) / (exits / _FAST)
        yield Figure(f"{name}, unpaced: of what their share allows", unpaced * 100, "%", ("at least", 70))
        paced = _rate_beside_slow(options, jobs) / (5 * min(10, exits))
        yield Figure(f"{name}, paced: of what their share allows", paced * 100, "%", ("at least", 70))


def long_tail(options: Options, run: int) -> Iterator[Figure]:
    """One site with log-normal latency (median 300 ms, 99th percentile 5 s): 40 exits, a 1 s interval, no site.rate.

    An exit is allowed a request each interval, or each answer if that is slower. It is judged from 5 s to 30 s.
    """
    exits, (warm_up, seconds) = 40, (1, 3) if options.quick else (5, 25)
    draw, latencies = log_normal(0.3, 5, seed=run), dict[Visit, float]()
    shop = Shop(10**6, latency=lambda visit: latencies.setdefault(visit, draw(visit)))
    with open_rig(shop, options.store, exits, keep_visits=True) as rig:
        child, record = _crawl(rig, rig.sandbox.urls, 5000, rate=0), rig.sandbox.record
        child.run_until(lambda: record.requests > 1)
        start = time.monotonic() + warm_up
        child.run_for(warm_up + seconds)
    turns = [max(1, latencies[visit]) for visit in record.visits if start <= visit.arrived < start + seconds]
    yield Figure("requests a second", len(turns) / seconds)
    yield Figure("of what is allowed", len(turns) / seconds / (exits / mean(turns)) * 100, "%", ("at least", 90))
    yield Figure("shortest gap on one exit", record.min_gap, "s", ("at least", 0.95))
    yield Figure("overlaps on one exit", record.overlaps, "", ("at most", 0), every_run=True)
