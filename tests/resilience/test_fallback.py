"""Working on while Redis is out of reach."""

import signal
import time

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import every, well_behaved
from tests.support.mishaps import LIMIT, PACED, SHORT_LEASE, between, mishap, pids
from tests.support.runs import wait_until
from tests.support.servers import Link

ALONE = "going on with this node's share"
SETTINGS = PACED | SHORT_LEASE


def under_way(record, requests=30):
    wait_until(lambda: record.requests >= requests, what="the crawl to get going")


def working_alone(run, record, requests):
    wait_until(lambda: ALONE in run.stderr, what="the fallback")
    under_way(record, record.requests + requests)


def journals(cli):
    return list(cli.folder.glob(".crawler/fallback/*/*"))


@pytest.mark.parametrize(("spider", "proxies"), [("Catalogue", 40), ("Products", 0)])
def test_a_cluster_works_through_a_long_outage_and_keeps_its_promises(cluster, redis, cli, spider, proxies):
    settings = PACED | {"cluster.lease_ttl": 3, "site.rate": 20}
    arguments = {"count": 280} if spider == "Products" else {}
    cli.together(3)
    with Sandbox(Shop(280, limit=LIMIT if proxies else None), proxies=proxies) as sandbox:
        record = sandbox.record
        runs = [cluster.start(spider, sandbox, settings=settings, **arguments) for _ in range(3)]
        under_way(record, 50)
        redis.kill()
        down = time.monotonic()
        time.sleep(15)
        redis.start()
        for run in runs:
            run.wait(status=0)
    assert len(between(record, down + 7.5, down + 15)) > 30
    assert cluster.ids() == every(280)
    # Over five seconds, since on a busy machine the shop notes some arrivals late.
    assert max(len(between(record, visit.arrived, visit.arrived + 5)) for visit in record.visits) <= 5.25 * 20
    assert not proxies or well_behaved(record)
    assert not journals(cli)


@pytest.mark.parametrize("fault", ["both ways", "replies only"])
def test_a_process_that_is_cut_off_and_the_others_keep_out_of_each_others_way(cluster, redis, fault):
    cluster.cli.together(2)
    with Sandbox(Shop(270, limit=LIMIT, latency=0.3), proxies=16) as sandbox, Link(redis.port) as link:
        record, options = sandbox.record, {"count": 270, "settings": SETTINGS}
        cut = cluster.start(mishap("Signed"), sandbox, "--redis", redis.url_through(link), **options)
        other = cluster.start(mishap("Signed"), sandbox, **options)
        wait_until(lambda: len(pids(record)) == 2)
        under_way(record, record.requests + 30)
        link.cut(silent=True) if fault == "both ways" else link.swallow_replies()
        wait_until(lambda: ALONE in cut.stderr)
        since = time.monotonic()
        under_way(record, record.requests + 40)
        apart = between(record, since, time.monotonic())
        link.mend()
        for run in (cut, other):
            run.wait(status=0)
    mine, theirs = ({v.ip for v in apart if v.headers["X-Pid"] == str(run.pid)} for run in (cut, other))
    assert mine and theirs and not mine & theirs
    assert cluster.ids() == every(270)
    assert well_behaved(record)


def test_bans_hold_without_redis_and_new_ones_and_results_are_merged_after_a_restart(cluster, redis, cli):
    cli.env["CRAWLER_PROXIES_STRIKES"] = "1"
    with Sandbox(Shop(130), proxies=10) as sandbox:
        record, (early, late) = sandbox.record, sandbox.exits[:2]
        run = cluster.start("Products", sandbox, count=130, settings=SETTINGS)
        under_way(record, 15)
        sandbox.shop.banned.add(early)
        wait_until(cluster.quarantined)
        redis.kill()
        working_alone(run, record, 10)
        sandbox.shop.banned.add(late)
        wait_until(lambda: record.verdicts["banned"] == 2)
        under_way(record, record.requests + 20)
        run.kill()
        killed = time.monotonic()
        assert journals(cli)
        redis.start()
        cluster.run("Products", sandbox, count=130, settings=SETTINGS)
    assert cluster.ids() == every(130)
    assert record.verdicts["banned"] == len(cluster.quarantined()) == 2
    saved = {visit.path for visit in between(record, 0, killed)[:-12] if visit.status == 200}
    assert not saved & {visit.path for visit in between(record, killed, time.monotonic())}
    assert not journals(cli)


