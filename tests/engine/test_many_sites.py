"""Crawls of many sites, some of which never answer."""

import math
from collections import Counter

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every
from tests.support.runs import wait_until

MUTE = Shop(handler=lambda visit: Reply(delay=math.inf))


def pages_of(sandbox, count):
    return ",".join(f"{url}product/{place * count + n}" for place, url in enumerate(sandbox.urls) for n in every(count))


@pytest.mark.parametrize(("proxies", "obey"), [(10, True), (0, True), (0, False)])
def test_silent_hosts_do_not_hold_up_the_others(simulated, proxies, obey):
    """There are more silent hosts than slots, and a request that is left to its timeout outlasts the test."""
    shops = [MUTE if place % 5 == 4 else Shop(1000) for place in range(70)]
    settings = {"engine.concurrency": 10, "engine.timeout": 600, "robots.obey": obey}
    with Sandbox(shops, proxies=proxies) as sandbox:
        record = sandbox.record
        simulated.start("Paths", sandbox, urls=pages_of(sandbox, 2), settings=settings)
        wait_until(lambda: sum(visit.status == 200 for visit in record.visits_to("/product/")) >= 56 * 2, 90)

        def waiting():
            return [visit for visit in record.visits if visit.ended is None]

        def only_retries_wait():
            given_up = {visit.site for visit in record.visits if visit.ended and not visit.status}
            return len(given_up) == 14 and len(waiting()) == 2

        wait_until(only_retries_wait, 60)
    assert record.overlaps == 0 or not proxies


def test_a_host_that_is_only_slow_loses_nothing_to_the_short_timeout(simulated):
    shops = [*[Shop(1000)] * 30, Shop(1000, latency=lambda visit: 6 if visit.path == "/robots.txt" else 0)]
    with Sandbox(shops, proxies=0) as sandbox:
        summary = simulated.run("Paths", sandbox, urls=pages_of(sandbox, 1), settings={"engine.retries": 0}).json()
    assert (summary["pages"], summary["failed"]) == (31, 0)
    assert Counter(visit.status for visit in sandbox.record.visits_to("/robots.txt")) == {200: 31, None: 1}
