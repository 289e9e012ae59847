import re
import shutil

import pytest
from msgspec import json
from msgspec.structs import astuple

from crawler.broker.notes import Binding, Cooldown, Member
from crawler.broker.samples import encode_sample
from crawler.cli.tables import table
from crawler.monitor.connection import Connection
from crawler.monitor.details import history
from crawler.monitor.metrics import render
from crawler.monitor.proxies import proxy_rows, select
from crawler.monitor.text import describe
from crawler.monitor.watcher import RECENT_JOBS, Watcher
from crawler.reports.records import Reading
from crawler.settings import load_settings
from crawler.store import open_store
from crawler.store.pool import PoolBatch, Want
from crawler.store.sqlite import SqliteStore
from tests.support.figures import HOUR, StagedJob, list_proxies, put_notes, quarantine, report


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    monkeypatch.setattr("crawler.monitor.watcher._REUSE_FACTOR", 0)


async def test_exits_are_counted_by_state_tier_country_and_site(store):
    lines = [f"10.0.0.{n}:80:user:secret-{n} country=de" for n in range(6)]
    lines += ["10.0.1.1:80 tier=mobile exit_ip=192.0.2.1", "10.0.1.2:80 tier=mobile exit_ip=192.0.2.1"]
    lines += ["gw.example:80:user-{session}:secret-gw tier=residential slots=3 sites=b.example"]
    leased, bound, banned, dead, back, _, twin, _, gateway = (p.id for p in await list_proxies(store, lines))
    pool = store.pool("default")
    await pool.beat("m1", await pool.beat("", 0) + HOUR)
    samples = b"".join(encode_sample(*each) for each in [(100, True), (900, False), (200, True), (120, True)])
    await pool.exchange(PoolBatch("m1", 1, wants=[Want("a.example", 1, [leased], 0, 0)], samples=[(leased, samples)]))
    await quarantine(store, [banned, "192.0.2.1", "removed"], "a.example")
    await quarantine(store, [back], "a.example", period=-1000)
    await put_notes(store, "bindings", lambda now: {bound: Binding("s", ("b.example",), now + HOUR)})
    refused = [dead, twin, f"{gateway}.0"]
    await put_notes(store, "dead", lambda now: dict.fromkeys(refused, Cooldown("proxy", "refused", now, now + HOUR)))

    [view] = (await Watcher(store).snapshot()).pools
    # Total, free, leased, session, cooling, quarantined, dead.
    assert (view.proxies, astuple(view.exits)) == (9, (10, 4, 1, 1, 0, 2, 2))
    assert [(group.tier, group.country, astuple(group.exits)) for group in view.groups] == [
        ("datacenter", "de", (6, 2, 1, 1, 0, 1, 1)),
        ("mobile", "", (1, 0, 0, 0, 0, 1, 0)),
        ("residential", "", (3, 2, 0, 0, 0, 0, 1)),
    ]
    assert [(site.site, astuple(site.exits)) for site in view.sites] == [
        ("a.example", (7, 3, 1, 0, 0, 2, 1)),
        ("b.example", (10, 6, 1, 1, 0, 0, 2)),
    ]
    assert (view.success, view.load, view.quarantine_reasons) == (0.75, 0.1, {"403": 2})

    rows = await proxy_rows(store, "default")
    assert [row["state"] for row in rows] == [
        *("leased", "session", "quarantined", "dead", "free", "free", "dead", "quarantined", "free")
    ]
    assert [index for index, row in enumerate(rows) if row["quarantined"] == ["a.example"]] == [2, 6, 7]
    assert (rows[0]["requests"], rows[0]["success"], rows[0]["latency_ms"]) == (4, 0.75, 200)
    assert (rows[6]["exit_ip"], rows[8]["slots"], rows[8]["source"]) == ("192.0.2.1", 3, "list.txt")
    assert b"secret" not in json.encode(rows)


