"""Processes that are killed or frozen, callbacks that take too long, and clocks that are wrong."""

import os
import signal
import time

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import every, well_behaved
from tests.support.mishaps import LIMIT, PACED, SHORT_LEASE, alive, mishap, pids, repeats, writing
from tests.support.processes import is_frozen
from tests.support.runs import wait_until
from tests.support.servers import Link


def test_killing_one_of_two_processes_loses_nothing_and_waits_for_no_lease(cluster):
    settings = PACED | {"cluster.lease_ttl": 600}
    cluster.cli.together(2)
    with Sandbox(Shop(200, limit=LIMIT, latency=0.1), proxies=30) as sandbox:
        victim = cluster.start(mishap("Signed"), sandbox, settings=settings, count=200)
        survivor = cluster.start(mishap("Signed"), sandbox, settings=settings, count=200)
        wait_until(lambda: len(pids(sandbox.record)) == 2 and sandbox.record.requests > 40)
        victim.kill()
        survivor.wait(status=0)
    assert cluster.ids() == every(200)
    assert well_behaved(sandbox.record)


def test_another_process_takes_over_from_a_seeder_that_is_killed(local, cli):
    seeder = cli.folder / "seeder"
    with Sandbox(Shop(600, latency=0), proxies=0) as sandbox:
        run = local.start(mishap("HalfSeeded"), sandbox, "--processes", 2, count=600)
        wait_until(lambda: seeder.exists() and len(sandbox.record.hits_by_path) >= 300)
        assert run.running
        os.kill(int(seeder.read_text()), signal.SIGKILL)
        run.wait(status=0)
    assert local.ids() == every(600)


@pytest.mark.parametrize("step", ["torn", "unacknowledged", "last"])
def test_the_only_process_is_killed_as_it_writes_and_the_same_command_gives_each_item_once(local, cli, step):
    with Sandbox(Shop(100, latency=0.1), proxies=10) as sandbox:
        local.run(mishap("DiesWriting"), sandbox, step=step, status=-signal.SIGKILL)
        left = (cli.folder / "out.jsonl").read_bytes()
        assert (bool(left), left.endswith(b"\n")) == (step != "last", step == "unacknowledged")
        summary = local.run(mishap("DiesWriting"), sandbox, step=step).json()
    assert local.ids() == every(100)
    assert summary["job"].endswith(".1")


def test_a_frozen_process_sends_nothing_on_its_lost_leases_and_its_late_commits_are_refused(cluster):
    settings = PACED | SHORT_LEASE | {"cluster.fallback_window": 0}
    with Sandbox(Shop(120, limit=LIMIT, latency=0.3), proxies=12) as sandbox:
        record = sandbox.record
        frozen = cluster.start(mishap("Signed"), sandbox, settings=settings, count=120)
        wait_until(lambda: record.requests)
        with writing(cluster.cli.folder / "out.jsonl"):  # Frozen with that lock, it would stall its host.
            held = set()
            while not held:
                frozen.signal(signal.SIGCONT)
                wait_until(lambda: record.requests > 12 and record.in_flight > 3)
                frozen.signal(signal.SIGSTOP)
                wait_until(lambda: is_frozen(frozen.pid))
                held = {visit.path for visit in record.visits if not visit.ended}
        other = cluster.start(mishap("Signed"), sandbox, settings=settings, count=120)
        wait_until(lambda: held <= repeats(record), what="the frozen process's pages to be fetched again")
        frozen.signal(signal.SIGCONT)
        for run in (frozen, other):
            run.wait(status=0)
    assert cluster.ids() == every(120)
    assert {item["pid"] for item in cluster.items() if f"/product/{item['id']}" in held} == {other.pid}
    assert well_behaved(record)


@pytest.mark.parametrize(
    ("crawls", "how"), [("redis", "await"), ("redis", "block"), ("sqlite", "block")], indirect=["crawls"]
)
def test_a_callback_that_outlasts_the_lease_keeps_its_page(crawls, how):
    crawls.cli.together(2)
    with Sandbox(Shop(20), proxies=5) as sandbox:
        options = {"how": how, "seconds": 4, "count": 20, "settings": {"cluster.lease_ttl": 2.5}}
        crawls.run(mishap("Troubled"), sandbox, "--processes", 2, **options)
    assert crawls.ids() == every(20)
    assert not repeats(sandbox.record)


def test_a_callback_that_silences_its_process_every_time_still_ends(local):
    with Sandbox(Shop(5), proxies=0) as sandbox:
        local.run(
            mishap("Troubled"), sandbox, how="keep the GIL", seconds=2, count=5, settings={"cluster.lease_ttl": 1}
        )
    assert local.ids() == every(5)


