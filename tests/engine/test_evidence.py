"""What the policy makes of a site's behaviour over time. tests/noisy has the larger worlds."""

import random
import time

import pytest

from crawler.sandbox import Fault, Reply, Sandbox, Shop, answers
from tests.noisy.mixed import queue_notice
from tests.support.crawls import every
from tests.support.runs import wait_until

PACED = {"proxies.interval": 1, "site.rate": 10}


def titles(crawls):
    return sorted(item["title"] for item in crawls.items())


def real_titles(count):
    return sorted(f"Product {n}" for n in every(count))


def test_the_pace_falls_for_refusals_that_depend_on_it(simulated):
    served = {}

    def too_soon(visit):
        if visit.arrived - served.get(visit.ip, 0) < 1.25:
            return answers.DENIED
        served[visit.ip] = visit.arrived
        return None

    with Sandbox(Shop(300, handler=too_soon), proxies=10) as sandbox:
        simulated.run("Products", sandbox, count=300, settings={"proxies.interval": 1})
    assert simulated.ids() == every(300)
    assert sum(visit.status == 403 for visit in sandbox.record.visits[-100:]) <= 10
    assert not simulated.quarantined()


def test_a_site_that_bans_for_good_costs_no_more_exits_with_three_strikes_than_with_one(simulated):
    bans = {}
    for strikes in (1, 3):
        with Sandbox(Shop(300, limit=(4, 4.5)), proxies=30) as sandbox:
            settings = PACED | {"proxies.strikes": strikes, "redis.namespace": f"n{strikes}"}
            proxies = sandbox.write_proxies(simulated.cli.folder / f"{strikes}.txt")
            simulated.run("Products", sandbox, count=300, settings=settings, proxies=proxies, output=f"{strikes}.jsonl")
        bans[strikes] = sandbox.record.bans
    assert 0 < bans[3] <= bans[1] < 30


def test_a_site_that_refuses_most_requests_is_paused_and_loses_no_page(simulated):
    shop = Shop(faults=[Fault(answers.DENIED, share=0.85, after=30)])
    with Sandbox(shop, proxies=20) as sandbox:
        run = simulated.run("Products", sandbox, count=50, settings=PACED)
    assert "it is paused" in run.stderr
    assert simulated.ids() == every(50)


@pytest.mark.parametrize("seed", range(3))
def test_blocks_that_begin_in_mid_run_are_not_taken_for_pages(simulated, seed):
    with Sandbox(Shop(150), proxies=12) as sandbox:
        run = simulated.start("Products", sandbox, count=150, settings={"proxies.interval": 1})
        wait_until(lambda: sandbox.record.requests > 40)
        sandbox.shop.faults.append(Fault(answers.foreign_notice, ips=random.Random(seed).sample(sandbox.exits, 6)))
        run.wait(status=0)
    assert titles(simulated) == real_titles(150)
    assert len(simulated.quarantined()) == 6


@pytest.mark.parametrize("together", [2, 3])
def test_exits_whose_blocks_begin_together_do_not_vouch_for_each_other(simulated, together):
    notice, blocked = queue_notice(), set()

    def block_the_first_to_ask(visit):
        if visit.path == "/product/30" and len(blocked) < together:
            blocked.add(visit.ip)
        return notice(visit) if visit.ip in blocked else None

    with Sandbox(Shop(80, handler=block_the_first_to_ask), proxies=9) as sandbox:
        simulated.run("Products", sandbox, count=80, settings=PACED)
    assert titles(simulated) == real_titles(80)


@pytest.mark.parametrize("outage", [answers.RESET, answers.SERVER_ERROR])
def test_an_outage_does_not_settle_a_doubt(simulated, outage):
    blocked = []

    def one_block_and_then_an_outage(visit):
        if visit.path == "/product/20" and not blocked:
            blocked.append(visit.arrived)
            return answers.foreign_notice(visit)
        return outage if blocked and visit.arrived < blocked[0] + 10 else None

    with Sandbox(Shop(20, handler=one_block_and_then_an_outage), proxies=4) as sandbox:
        simulated.run("Products", sandbox, count=20, settings=PACED)
    assert titles(simulated) == real_titles(20)


@pytest.mark.parametrize("block", answers.UNKNOWN_BLOCKS)
def test_the_first_exits_to_be_asked_may_all_be_blocked(simulated, block):
    blocked = set()

    def first_three(visit):
        if visit.path != "/robots.txt" and len(blocked) < 3:
            blocked.add(visit.ip)
        return block(visit) if visit.ip in blocked else None

    with Sandbox(Shop(20, handler=first_three), proxies=9) as sandbox:
        simulated.run("Catalogue", sandbox, settings=PACED)
    assert simulated.ids() == every(20)


def test_a_decoy_that_looks_like_a_product_is_caught_when_it_is_repeated(simulated):
    def decoy(visit, body):
        return pages.setdefault("decoy", body) if visit.ip == sandbox.exits[0] else body

    pages = {}
    with Sandbox(Shop(rewrite=decoy), proxies=5) as sandbox:
        simulated.run("Products", sandbox, count=60, settings={"proxies.interval": 1})
    assert titles(simulated) == real_titles(60)
    assert len(simulated.quarantined()) == 1


