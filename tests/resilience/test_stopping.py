"""How runs end: by signal, by a limit, or together when the job is done."""

import signal
import time

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every, well_behaved
from tests.support.mishaps import alive, mishap, pids, repeats, writing
from tests.support.runs import wait_until

# With these, a test that had to wait for a lease or for the grace to run out would time out.
FOREVER = {"cluster.lease_ttl": 600, "engine.stop_grace": 600, "engine.timeout": 600}


def slow_products(seconds):
    return lambda visit: seconds if visit.path.startswith("/product/") else 0


def eight_in_flight(record):
    wait_until(lambda: len(record.visits_to("/product/")) >= 8, what="eight pages in flight")


@pytest.mark.parametrize(("number", "status", "processes"), [(signal.SIGTERM, 143, 1), (signal.SIGINT, 130, 2)])
def test_one_signal_lets_the_pages_in_flight_finish_and_writes_their_items(local, number, status, processes):
    with Sandbox(Shop(24, latency=slow_products(2)), proxies=8) as sandbox:
        run = local.start("Products", sandbox, "--processes", processes, count=24, settings=FOREVER)
        eight_in_flight(sandbox.record)
        run.signal(number, group=True)
        assert run.wait(status=status).json()["state"] == "stopped"
        assert 8 <= len(local.ids()) < 24
        assert "Traceback" not in run.stderr
        sandbox.shop.latency = 0.01
        local.run("Products", sandbox, count=24)
    assert local.ids() == every(24)
    assert not repeats(sandbox.record)


def test_a_stopping_run_waits_its_turn_at_an_output_that_another_is_writing(local):
    with Sandbox(Shop(24, latency=slow_products(1)), proxies=8) as sandbox:
        run = local.start("Products", sandbox, count=24, settings=FOREVER)
        eight_in_flight(sandbox.record)
        with writing(local.cli.folder / "out.jsonl"):
            run.signal(signal.SIGTERM)
            time.sleep(2.5)
        assert run.wait(status=143).json()["items"] == len(local.ids()) >= 8


def test_a_run_that_cannot_start_for_an_output_in_use_says_so(local):
    with Sandbox(Shop(), proxies=0) as sandbox:
        with writing(local.cli.folder / "out.jsonl"):
            run = local.start("Products", sandbox, count=3)
            wait_until(lambda: "let go of an output" in run.stderr)
        run.wait(status=0)
    assert local.ids() == every(3)


@pytest.mark.parametrize(
    ("crawls", "how"),
    [("redis", "grace over"), ("redis", "twice"), ("sqlite", "twice"), ("sqlite", "kill")],
    indirect=["crawls"],
)
def test_pages_that_are_cut_short_go_to_the_next_run_at_once(crawls, how):
    settings = FOREVER | ({"engine.stop_grace": 0.2} if how == "grace over" else {})
    with Sandbox(Shop(12, latency=slow_products(600)), proxies=8) as sandbox:
        run = crawls.start("Products", sandbox, count=12, settings=settings)
        eight_in_flight(sandbox.record)
        run.signal(signal.SIGKILL if how == "kill" else signal.SIGINT)
        if how == "twice":
            time.sleep(0.5)
            assert run.running
            run.signal(signal.SIGINT)
        run.wait(status=-signal.SIGKILL if how == "kill" else 130)
        if how != "kill":
            assert run.json()["pending"] == 12
        sandbox.shop.latency = 0.01
        crawls.run("Products", sandbox, count=12, settings=settings)
    assert crawls.ids() == every(12)
    assert well_behaved(sandbox.record)


@pytest.mark.parametrize("processes", [1, 2])
def test_a_second_ctrl_c_ends_a_run_whose_callback_blocks(local, cli, processes):
    with Sandbox(Shop(5), proxies=0) as sandbox:
        run = local.start(mishap("Troubled"), sandbox, "--processes", processes, how="block", count=5)
        wait_until((cli.folder / "began").exists)
        run.signal(signal.SIGINT, group=True)
        time.sleep(0.5)
        run.signal(signal.SIGINT, group=True)
        run.wait(30, status=130)
        wait_until(lambda: not any(map(alive, pids(sandbox.record))), what="the children to end")


def test_nobody_exits_before_a_slow_start_page_and_a_delayed_retry(cluster):
    def handler(visit):
        if visit.path == "/product/7" and sandbox.record.hits_by_path[visit.path] == 1:
            return Reply("Oops", 500)
        return None

    shop = Shop(20, handler=handler, latency=lambda visit: 3.5 if visit.path == "/" else 0.01)
    settings = {"cluster.lease_ttl": 3, "engine.backoff": 1.5}
    cluster.cli.together(3)
    with Sandbox(shop, proxies=10) as sandbox:
        runs = [cluster.start("Catalogue", sandbox, settings=settings) for _ in range(3)]
        wait_until(lambda: not all(run.running for run in runs), 60)
        assert sandbox.record.hits_by_path["/product/7"] == 2
        assert [run.wait(status=0).json()["pages"] for run in runs] == [21] * 3
    assert cluster.ids() == every(20)
    assert not repeats(sandbox.record)


@pytest.mark.parametrize(("limit", "figure"), [("job.max_pages", "pages"), ("job.max_items", "items")])
def test_a_limit_counts_for_all_processes_together(cluster, limit, figure):
    cluster.cli.together(2)
    with Sandbox(Shop(500, latency=0.2), proxies=10) as sandbox:
        summary = cluster.run("Products", sandbox, "--processes", 2, count=500, settings={limit: 37}).json()
    assert (summary["state"], summary["reason"], summary[figure]) == ("done", limit, 37)
    assert len(set(cluster.ids())) == len(cluster.ids()) == 37
    assert len(sandbox.record.visits_to("/product/")) <= (37 if figure == "pages" else 100)


def test_depth_travels_with_a_request(simulated):
    with Sandbox(Shop(100, per_page=10), proxies=5) as sandbox:
        summary = simulated.run("Catalogue", sandbox, "--processes", 2, settings={"job.max_depth": 3}).json()
    assert simulated.ids() == every(30)
    assert summary["skipped"] == {"depth": 11}


def test_the_time_limit_ends_the_job_for_every_process(cluster):
    with Sandbox(Shop(1000), proxies=5) as sandbox:
        options = {"count": 1000, "settings": {"site.rate": 10, "job.max_time": 3}}
        runs = [cluster.start("Products", sandbox, "--job", "timed", **options) for _ in range(2)]
        summaries = [run.wait(status=0).json() for run in runs]
    assert [summary["reason"] for summary in summaries] == ["job.max_time"] * 2
    assert len(cluster.ids()) == summaries[0]["items"] < 1000
