"""What only the embedded store has: a file, a lock, and rows that do not expire unaided."""

import asyncio
import re
import sqlite3
import stat
import sys
from contextlib import closing as closed

import pytest

from crawler.base.errors import StoreError, StoreFull, StoreUnavailable
from crawler.settings import load_settings
from crawler.store import open_store
from crawler.store.base import FORMAT
from crawler.store.job import End, Receipt
from crawler.store.sqlite import SqliteStore
from tests.support.runs import ROOT
from tests.support.stores import HOUR, Worker, commit, counts, entries, entry, lines, logged, start_job

WORKER = """
import asyncio, pathlib, sys
from crawler.store.sqlite import SqliteStore
from tests.support.stores import *

async def main(path, name):
    store = await SqliteStore.open(pathlib.Path(path))
    me = await start_job(store, member=name)
    reply = await me.send(entries=entries(map(str, range(600))), seeded=True)
    while reply.state == "running":
        commits = [commit(claim, items=[(b"", claim.payload)]) for claim in reply.claims]
        reply = await me.send(commits=commits, asks=[(LANE, 3)])
        await asyncio.sleep(0.001)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "crawler.db"


@pytest.fixture
async def store(path, clock, closing):
    return closing(await SqliteStore.open(path, clock))


def rows(path):
    """The number of rows in each table that has any."""
    with closed(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        sizes = {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables.fetchall()}
    return {name: size for name, size in sizes.items() if size}


async def fill_every_table(store):
    first = await start_job(store)
    (claim,) = await first.claim(1, entries=entries(map(str, range(20)), session="s"))
    await first.commit(commit(claim, End.FAILED, items=lines("1")), counters=[("n", 1)], notes=[("robots", "k", b"1")])
    await first.job.take("out", "one", 100)
    await first.job.take("out", "two", 100, steal_after=0)
    await first.job.set_state("cancelled")
    return first.job


async def test_processes_that_start_together_do_each_request_once(path, closing):
    command = (sys.executable, "-c", WORKER, path)
    workers = [await asyncio.create_subprocess_exec(*command, str(n), cwd=ROOT) for n in range(3)]
    try:
        assert await asyncio.wait_for(asyncio.gather(*(worker.wait() for worker in workers)), 120) == [0, 0, 0]
    finally:
        for worker in workers:
            if worker.returncode is None:
                worker.kill()
    job = closing(await SqliteStore.open(path)).job("job")
    assert sorted(map(int, await logged(job))) == list(range(600))


async def test_with_no_url_the_store_is_a_private_file_in_the_state_folder(path, closing):
    store = closing(await open_store(load_settings(overrides={"engine.state_dir": str(path.parent)}, environ={})))
    await store.pool("pool").put_source("list", b"user:password@host:1")
    modes = {one.name: stat.S_IMODE(one.stat().st_mode) for one in [path.parent, *path.parent.iterdir()]}
    assert modes == {"state": 0o700, "crawler.db": 0o600, "crawler.db-wal": 0o600, "crawler.db-shm": 0o600}


async def test_a_newer_format_is_refused(store, path):
    with closed(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(StoreError, match="Upgrade crawler"):
        await SqliteStore.open(path)


@pytest.mark.parametrize("kept", [0, 4096], ids=["no database", "damaged pages"])
async def test_a_corrupt_file_is_named_and_left_as_it_is(path, kept):
    await (await SqliteStore.open(path)).close()
    damaged = path.read_bytes()[:kept].ljust(path.stat().st_size, b"x")
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match=r"crawler\.db.*Move the file away"):
        await SqliteStore.open(path)
    assert path.read_bytes() == damaged


async def test_a_folder_that_cannot_be_made_names_the_setting(path):
    path.parent.write_text("a file")
    with pytest.raises(StoreError, match=r"engine\.state_dir"):
        await SqliteStore.open(path)


async def test_a_held_lock_stops_neither_readers_nor_the_loop(store, path, closing, monkeypatch):
    first = await start_job(store)
    batch = first.batch(items=lines("1"))
    with closed(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable, match="Another process"):
            patch.setattr("crawler.store.sqlite.database._PATIENCE", 0.01)
            await first.job.exchange(batch)
        cancelled, *twins = (asyncio.create_task(first.job.exchange(batch)) for _ in range(3))
        await asyncio.sleep(0.01)
        cancelled.cancel()
        assert await logged(closing(await SqliteStore.open(path)).job("job")) == []
    await asyncio.gather(*twins)
    assert (cancelled.cancelled(), await logged(first.job)) == (True, ["1"])


async def test_a_full_disk_applies_nothing_and_the_batch_can_be_sent_again(store):
    first = await start_job(store)
    (claim,) = await first.claim(entries=entries("a"))
    batch = first.batch(commits=[commit(claim, entries=entries("b"), items=lines("x" * 100_000))])
    store._database._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreFull):
        await first.job.exchange(batch)
    assert await counts(first.job) == {"pending": 1, "claimed": 1}
    store._database._db.execute("PRAGMA max_page_count = 10000")
    assert (await first.job.exchange(batch)).receipts == [Receipt.ACCEPTED]
    assert await counts(first.job) == {"pending": 1, "done": 1, "items": 1}


@pytest.mark.parametrize("occasion", ["opening", "a new job"])
async def test_a_retired_job_expires_at_the_next_occasion(store, path, clock, closing, occasion):
    async def seen_after(time):
        clock.now += time
        if occasion == "opening":
            closing(await SqliteStore.open(path, clock))
        else:
            await store.job("new").create("uid", b"")
        return "seen" in rows(path)

    await (await fill_every_table(store)).retire(HOUR)
    assert [await seen_after(HOUR - 1), await seen_after(1)] == [True, False]
    assert rows(path).keys() == {"jobs", "log", "cursors", "parcels", "lost", "counters"}


async def test_a_retried_job_does_not_expire(store, clock):
    job = await fill_every_table(store)
    await job.retire(HOUR)
    await job.retry()
    clock.now += HOUR
    await store.job("new").create("uid", b"")
    assert await counts(job) == {"pending": 20, "items": 1}


@pytest.mark.parametrize("ending", ["retire", "delete"])
async def test_a_large_job_goes_in_slices_and_one_half_gone_cannot_be_retried(store, path, monkeypatch, ending):
    monkeypatch.setattr("crawler.store.sqlite.cleanup._SLICE", 7)
    monkeypatch.setattr("crawler.store.sqlite.cleanup._FEW", 0)
    job = await fill_every_table(store)
    task = asyncio.create_task(job.retire(0) if ending == "retire" else job.delete())
    await asyncio.sleep(0)
    task.cancel()
    assert rows(path)["requests"] == 13
    assert (await job.retry(), await store.jobs()) == (0, ["job"] if ending == "retire" else [])
    await job.delete()
    assert rows(path) == {}


async def test_the_work_of_a_round_trip_does_not_grow_with_the_queue(store):
    async def steps_of_a_round_trip(name):
        steps = []
        worker = await Worker(first.job, name).live()
        store._database._db.set_progress_handler(lambda: steps.append(1), 10)
        a, b, c, _ = await worker.claim(4, max_pages=10**6)
        more = [entry(name, session=name)]
        await worker.commit(commit(a, entries=more), commit(b, End.AGAIN, delay=HOUR), commit(c, End.FAILED))
        await worker.send(leave=True)
        await first.job.peek(await first.job.tail("lane", 3))
        await first.job.read()
        await first.job.retry()
        return len(steps)

    first = await start_job(store)
    await first.send(entries=entries("abcdefghij"))
    small = await steps_of_a_round_trip("second")
    await first.send(entries=entries(map(str, range(5000))))
    assert await steps_of_a_round_trip("third") < 2 * small


async def test_the_work_of_dropping_a_job_grows_only_in_step_with_its_size(store, monkeypatch):
    async def steps_to_delete(size):
        steps = []
        first = await start_job(store, f"job {size}")
        await first.send(entries=entries(map(str, range(size))))
        store._database._db.set_progress_handler(lambda: steps.append(1), 10)
        await first.job.delete()
        return len(steps)

    monkeypatch.setattr("crawler.store.sqlite.cleanup._SLICE", 20)
    monkeypatch.setattr("crawler.store.sqlite.cleanup._FEW", 0)
    monkeypatch.setattr("crawler.store.sqlite.cleanup._PAUSE", 0)
    assert await steps_to_delete(2000) < 12 * await steps_to_delete(200)


async def test_a_large_job_among_small_ones_goes_in_one_step_and_they_lose_nothing(store, path, monkeypatch):
    monkeypatch.setattr("crawler.store.sqlite.cleanup._SLICE", 20)
    older, large, newer = [await start_job(store, name) for name in ("older", "large", "newer")]
    await large.send(entries=entries(map(str, range(500))))
    claims = [await small.claim(1, entries=entries("abc")) for small in (older, newer)]
    task = asyncio.create_task(large.job.delete())
    await asyncio.sleep(0)
    assert (rows(path)["requests"], rows(path)["seen"]) == (6, 6)
    await task
    for small, (claim,) in zip((older, newer), claims, strict=True):
        assert await small.commit(commit(claim, entries=entries("ad"))) == [Receipt.ACCEPTED]
        assert [claim.payload for claim in await small.claim()] == [b"b", b"c", b"d"]


async def test_a_sqlite_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs SQLite 3\.24 or later"):
        await SqliteStore.open(None)


def test_no_statement_needs_a_newer_sqlite_than_rhel_9_has():
    newer = re.compile(r"\bRETURNING \w|\bMATERIALIZED\b|DROP COLUMN|\) STRICT\b|ON CONFLICT DO UPDATE|->>")
    sources = [path for path in (ROOT / "crawler").rglob("*") if path.suffix in (".py", ".sql")]
    assert [path.name for path in sources if "postgres" not in path.name and newer.search(path.read_text())] == []


async def test_a_sync_reaches_the_disk_on_macos_too(closing):
    database = closing(await SqliteStore.open(None))._database
    assert await database.read(lambda db, _: db.execute("PRAGMA fullfsync").fetchone()) == (1,)