@pytest.mark.parametrize("exits", [2, 3, 5])
def test_a_page_that_the_site_gives_for_many_urls_is_soon_accepted(simulated, exits):
    nothing = Reply("<h1>Nothing found</h1><p>Try other words.</p>")
    with Sandbox(Shop(faults=[Fault(nothing, paths="/product/[3-9].")]), proxies=exits) as sandbox:
        summary = simulated.run("Products", sandbox, count=99, settings={"proxies.interval": 0.2}).json()
    assert (simulated.ids(), summary["bans"]) == (every(99), {})
    assert sandbox.record.requests < 125


def test_a_first_page_that_is_full_is_doubted_only_if_it_yields_nothing(simulated):
    brochure = Reply("<h1>Our range</h1><ul>" + "<li>Coming soon</li>" * 60 + "</ul>")
    shop = Shop(20, faults=[Fault(brochure, paths="/", lasts=0.001)])
    with Sandbox(shop, proxies=6) as sandbox:
        simulated.run("Catalogue", sandbox, settings=PACED)
    assert simulated.ids() == every(20)


def test_second_opinions_can_be_turned_off_and_unban_forgets_their_blocks(simulated):
    def crawl(**settings):
        before = sandbox.record.requests
        summary = simulated.run("Products", sandbox, count=40, settings=PACED | settings, output=next(outputs)).json()
        return summary["bans"], sandbox.record.requests - before

    outputs = map("{}.jsonl".format, range(9))
    with Sandbox(Shop(), proxies=6) as sandbox:
        assert crawl(**{"bans.second_opinion": False}) == ({}, 41)
        sandbox.shop.faults += [Fault(answers.login_wall, ips=sandbox.exits[:2])]
        assert crawl()[0]["second-opinion"] >= 6
        simulated.command("proxies", "unban", "--all", status=0)
        sandbox.shop.faults[:] = [Fault(answers.login_wall, paths="/product/9")]
        assert crawl()[0] == {}


def test_a_job_does_not_wait_out_the_timeout_of_its_last_page(simulated):
    shop = Shop(faults=[Fault(answers.SILENCE, paths="/product/60", lasts=0.001)])
    with Sandbox(shop, proxies=3) as sandbox:
        began = time.monotonic()
        simulated.run("Products", sandbox, count=60, settings={"proxies.interval": 0.1})
        assert time.monotonic() - began < 10
    assert simulated.ids() == every(60)
    assert (sandbox.record.hits_by_path["/product/60"], sandbox.record.overlaps) == (2, 0)


def test_a_slow_page_is_cut_short_once_at_most(simulated):
    shop = Shop(latency=lambda visit: 12 if visit.path == "/product/20" else 0.01)
    with Sandbox(shop, proxies=40) as sandbox:
        simulated.run("Products", sandbox, count=100, settings={"proxies.interval": 4, "site.rate": 5})
    assert simulated.ids() == every(100)
    assert [visit.status for visit in sandbox.record.visits_to("/product/20")] == [None, 200]


def test_a_maintenance_notice_without_the_expected_element_is_waited_out(simulated):
    shop = Shop(per_page=100, faults=[Fault(Reply("<h1>Back soon</h1>"), after=30, lasts=15)])
    with Sandbox(shop, proxies=20) as sandbox:
        simulated.run("Catalogue", sandbox, settings=PACED)
    assert simulated.ids() == every(100)
    assert not simulated.quarantined()


@pytest.mark.parametrize("gateway", [False, True])
def test_a_redesign_to_one_small_page_ends_the_run_soon_at_any_pace(simulated, gateway):
    with Sandbox(Shop(400, per_page=400, faults=[Fault(Reply("<h1>New look</h1>"), paths="/product/.*")])) as sandbox:
        if gateway:
            simulated.cli.write("proxies.txt", f"{sandbox.rotating.url} rotating=true slots=50")
        run = simulated.run("Catalogue", sandbox, status=1)
    assert "layout may have changed" in run.stderr
    assert "Request failed" not in run.stderr
    assert sandbox.record.requests <= 150


def test_a_block_page_with_content_and_a_counter_does_not_outvote_a_sparse_shop(simulated):
    def block(visit):
        return Reply(f"<h1>Moment</h1><p>{len(sandbox.record.visits)}</p>" + "<a href=/help>Help</a>" * 40)

    with Sandbox(Shop(page_size=0), proxies=18) as sandbox:
        sandbox.shop.faults.append(Fault(block, ips=sandbox.exits[::3]))
        simulated.run("Products", sandbox, count=100, settings=PACED)
    assert titles(simulated) == real_titles(100)


def test_robots_txt_that_only_a_cdn_lacks_is_no_rules(simulated):
    missing = answers.vendor_error(404, answers.VENDOR_HEADERS[0])
    with Sandbox(Shop(faults=[Fault(missing, paths="/robots.txt")]), proxies=4) as sandbox:
        simulated.run("Products", sandbox, count=10)
    assert simulated.ids() == every(10)