def test_a_ban_is_merged_even_if_the_others_have_finished_the_job(cluster, redis, cli):
    cli.env["CRAWLER_PROXIES_STRIKES"] = "1"
    with Sandbox(Shop(100), proxies=16) as sandbox, Link(redis.port) as link:
        record = sandbox.record
        cut = cluster.start("Products", sandbox, "--redis", redis.url_through(link), settings=SETTINGS)
        under_way(record)
        link.cut()
        working_alone(cut, record, 5)
        sandbox.shop.banned.add(sandbox.exits[0])
        wait_until(lambda: record.verdicts["banned"])
        under_way(record, record.requests + 10)
        cluster.run("Products", sandbox, settings={"job.max_pages": 1})
        link.mend()
        cut.wait(status=0)
    assert len(cluster.quarantined()) == 1
    assert not journals(cli)


def test_requests_that_were_found_just_before_an_outage_are_worked_on(cluster, redis):
    def fail_on_the_first_product(visit):
        if visit.path.startswith("/product/") and not down:
            down.append(redis.kill())

    down = []
    with Sandbox(Shop(40, per_page=40, handler=fail_on_the_first_product), proxies=8) as sandbox:
        run = cluster.start("Catalogue", sandbox, "--concurrency", 4, settings=SHORT_LEASE)
        wait_until(lambda: len(sandbox.record.visits_to("/product/")) >= 40, what="every product, without Redis")
        redis.start()
        run.wait(status=0)
    assert cluster.ids() == every(40)


def test_sessions_wait_for_redis_and_keep_their_exits(cluster, redis):
    with Sandbox(Shop(session_steps=6), proxies=8) as sandbox:
        run = cluster.start("Sessions", sandbox, count=4, settings=SETTINGS)
        under_way(sandbox.record, 8)
        redis.kill()
        wait_until(lambda: ALONE in run.stderr)
        requests = sandbox.record.requests
        time.sleep(1)
        assert sandbox.record.requests == requests
        redis.start()
        run.wait(status=0)
    assert sorted((item["session"], item["step"]) for item in cluster.items()) == [
        (f"s{session}", step) for session in range(4) for step in every(6)
    ]
    assert sandbox.record.ip_changes == sandbox.record.foreign_cookies == 0


@pytest.mark.parametrize(("window", "words"), [(3, "fallback_window is over"), (0, "Waiting: Redis at")])
def test_outside_the_window_a_process_waits_and_says_so(cluster, redis, window, words):
    with Sandbox(Shop(70), proxies=8) as sandbox:
        record, settings = sandbox.record, SETTINGS | {"cluster.fallback_window": window}
        run = cluster.start("Products", sandbox, count=70, settings=settings)
        under_way(record, 10)
        redis.kill()
        wait_until(lambda: words in run.stderr)
        requests = record.requests
        time.sleep(1.5 if window else 3)
        assert record.requests == requests < 70
        assert (ALONE in run.stderr) == bool(window)
        redis.start()
        run.wait(status=0)
    assert cluster.ids() == every(70)
    assert well_behaved(record)


@pytest.mark.parametrize("alone", [False, True])
def test_ctrl_c_does_not_wait_for_a_redis_that_hangs(cluster, redis, alone):
    settings = SETTINGS if alone else PACED | {"redis.timeout": 600}
    with Sandbox(Shop(100), proxies=8) as sandbox:
        run = cluster.start("Products", sandbox, settings=settings)
        under_way(sandbox.record, 20)
        redis.freeze()
        if alone:
            working_alone(run, sandbox.record, 10)
        run.signal(signal.SIGINT)
        run.wait(30, status=130)
        assert "Traceback" not in run.stderr
        redis.thaw()
        cluster.run("Products", sandbox)
    assert cluster.ids() == every(100)
