"""Redis when things go wrong, and the keys that it is left with."""

import asyncio

import pytest

from crawler.base.errors import StoreFull, StoreUnavailable
from crawler.store.job import NOTE_GROUPS, End, JobReply, Receipt
from crawler.store.pool import Release
from tests.support.servers import Link, RedisServer
from tests.support.stores import (
    HOUR,
    LANE,
    UID,
    Tenant,
    Worker,
    commit,
    counts,
    entries,
    entry,
    lines,
    logged,
    names,
    open_redis,
    start_job,
)

ROOT = "crawler:{job:job}"


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


@pytest.fixture
async def store(server, closing):
    return closing(await open_redis(server.url))


async def eventually(check):
    for _ in range(3000):
        if await check():
            return
        await asyncio.sleep(0.01)
    pytest.fail("it never happened")


async def fill_every_key(store):
    """A job with every kind of key, and more lanes and sessions than one step of deletion takes."""
    first = await start_job(store)
    wide = [entry(f"{n} {turn}", f"lane{n}", session=f"s{n}") for n in range(700) for turn in range(2)]
    a, b, _, c = await first.claim(entries=entries("abd") + entries("c", session="idle") + wide)
    ends = [commit(a, End.FAILED), commit(b, End.AGAIN, delay=HOUR), commit(c, items=lines("1"))]
    await first.commit(*ends, counters=[("pages", 1)], notes=[(group, "key", b"1") for group in NOTE_GROUPS])
    await Worker(first.job, "visitor").send(leave=True)
    await first.job.take("out", "one", 100)
    await first.job.take("out", "two", 100, steal_after=0)
    return first.job


async def test_deletion_leaves_no_key(server, store):
    await (await fill_every_key(store)).delete()
    assert server.call("KEYS", "*") == ["crawler:format"]


async def test_a_deletion_cut_short_leaves_nothing_to_the_next_job(server, store):
    job = await fill_every_key(store)
    assert await job._delete_some(begin=True)
    assert (await job.read(), await job.retry()) == (None, 0)
    first = await start_job(store)
    assert server.call("KEYS", f"{ROOT}:*") == [f"{ROOT}:members"]
    assert names(await first.claim(entries=entries("a"))) == ["a"]


async def test_retirement_spares_only_the_log_and_counts_and_a_retry_undoes_it(server, store):
    def lasting():
        with server.client(decode_responses=True) as client:
            keys = client.keys(f"{ROOT}*")
            pipeline = client.pipeline()
            for key in keys:
                pipeline.pttl(key)
            return {key.removeprefix(ROOT) for key, ttl in zip(keys, pipeline.execute(), strict=True) if ttl < 0}

    job = await fill_every_key(store)
    await job.set_state("cancelled")
    everything = lasting()
    await job.retire(HOUR)
    assert lasting() == {"", ":log", ":cursors", ":parcels", ":lost", ":counters", ":notes:ending"}
    await job.retry()
    assert lasting() >= everything - {":failed"}


async def test_a_retry_in_the_middle_of_retirement_leaves_nothing_to_expire(server, store, monkeypatch):
    first = await start_job(store)
    (claim,) = await first.claim(entries=entries("a"), seeded=True)
    await first.commit(commit(claim, End.FAILED))
    read = first.job.read

    async def read_then_retry():
        state = await read()
        await store.job("job").retry()
        return state

    monkeypatch.setattr(first.job, "read", read_then_retry)
    await first.job.retire(HOUR)
    assert server.call("PTTL", f"{ROOT}:requests") == -1


async def test_a_standing_job_forgets_those_who_left_a_day_ago_but_not_one_who_came_back(server, store, clock):
    first = await start_job(store)
    silent, back = [await Worker(first.job, name).live(1000) for name in ("silent", "back")]
    await silent.send()
    await back.send()
    await Worker(first.job, "visitor").send(entries=entries("a"), leave=True)
    clock.now += 1000
    await first.send()
    await back.live()
    clock.now += 24 * HOUR
    await first.send()
    assert [sorted(server.call("HKEYS", f"{ROOT}:{key}")) for key in ("seqs", "replies")] == [["back", "first"]] * 2
    assert not (await back.send()).rolled_back


async def test_members_fall_silent_by_the_servers_own_clock(store):
    first = await start_job(store)
    before = await first.job.beat(UID, "first", 0)
    await Worker(first.job, "second").live(50)

    async def dismissed():
        await first.send()
        return list((await first.job.read()).members) == ["first"]

    await eventually(dismissed)
    assert (await first.job.read()).now >= before + 50