@pytest.mark.parametrize(("how", "reason"), [("await", "callback_timeout"), ("block", "set aside")])
def test_a_callback_that_hangs_fails_its_own_request_only(local, how, reason):
    settings = {"engine.callback_timeout": 1, "cluster.lease_ttl": 2}
    with Sandbox(Shop(12), proxies=0) as sandbox:
        run = local.run(mishap("Troubled"), sandbox, "--processes", 2, how=how, count=12, settings=settings, status=3)
    assert local.ids() == [id for id in every(12) if id != 3]
    assert reason in run.json()["failures"][0]


def test_a_callback_that_exits_fails_its_own_request_only(local, cli):
    source = "from crawler import Spider\nclass S(Spider):\n    url: str\n    def parse(self, _): raise SystemExit\n"
    spider = cli.write("s.py", source + "    def open(self): self.start_urls = [self.url]\n")
    with Sandbox(Shop(), proxies=0) as sandbox:
        assert "sys.exit()" in local.run(spider, sandbox, status=3).json()["failures"][0]


def test_a_request_that_keeps_killing_its_process_is_set_aside_and_its_neighbours_are_not(cluster):
    with Sandbox(Shop(40, latency=0.05), proxies=20) as sandbox:
        run = cluster.run(mishap("Troubled"), sandbox, "--processes", 2, how="die", count=40, status=3)
    assert cluster.ids() == [id for id in every(40) if id != 3]
    assert run.json()["failed"] == 1
    assert "set aside" in run.json()["failures"][0]


def test_a_dead_child_is_replaced_and_none_outlives_a_killed_parent(local):
    with Sandbox(Shop(300, latency=0.1), proxies=10) as sandbox:
        record = sandbox.record
        parent = local.start(mishap("Signed"), sandbox, "--processes", 2, count=300, settings=PACED)
        wait_until(lambda: len(pids(record)) == 2)
        os.kill(min(pids(record)), signal.SIGKILL)
        wait_until(lambda: len(pids(record)) == 3, what="a new child")
        parent.kill()
        wait_until(lambda: not any(map(alive, pids(record))), what="the children to end")
        assert record.requests < 300
        local.run(mishap("Signed"), sandbox, count=300)
    assert local.ids() == every(300)
    assert well_behaved(record)


def test_a_blocked_child_does_not_outlive_a_killed_parent(local, cli):
    with Sandbox(Shop(5), proxies=0) as sandbox:
        parent = local.start(mishap("Troubled"), sandbox, "--processes", 2, how="block", count=5)
        wait_until((cli.folder / "began").exists)
        parent.kill()
        wait_until(lambda: not any(map(alive, pids(sandbox.record))), what="the children to end")


def test_batches_whose_replies_are_lost_count_once(cluster, redis):
    with Sandbox(Shop(200, latency=0.1), proxies=10) as sandbox, Link(redis.port) as link:
        run = cluster.start("Catalogue", sandbox, "--redis", redis.url_through(link))
        for mark in range(20, 160, 20):
            wait_until(lambda mark=mark: sandbox.record.requests >= mark)
            swallowed = link.swallowed
            link.swallow_replies()
            wait_until(lambda swallowed=swallowed: link.swallowed > swallowed)
            time.sleep(0.1)
            link.mend()
        summary = run.wait(status=0).json()
    assert cluster.ids() == every(200)
    assert summary["requests"] == sandbox.record.requests
    assert not repeats(sandbox.record)
    assert well_behaved(sandbox.record)


def test_wrong_host_clocks_change_nothing(crawls, cli):
    """With Redis each host is wrong in its own way. The embedded store's processes share one clock."""
    cli.together(2)
    with Sandbox(Shop(120, limit=LIMIT, latency=0.1), proxies=20) as sandbox:
        runs, path = [], cli.env["PYTHONPATH"]
        for number, hours in enumerate([-30, 30] if crawls.redis else [-30, -30]):
            shift = f"""
                import time
                seconds, nanoseconds = time.time, time.time_ns
                time.time = lambda: seconds() + {hours * 3600}
                time.time_ns = lambda: nanoseconds() + {hours * 3600 * 10**9}
            """
            cli.env["PYTHONPATH"] = f"{cli.write(f'clock-{number}/sitecustomize.py', shift).parent}{os.pathsep}{path}"
            runs.append(crawls.start(mishap("Signed"), sandbox, "--job", "one", count=120, settings=PACED))
        for run in runs:
            run.wait(status=0)
    assert crawls.ids() == every(120)
    assert not repeats(sandbox.record)
    assert well_behaved(sandbox.record)
