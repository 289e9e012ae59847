"""Which job a run belongs to, and where its items go."""

import asyncio
import resource
import signal

import pytest

from crawler.broker.notes import Binding
from crawler.broker.replica import DAY, PoolReplica
from crawler.cli.reports import visit_store
from crawler.engine.running.launch import launch
from crawler.engine.running.plan import Plan, make_spider
from crawler.sandbox import Sandbox, Shop
from crawler.settings import load_settings
from tests.support.crawls import every, well_behaved
from tests.support.mishaps import PACED, mishap, pids, repeats
from tests.support.runs import wait_until
from tests.support.spiders import Products


def stopped_midway(crawls, sandbox, *words):
    run = crawls.start("Products", sandbox, *words, settings={"site.rate": 10})
    wait_until(lambda: sandbox.record.requests > 5)
    run.stop()
    return run.wait(status=143).json()["job"]


def hosts(cli, *names):
    for name in names:
        (cli.folder / name).mkdir()
        yield cli.folder / name


def test_a_process_that_leaves_or_joins_neither_clears_the_queue_nor_seeds_it_again(cluster):
    cluster.cli.together(2)
    with Sandbox(Shop(200), proxies=20) as sandbox:
        runs = [cluster.start(mishap("Signed"), sandbox, "--job", "a", count=200, settings=PACED) for _ in range(2)]
        wait_until(lambda: len(pids(sandbox.record)) == 2)
        runs[0].signal(signal.SIGTERM)
        runs[0].wait(status=143)
        runs[0] = cluster.start(mishap("Signed"), sandbox, "--job", "a", count=200, settings=PACED)
        assert [run.wait(status=0).json()["pages"] for run in runs] == [200, 200]
    assert cluster.ids() == every(200)
    assert not repeats(sandbox.record)
    assert well_behaved(sandbox.record)


def test_the_same_command_crawls_again_but_a_named_job_stays_finished(cluster):
    with Sandbox(Shop(20), proxies=0) as sandbox:
        first, second = (cluster.run("Catalogue", sandbox).json()["job"] for _ in range(2))
        assert first != second
        requests = sandbox.record.requests
        assert cluster.run("Catalogue", sandbox, "--job", second).json()["state"] == "done"
        assert sandbox.record.requests == requests
    assert cluster.ids() == sorted(every(20) * 2)


def test_a_job_that_has_been_idle_too_long_is_left_for_a_new_one_and_can_be_resumed(simulated):
    with Sandbox(Shop(100), proxies=0) as sandbox:
        old = stopped_midway(simulated, sandbox)
        fresh = simulated.run("Products", sandbox, settings={"job.max_idle": 0.05}, output="fresh.jsonl")
        assert fresh.json()["job"] != old
        assert f"--job {old}" in fresh.stderr
        simulated.run("Products", sandbox, "--job", old)
    assert simulated.ids() == simulated.ids("fresh.jsonl") == every(100)


def test_overwriting_empties_the_file_only_when_it_creates_the_job(simulated):
    simulated.cli.write("new.jsonl", '{"id": 0}\n')
    with Sandbox(Shop(100), proxies=0) as sandbox:
        job = stopped_midway(simulated, sandbox, "-O", "new.jsonl")
        kept = simulated.ids("new.jsonl")
        assert kept and 0 not in kept
        for words in ((), ("--job", job), ()):
            simulated.run("Products", sandbox, "-O", "new.jsonl", *words)
            assert simulated.ids("new.jsonl") == every(100)


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """Launches a run that dies before it does any work, and returns its job's state."""
    monkeypatch.chdir(tmp_path)

    async def launched(plan, settings=()):
        spider = make_spider(Products, {"url": "http://127.0.0.1:1/", "count": 0}, None, dict(settings))
        async with launch(spider, plan) as run:
            return run.state

    return launched


def test_overwriting_waits_for_a_start_that_works_and_is_never_repeated(cli):
    source = "from crawler import Spider\nclass S(Spider):\n    def start(self):\n        open('ids.txt').close()\n"
    cli.write("s.py", source)
    cli.write("new.jsonl", '{"id": 0}\n')
    words = ("run", "s.py", "--job", "a", "-O", "new.jsonl")
    assert cli(*words).status
    assert cli.items("new.jsonl") == [{"id": 0}]
    cli.write("ids.txt", "")
    cli(*words, status=0)
    assert cli.items("new.jsonl") == []
    cli.write("new.jsonl", '{"id": 1}\n')
    cli(*words, status=0)
    assert cli.items("new.jsonl") == [{"id": 1}]


