"""The promises, as the shop sees them."""

import time

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import every, sustained_rate, well_behaved
from tests.support.servers import Link
from tests.support.stalls import Stalls


def test_three_processes_share_sixty_proxies_within_the_shops_limit(cold, crawls):
    crawls.cli.together(3)
    stalls = Stalls()
    shop = Shop(1200, per_page=100, limit=(10, 9), latency=0.05, handler=stalls)
    with Sandbox(shop, proxies=60, tls=True) as sandbox:
        runs = [crawls.start("Catalogue", sandbox, settings={"proxies.interval": 1}) for _ in range(3)]
        summaries = [run.wait(status=0).json() for run in runs]
    assert crawls.ids() == every(1200)
    assert well_behaved(sandbox.record)
    assert stalls.min_gap(sandbox.record) > 0.5
    assert sandbox.record.hits_by_path["/robots.txt"] == 1
    assert {summary["job"] for summary in summaries} == {summaries[0]["job"]}


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_site_rate_holds_for_three_processes_together(crawls):
    crawls.cli.together(3)
    with Sandbox(Shop(100), proxies=30, tls=True) as sandbox:
        crawls.run("Products", sandbox, "--processes", 3, settings={"site.rate": 20})
    assert crawls.ids() == every(100)
    assert 10 < sustained_rate(sandbox.record) <= 20
    assert sandbox.record.peak_rate <= 25, "a burst"


@pytest.mark.parametrize(("crawls", "proxies"), [("sqlite", 500), ("redis", 1), ("sqlite", 0)], indirect=["crawls"])
def test_any_size_of_pool_or_none(crawls, proxies):
    crawls.cli.together(2)
    with Sandbox(Shop(200), proxies=proxies) as sandbox:
        crawls.run("Catalogue", sandbox, "--processes", 2)
    assert crawls.ids() == every(200)
    if proxies:
        assert well_behaved(sandbox.record)
    else:
        assert sandbox.record.direct_hits == sandbox.record.requests


@pytest.mark.parametrize("tls", [False, True])
def test_a_slow_connection_does_not_shorten_the_interval(local, tls):
    with Sandbox(Shop(), proxies=1, tls=tls) as sandbox, Link(sandbox.farm[0].port, first_delay=0.5) as link:
        local.cli.write("proxies.txt", sandbox.proxies[0].replace(str(sandbox.farm[0].port), str(link.port)))
        local.run("Products", sandbox, count=2, settings={"proxies.interval": 0.7})
    assert sandbox.record.min_gap > 0.45


def test_a_stall_on_the_way_to_the_site_does_not_shorten_the_interval(local):
    def stall(visit):
        if visit.path == "/product/13":
            time.sleep(1)  # The proxies share this thread, so other exits' requests are held up.

    with Sandbox(Shop(handler=stall), proxies=4) as sandbox:
        local.run("Products", sandbox, count=20, settings={"proxies.interval": 1, "site.rate": 4})
    assert sandbox.record.min_gap > 0.6