async def test_a_full_redis_applies_nothing_while_leases_beats_and_the_log_go_on(server, store, closing):
    first, tenant = await start_job(store), await Tenant(store.pool("pool"), "first").live()
    (claim,) = await first.claim(entries=entries("a"), items=lines("1"))
    await tenant.ask("a")
    server.call("CONFIG SET", "maxmemory", 1)
    server.call("SCRIPT FLUSH")
    batch = first.batch(commits=[commit(claim, entries=entries("b"), items=lines("2"))])
    with pytest.raises(StoreFull, match="is full"):
        await first.job.exchange(batch)
    job = closing(await open_redis(server.url)).job("job")
    assert await counts(job) == {"pending": 1, "claimed": 1, "items": 1}

    await first.live()
    await tenant.send(releases=[Release("a", 1, "shop", 0)])
    parcel = await job.take("out", "reader", 100)
    await job.acknowledge("out", "reader", parcel.batch, 0)
    assert (parcel.items, await logged(job), (await tenant.pool.read()).leases) == ([b"1"], [], {})

    server.call("CONFIG SET", "maxmemory", 0)
    assert (await job.exchange(batch)).receipts == [Receipt.ACCEPTED]
    assert await logged(job) == ["2"]


async def test_a_job_can_be_cancelled_and_deleted_to_make_room(server, store):
    job = await fill_every_key(store)
    server.call("CONFIG SET", "maxmemory", 1)
    assert await job.set_state("cancelled")
    await job.retire(HOUR)
    await job.delete()
    assert server.call("KEYS", "*") == ["crawler:format"]


async def test_an_evicting_policy_gets_a_warning(server, store):
    assert (await store.info()).warnings == []
    server.call("CONFIG SET", "maxmemory-policy", "allkeys-lru")
    (warning,) = (await store.info()).warnings
    assert "allkeys-lru" in warning and "noeviction" in warning


async def test_a_full_redis_gets_a_warning(server, store):
    server.call("CONFIG SET", "maxmemory", "1gb")
    assert (await store.info()).warnings == []
    server.call("CONFIG SET", "maxmemory", 1)
    (warning,) = (await store.info()).warnings
    assert "100% of its maxmemory" in warning


async def test_flushed_scripts_are_sent_again(shared_cluster, cluster_url, shared_redis, redis_url, closing):
    for url, servers in [(redis_url, [shared_redis]), (cluster_url, shared_cluster.servers)]:
        first = await start_job(closing(await open_redis(url)))
        await first.send(items=lines("1"))
        for server in servers:
            server.call("SCRIPT FLUSH")
        await first.send(items=lines("2"))
        assert await logged(first.job) == ["1", "2"]


async def test_a_batch_whose_reply_was_lost_is_applied_once(server, store, closing):
    first = await start_job(store)
    (claim,) = await first.claim(1, entries=entries("abc"))
    batch = first.batch(commits=[commit(claim, items=lines("1"))], asks=[(LANE, 1)])
    with Link(server.port) as link:
        job = closing(await open_redis(server.url_through(link))).job("job")
        link.swallow_replies()
        sending = asyncio.create_task(job.exchange(batch))
        await eventually(lambda: logged(first.job))
        link.mend()
        with pytest.raises(StoreUnavailable):
            await sending
        reply = await job.exchange(batch)
    assert (reply.receipts, names(reply.claims)) == ([Receipt.ACCEPTED], ["b"])
    assert await counts(first.job) == {"pending": 2, "claimed": 1, "done": 1, "items": 1}


async def test_a_frozen_server_times_out(server):
    server.freeze()
    with pytest.raises(StoreUnavailable, match=r"did not answer within 0\.1 s"):
        await open_redis(server.url, timeout=0.1)


@pytest.mark.parametrize("url", ["redis", "cluster"], indirect=True)
async def test_a_cancelled_call_ends_and_its_reply_reaches_no_other(url, closing):
    first = await start_job(closing(await open_redis(url)))
    for turns in range(12):
        for call in (first.job.wait(2**52, 600), first.job.read()):
            task = asyncio.create_task(call)
            for _ in range(turns + 1):
                await asyncio.sleep(0)
            cancelled = task.cancel()
            await asyncio.wait([task], timeout=30)
            assert task.cancelled() == cancelled
            assert await first.job.items(turns, 100) == (turns, [])


async def test_a_redis_that_comes_back_empty_says_that_the_job_is_gone(server, store):
    first = await start_job(store)
    await first.send(entries=entries("a"), seeded=True)
    await asyncio.to_thread(server.restart)
    assert await first.send() == JobReply.gone()


async def test_a_rollback_is_reported_and_returns_the_members_claims_and_leases(server, store):
    first, tenant = await start_job(store), await Tenant(store.pool("pool"), "first").live()
    (claim,) = await first.claim(entries=entries("a"))
    await tenant.ask("a")
    server.call("SAVE")
    await first.commit(commit(claim, entries=entries("b")), entries=entries("c"))
    await tenant.send(releases=[Release("a", 1, "shop", 0)])
    await asyncio.to_thread(server.restart)

    reply = await first.send(seeded=True, asks=[(LANE, 9)])
    assert (reply.rolled_back, reply.state, reply.seeded) == (True, "running", False)
    assert [(claim.payload, claim.crashes) for claim in reply.claims] == [(b"a", 0)]
    assert (await tenant.send()).rolled_back
    assert (await tenant.pool.read()).leases == {}
    assert not (await first.send()).rolled_back and not (await tenant.send()).rolled_back