@pytest.mark.parametrize("end", ["cancel", "delete", "idle"])
async def test_a_job_that_ends_with_nobody_running_it_frees_its_sessions_exits(launched, cli, end):
    state, replica = await launched(Plan()), PoolReplica()
    async with visit_store(load_settings()) as store:
        await replica.sync(pool := store.pool("default"))
        for key, job in ("ours", state.uid), ("theirs", "other"):
            replica.bindings.put(key, Binding(f"{job} basket", ("shop.example",), state.now + DAY))
        await replica.sync(pool)
        if end == "idle":
            await asyncio.sleep(0.01)
            await launched(Plan(), {"job.max_idle": 0.001})
        else:
            cli("jobs", end, status=0)
        await replica.sync(pool)
    assert [key for key, _ in replica.bindings.items()] == ["theirs"]


def test_hosts_with_one_output_get_disjoint_parts_and_an_output_of_its_own_gets_all(cluster, cli):
    cli.together(2)
    with Sandbox(Shop(200), proxies=20) as sandbox:
        runs = [
            cluster.start("Products", sandbox, "-o", f"{host.name}.jsonl", cwd=host, count=200, settings=PACED)
            for host in hosts(cli, "a", "b")
        ]
        for run in runs:
            run.wait(status=0)
    assert cluster.ids("a/out.jsonl", "b/out.jsonl") == every(200)
    assert cluster.ids("a/out.jsonl") and cluster.ids("b/out.jsonl")
    assert cluster.ids("a/a.jsonl") == cluster.ids("b/b.jsonl") == every(200)


def test_a_batch_that_a_dead_host_wrote_goes_elsewhere_and_is_taken_back_when_it_returns(cluster, cli):
    dead, other = hosts(cli, "dead", "other")
    (other / "died").touch()
    options = {"step": "unacknowledged", "settings": {"cluster.lease_ttl": 2}}
    with Sandbox(Shop(100, latency=0.1), proxies=10) as sandbox:
        cluster.run(mishap("DiesWriting"), sandbox, "--job", "a", cwd=dead, status=-signal.SIGKILL, **options)
        cluster.run(mishap("DiesWriting"), sandbox, "--job", "a", cwd=other, **options)
        assert cluster.ids("other/out.jsonl") == every(100)
        assert cluster.ids("dead/out.jsonl")
        cluster.run(mishap("DiesWriting"), sandbox, "--job", "a", cwd=dead, **options)
    assert cluster.ids("dead/out.jsonl", "other/out.jsonl") == every(100)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_a_full_disk_under_the_embedded_store_pauses_the_crawl_without_loss(local):
    with Sandbox(Shop(100), proxies=5) as sandbox:
        run = local.start("Products", sandbox, settings={"site.rate": 40})
        wait_until(lambda: sandbox.record.requests > 10)
        limits = resource.prlimit(run.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
        wait_until(lambda: "Waiting: Cannot write the embedded store" in run.stderr)
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, limits)
        run.wait(status=0)
    assert local.ids() == every(100)


def test_an_output_that_cannot_be_written_pauses_the_crawl_until_it_can(local, cli):
    output, away = cli.folder / "out.jsonl", cli.folder / "away"
    with Sandbox(Shop(200), proxies=0) as sandbox:
        run = local.start("Products", sandbox, count=200, settings={"site.rate": 40})
        wait_until(lambda: output.exists() and output.stat().st_size)
        run.signal(signal.SIGSTOP)
        output.rename(away)
        output.mkdir()
        run.signal(signal.SIGCONT)
        wait_until(lambda: "Waiting: " in run.stderr and "the crawl waits" in run.stderr)
        assert sandbox.record.requests < 200
        run.signal(signal.SIGSTOP)
        output.rmdir()
        away.rename(output)
        run.signal(signal.SIGCONT)
        run.wait(status=0)
    assert local.ids() == every(200)