async def test_a_watcher_follows_changes_to_the_lists_and_the_bans(store):
    watcher = Watcher(store)
    [first] = await list_proxies(store, ["10.0.0.1:80"])
    await quarantine(store, [first.id], "a.example")
    assert astuple((await watcher.snapshot()).pools[0].exits) == (1, 0, 0, 0, 0, 1, 0)
    await list_proxies(store, ["10.0.0.2:80"], "more.txt")
    await put_notes(store, "bans", lambda now: {f"{first.id} a.example": None})
    assert astuple((await watcher.snapshot()).pools[0].exits) == (2, 2, 0, 0, 0, 0, 0)


async def test_a_job_shows_its_counts_its_costs_and_no_secret(store):
    staged = await StagedJob.create(store, url="https://user:hunter2@shop.example/", password="hunter2", page=3)
    await staged.end(7)
    await staged.end(2, ("https://shop.example/x", "500"))
    await staged.queue(5)
    await staged.send(asks=[("lane", 3)])
    await staged.count({"attempt:ok:mobile:de": 6, "attempt:banned:mobile:de": 2, "attempt:redirect:direct:": 2})
    await staged.count({"ban:captcha": 2, "bytes:mobile": 500_000_000, "recovered": 2, "recovery_ms": 9000})
    await staged.note("nodes", {"web-0": report(at=staged.now, active=2, price={"mobile": 8})})

    [job] = (await Watcher(store).snapshot()).jobs
    assert (job.queued, job.in_flight, job.done, job.failed, job.items) == (3, 2, 7, 2, 7)
    assert (job.attempts, job.success, job.bans, job.cost) == (10, 0.8, {"captcha": 2}, {"mobile": 4})
    assert [(group.tier, group.success) for group in job.traffic] == [("direct", 1), ("mobile", 0.75)]
    assert (job.mean_recovery_seconds, job.arguments["page"]) == (4.5, "3")
    assert b"hunter2" not in json.encode(job)


async def test_the_time_left_follows_the_recent_pace_and_not_the_average():
    now = HOUR
    store = await SqliteStore.open(None, lambda: now)
    staged = await StagedJob.create(store)
    await staged.end(100)
    await staged.queue(50)
    now += 600_000
    await staged.note(
        "pulse", {0: Reading(now - 300_000, 0, 0, 0, 0, 0, 1), 1: Reading(now - 20_000, 60, 0, 0, 0, 0, 1)}
    )
    [job] = (await Watcher(store).snapshot()).jobs
    assert (job.pages_per_second, job.seconds_left) == (2, 25)
    await store.close()


async def test_a_silent_node_is_in_fallback_while_the_pool_fences_it_and_lost_after():
    now = HOUR
    store = await SqliteStore.open(None, lambda: now)
    staged, watcher = await StagedJob.create(store), Watcher(store)
    await store.pool("default").beat("m2", now + 1000)
    await put_notes(store, "members", lambda _: {"m2": Member("b", "", "uid", "", "broker", None, 1000, 60_000)})
    await staged.note("nodes", {"a": report(), "b": report("m2"), "c": report("m3", state="left")})
    for state in ("fallback", "lost"):
        now += 50_000
        assert [node.state for node in (await watcher.snapshot()).jobs[0].nodes] == ["running", state, "left"]
    await store.close()


async def test_old_jobs_are_not_read_again_for_every_snapshot(memory, monkeypatch):
    await StagedJob.create(memory, "live")
    for number in range(100):
        await (await StagedJob.create(memory, f"old-{number}")).job.set_state("cancelled")
    watcher, reads = Watcher(memory), []
    await watcher.snapshot()
    read = type(memory.job("")).read
    monkeypatch.setattr(type(memory.job("")), "read", lambda job: reads.append(job.name) or read(job))
    jobs = (await watcher.snapshot()).jobs
    assert (len(jobs), jobs[0].name, len(reads)) == (101, "live", 1 + RECENT_JOBS)


