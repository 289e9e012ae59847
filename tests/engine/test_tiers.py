"""Tiers and countries, and moving up a tier."""

import time

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every
from tests.support.runs import wait_until

BOTH = "datacenter,residential"


def two_tiers(cli, sandbox, residential):
    lines = sandbox.proxies[:-residential] + [f"{proxy} tier=residential" for proxy in sandbox.proxies[-residential:]]
    cli.write("proxies.txt", "\n".join(lines))


def mixed_list(cli, sandbox):
    options = ["", "", "tier=residential country=ru", "tier=residential country=de", "tier=mobile"]
    return cli.write("proxies.txt", "\n".join(map(" ".join, zip(sandbox.proxies, options, strict=True))))


def test_a_request_gets_its_tier_and_country(simulated, tagged):
    with Sandbox(Shop(), proxies=5) as sandbox:
        mixed_list(simulated.cli, sandbox)
        summary = simulated.run(tagged, sandbox, tiers="residential", place="DE").json()
    assert set(sandbox.record.hits_by_ip) == {sandbox.exits[3]}
    assert list(summary["bytes"]) == ["residential"]


def test_a_refused_request_moves_up_a_tier(simulated, tagged):
    with Sandbox(Shop(), proxies=5) as sandbox:
        mixed_list(simulated.cli, sandbox)
        sandbox.shop.banned.update(sandbox.exits[:2])
        simulated.run(tagged, sandbox, tiers="datacenter,residential", settings={"robots.obey": False})
    hits = sandbox.record.hits_by_ip
    assert simulated.ids() == every(20)
    assert [hits[ip] for ip in (*sandbox.exits[:2], sandbox.exits[4])] == [3, 3, 0]


def test_a_tier_that_the_pool_lacks_is_named_before_any_request(simulated, tagged):
    declared = simulated.cli.write(
        "declared.py", tagged.read_text().replace("    url: str", "    tier = 'mobile'\n    url: str")
    )
    with Sandbox(Shop(), proxies=2) as sandbox:
        for run in (
            simulated.run(declared, sandbox, status=2),
            simulated.run(tagged, sandbox, tiers="mobile", status=2),
        ):
            assert "tier=mobile" in run.stderr
            assert "--direct" in run.stderr
        assert sandbox.record.requests == 0
        simulated.run(declared, sandbox, "--direct")
    assert sandbox.record.direct_hits == sandbox.record.requests == 21


def test_an_outage_neither_burns_the_first_tier_nor_moves_the_queue_to_the_next(simulated, tagged):
    with Sandbox(Shop(200), proxies=16) as sandbox:
        two_tiers(simulated.cli, sandbox, 4)
        run = simulated.start(tagged, sandbox, count=200, tiers=BOTH, settings={"proxies.interval": 0.3})
        wait_until(lambda: sandbox.record.requests > 20)
        sandbox.shop.outage = 403
        wait_until(lambda: "it is paused" in run.stderr)
        time.sleep(1)
        sandbox.shop.outage = None
        run.wait(status=0)
    assert simulated.ids() == every(200)
    assert not simulated.quarantined()
    assert sum(sandbox.record.hits_by_ip[ip] for ip in sandbox.exits[-4:]) < 60


def test_a_site_that_refuses_every_tier_sees_a_sample_of_the_first(simulated, tagged):
    with Sandbox(Shop(), proxies=62) as sandbox:
        two_tiers(simulated.cli, sandbox, 2)
        sandbox.shop.banned.update(sandbox.exits)
        simulated.run(tagged, sandbox, count=40, tiers=BOTH, settings={"robots.obey": False}, status=1)
    assert len(sandbox.record.hits_by_ip) <= 20 + 2 + 15, "the sample, the next tier, and a small pool's further tries"
    assert not simulated.quarantined()


@pytest.mark.parametrize("strikes", [1, 3])
@pytest.mark.parametrize("status", [403, 503])
def test_a_first_tier_that_is_refused_whole_is_no_outage(simulated, tagged, status, strikes):
    shop = Shop(handler=lambda visit: Reply("no", status) if visit.ip in sandbox.exits[:30] else None)
    with Sandbox(shop, proxies=32) as sandbox:
        two_tiers(simulated.cli, sandbox, 2)
        run = simulated.run(tagged, sandbox, count=100, tiers=BOTH, settings={"proxies.strikes": strikes})
    assert simulated.ids() == every(100)
    assert "paused" not in run.stderr
    assert len(simulated.quarantined()) == 30


def test_a_dead_first_tier_holds_up_neither_robots_txt_nor_the_pages(simulated, tagged):
    with Sandbox(Shop(), proxies=4) as sandbox:
        two_tiers(simulated.cli, sandbox, 2)
        for proxy in sandbox.farm[:2]:
            proxy.kill()
        simulated.run(tagged, sandbox, count=5, tiers=BOTH)
    assert simulated.ids() == every(5)


def test_a_429_slows_the_pace_though_it_moves_the_request_up(simulated, tagged):
    def limit_once(visit):
        return Reply("", 429) if visit.path == "/product/5" and sandbox.record.hits_by_path[visit.path] == 1 else None

    with Sandbox(Shop(handler=limit_once), proxies=2) as sandbox:
        two_tiers(simulated.cli, sandbox, 1)
        simulated.run(tagged, sandbox, count=20, tiers=BOTH, settings={"site.rate": 5})
    late = sandbox.record.visits[-13:]
    assert simulated.ids() == every(20)
    assert 12 / (late[-1].arrived - late[0].arrived) < 4.3


def test_a_request_moves_up_from_a_tier_whose_connections_are_dropped(simulated, tagged):
    def cut(visit):
        return Reply(b"x", headers={"Content-Length": "9"}, close=True) if visit.ip in sandbox.exits[:4] else None

    with Sandbox(Shop(handler=cut), proxies=6) as sandbox:
        two_tiers(simulated.cli, sandbox, 2)
        simulated.run(tagged, sandbox, count=40, tiers=BOTH)
    assert simulated.ids() == every(40)