async def test_the_embedded_store_is_not_created_and_is_found_whenever_it_is(tmp_path):
    settings = load_settings(overrides={"engine.state_dir": str(tmp_path / "state")}, environ={})
    connection = Connection(settings)
    watcher = Watcher(connection)
    assert (await watcher.snapshot()).store.up
    assert not (tmp_path / "state").exists()
    for name in ("first", "second"):
        store = await open_store(settings)
        await StagedJob.create(store, name)
        await store.close()
        assert [job.name for job in (await watcher.snapshot()).jobs] == [name]
        shutil.rmtree(tmp_path / "state")
    await connection.aclose()


def test_a_long_history_is_thinned_and_keeps_its_rates_and_its_end():
    points = history([Reading(2000 * n, 20 * n, 40 * n, 50 * n, 40 * n, 5 * n, 2) for n in range(1800)])
    assert 100 < len(points) <= 240
    assert points[-1].at == 2 * 1799
    assert {astuple(point)[1:] for point in points} == {(10, 20, 25, 0.8, 0.1, 2)}


async def test_a_dead_proxy_stays_dead_after_its_cooldown_and_next_back_counts_both_kinds(memory):
    due, resting, banned = (p.id for p in await list_proxies(memory, ["10.0.0.1:80", "10.0.0.2:80", "10.0.0.3:80"]))
    await put_notes(memory, "dead", lambda now: {due: Cooldown("proxy", "refused", 0, now - 1)})
    watcher = Watcher(memory)
    [pool] = (await watcher.snapshot()).pools
    assert (pool.exits.dead, pool.groups[0].next_back) == (1, 0)
    row = watcher.rows("default")[0]
    assert (row.state, row.reason, row.back_in) == ("dead", "refused", 0)

    await quarantine(memory, [banned], "a.example")
    await put_notes(memory, "dead", lambda now: {resting: Cooldown("proxy", "refused", 0, now + 600_000), due: None})
    [pool] = (await watcher.snapshot()).pools
    assert (pool.exits.dead, pool.exits.free) == (1, 1)
    assert [pool.groups[0].next_back, pool.sites[0].next_back] == pytest.approx([600, 600], abs=60)


@pytest.mark.parametrize(
    ("kind", "ago", "left", "state"),
    [
        ("outage", 0, 5000, "cooling"),
        ("outage", 60_000, 4000, "cooling"),
        ("limit", 0, 1000, "cooling"),
        ("ban", 0, 5000, "cooling"),
        ("outage", 0, 5001, "quarantined"),
        ("ban", HOUR, 1000, "quarantined"),
    ],
)
async def test_a_cooldown_of_a_few_seconds_is_nowhere_called_a_quarantine(kind, ago, left, state):
    now = 2 * HOUR
    store = await SqliteStore.open(None, lambda: now)
    [proxy] = await list_proxies(store, ["10.0.0.1:80"])
    await put_notes(store, "bans", lambda _: {f"{proxy.id} a.example": Cooldown(kind, "403", now - ago, now + left)})
    watcher, long = Watcher(store), state == "quarantined"
    snapshot = await watcher.snapshot()
    [pool], [row] = snapshot.pools, watcher.rows("default")
    await store.close()

    assert getattr(pool.exits, state) == getattr(pool.sites[0].exits, state) == 1
    assert (row.state, row.reason, row.back_in, pool.sites[0].next_back) == (state, "403", left / 1000, left / 1000)
    mentions = (row.quarantined, row.quarantines, pool.quarantine_reasons, select([row], "banned", "", False))
    assert set(map(bool, mentions)) == {long}
    assert select([row], "refused a.example", "", False) == [row]
    metrics = render(snapshot, {"default": [row]}).decode()
    assert re.findall(r'^crawler_(?:site_)?exits.*state="(\w+)".* 1\.0$', metrics, re.M) == [state, state]
    assert re.findall(r"^crawler_proxy_quarantines.* (\d)", metrics, re.M) == [str(int(long))]
    header, cells = (line.split() for line in describe(snapshot, None, table).splitlines()[-2:])
    assert dict(zip(header, cells, strict=False))[state] == "1"
