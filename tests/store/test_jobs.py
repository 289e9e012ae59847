"""The contract for a job's life: creation, seeding, its end, retry, expiry, deletion, notes and waking."""

import asyncio

import pytest

from crawler.store.job import End, ItemBatch, JobReply, JobState, Receipt
from tests.support.stores import HOUR, LANE, Worker, commit, counts, entries, lines, logged, names, start_job


@pytest.fixture
async def first(store):
    return await start_job(store)


@pytest.fixture
def job(first):
    return first.job


async def test_the_first_to_create_a_job_wins_and_may_repeat_itself(store, clock):
    job, now = store.job("shop {ё}"), clock.now
    assert (await store.jobs(), await job.read()) == ([], None)
    assert [await job.create(*one) for one in [("a", b"\xff"), ("b", b"2"), ("a", b"3")]] == [True, False, True]
    assert await job.read() == JobState(
        job.name, "a", b"\xff", "running", "", now, now, now, 0, False, 0, 0, 0, 0, 0, 0, 0, {}, {}, {}
    )
    assert await store.jobs() == [job.name]


async def test_jobs_share_nothing(store, first):
    other = await start_job(store, "another")
    await first.send(entries=entries("ab"), items=lines("1"))
    assert names(await other.claim(entries=entries("a"))) == ["a"]
    await other.job.delete()
    assert await counts(first.job) == {"pending": 2, "items": 1}


async def test_a_job_that_does_not_exist_answers_with_nothing_and_stays_absent(store):
    job = store.job("absent")
    assert await (await Worker(job, "first").live()).send(entries=entries("a")) == JobReply.gone()
    assert not await job.set_state("paused")
    assert not await job.swap_note("robots", "site", b"", b"rules")
    assert await job.take("out", "reader", 100) == ItemBatch(0, [], 0)
    assert (await job.items(3, 100), await job.retry(), await job.failures()) == ((3, []), 0, [])
    await job.acknowledge("out", "reader", 1, 0)
    await job.retire(0)
    await job.delete()
    assert (await job.read(), await job.notes("robots"), await store.jobs()) == (None, {}, [])


async def test_one_member_seeds_and_another_takes_over_when_it_falls_silent(job, first, clock):
    second = await Worker(job, "second").live(1000)
    assert [(await one.send(seed=True)).seeder for one in (second, first, second)] == [True, False, True]
    clock.now += 1000
    assert (await first.send(seed=True)).seeder
    reply = await first.send(entries=entries("a"), seed=True, seeded=True)
    assert (reply.seeder, reply.seeded) == (False, True)


async def test_a_job_ends_when_it_is_seeded_and_its_last_request_ends(job, first, clock):
    assert (await first.send()).state == "running"
    (claim,) = await first.claim(entries=entries("a"), seeded=True)
    assert (await first.send()).state == "running"
    assert (await first.send(commits=[commit(claim)])).state == "done"
    state = await job.read()
    assert (state.over, state.reason, state.finished) == (True, "", clock.now)


async def test_a_hold_keeps_an_empty_job_open(first, clock):
    await first.send(seeded=True, hold=1000)
    await first.send(hold=1)
    clock.now += 999
    assert (await first.send()).state == "running"
    clock.now += 1
    assert (await first.send()).state == "done"


async def test_the_page_limit_counts_every_members_claims(job, first):
    second = await Worker(job, "second").live()
    a, b = await first.claim(2, entries=entries("abcde"), max_pages=3)
    (c,) = await second.claim(max_pages=3)
    assert await first.claim(commits=[commit(a), commit(b, End.FAILED)], max_pages=3) == []
    assert (await second.send(commits=[commit(c)], max_pages=3)).state == "done"
    assert (await job.read()).reason == "job.max_pages"


async def test_the_item_limit_is_exact(job, first):
    a, b = await first.claim(entries=entries("ab"))
    await first.commit(commit(a, items=lines("1", "2")), commit(b, items=lines("3", "4")), max_items=3)
    assert (await logged(job), (await job.read()).reason) == (["1", "2", "3"], "job.max_items")


async def test_a_paused_job_takes_commits_and_hands_out_nothing(job, first):
    (claim,) = await first.claim(1, entries=entries("ab"))
    assert await job.set_state("paused", "by hand")
    reply = await first.send(commits=[commit(claim)], asks=[(LANE, 1)], seed=True)
    assert (reply.state, reply.receipts, reply.claims, reply.seeder) == ("paused", [Receipt.ACCEPTED], [], False)
    assert await job.set_state("running")
    assert names(await first.claim()) == ["b"]


async def test_a_cancelled_job_takes_nothing_and_stays_cancelled(job, first):
    (claim,) = await first.claim(entries=entries("a"))
    assert await job.set_state("cancelled", "by hand")
    assert await first.commit(commit(claim), entries=entries("b"), items=lines("1"), leave=True) == [Receipt.REFUSED]
    assert not await job.set_state("running")
    state = await job.read()
    assert (state.state, state.reason, state.members, await counts(job)) == ("cancelled", "by hand", {}, {"pending": 1})


async def test_retry_queues_the_failed_afresh_and_reopens_the_job(job, first):
    a, b, c = await first.claim(entries=entries("ab") + entries("c", session="s"), seeded=True)
    failed = [commit(c, End.FAILED, memo=b"403", session_state=b"spoilt"), commit(a, End.FAILED, memo=b"500")]
    await first.commit(*failed, commit(b))
    assert (await job.failures(), (await job.read()).state) == ([b"500", b"403"], "done")
    assert await job.retry() == 2
    state = await job.read()
    assert (state.state, state.finished, await counts(job)) == ("running", 0, {"pending": 2, "done": 1})
    assert [(c.payload, c.memo, c.session_state) for c in await first.claim()] == [(b"a", b"", b""), (b"c", b"", b"")]
    assert (await job.failures(), await job.retry()) == ([], 0)


async def test_retry_handles_more_failures_than_fit_one_step(job, first):
    many = [str(number) for number in range(1100)]
    claims = await first.claim(2000, entries=entries(many))
    await first.commit(*(commit(claim, End.FAILED) for claim in claims))
    assert await job.retry() == 1100
    assert names(await first.claim(2000)) == many


async def test_retirement_drops_requests_and_notes_and_keeps_items_and_counts(job, first):
    (claim,) = await first.claim(1, entries=entries("ab"), notes=[("robots", "site", b"rules"), ("ending", "a", b"1")])
    await first.commit(commit(claim, End.FAILED, items=lines("1"), memo=b"500"), counters=[("pages", 1)])
    await job.retire(0)
    await job.set_state("cancelled")
    await job.retire(HOUR)
    assert (await job.failures(), await counts(job)) == ([b"500"], {"pending": 1, "failed": 1, "items": 1})
    await job.retire(0)
    assert (await job.failures(), await job.notes("robots"), await job.tail(LANE, 9)) == ([], {}, [])
    assert await job.notes("ending") == {"a": b"1"}
    assert (await counts(job), (await job.read()).counters) == ({"failed": 1, "items": 1}, {"pages": 1})
    assert (await job.take("out", "reader", 100)).items == [b"1"]


async def test_a_deleted_jobs_successor_starts_clean_and_ignores_its_members(store, job, first):
    batch = first.batch(entries=entries("ab", session="s"), items=lines("1"), counters=[("pages", 1)])
    await job.exchange(batch)
    await job.delete()
    assert (await store.jobs(), await job.read(), await job.exchange(batch)) == ([], None, JobReply.gone())
    assert await job.create("new", b"")
    assert await first.send(entries=entries("z")) == JobReply.gone()
    namesake = await Worker(job, first.name, "new").live()
    assert names(await namesake.claim(entries=entries("a"))) == ["a"]
    assert (await logged(job), (await job.read()).counters) == ([], {})


async def test_counters_add_up_across_members(job, first):
    await first.send(counters=[("bytes", 2**40), ("pages", 1)])
    await Worker(job, "second").send(counters=[("bytes", 1), ("bytes", 1)])
    assert (await job.read()).counters == {"bytes": 2**40 + 2, "pages": 1}


async def test_notes_are_kept_by_group_and_swapped_only_from_the_value_expected(job, first):
    await first.send(notes=[("robots", "сайт", b"\xff"), ("nodes", "сайт", b"other")])
    assert (await job.note("robots", "сайт"), await job.note("robots", "absent")) == (b"\xff", b"")
    swaps = [(b"", b"1"), (b"", b"2"), (b"", b"1"), (b"1", b"3")]
    assert [await job.swap_note("robots", "shop", *swap) for swap in swaps] == [True, False, True, True]
    assert await job.notes("robots") == {"сайт": b"\xff", "shop": b"3"}


@pytest.mark.parametrize("news", ["a lane fills", "the state changes"])
async def test_a_waiter_sleeps_until_there_is_news(job, first, news):
    version = (await first.send(entries=entries("a"))).version
    waiter = asyncio.create_task(job.wait(version, 600))
    await first.send(entries=entries("b"), counters=[("pages", 1)])
    await asyncio.sleep(0.05)
    assert not waiter.done()
    await (first.send(entries=entries("c", lane="new")) if news == "a lane fills" else job.set_state("paused"))
    await asyncio.wait_for(waiter, 30)
    await asyncio.wait_for(job.wait(version, 600), 30)


async def test_waiting_on_a_job_that_is_gone_lasts_its_time_and_does_not_spin(store):
    loop = asyncio.get_running_loop()
    start = loop.time()
    await store.job("absent").wait(0, 0.05)
    assert loop.time() - start >= 0.04


async def test_a_member_that_leaves_after_its_job_has_expired_hears_of_no_rollback(job, first):
    await first.send(seeded=True)
    await job.retire(0)
    reply = await first.send(leave=True)
    assert (reply.state, reply.rolled_back) == ("done", False)


async def test_round_numbers_stay_whole(job, first, clock):
    clock.now = 4_000_000_100_000
    assert await job.set_state("paused")
    await first.send(counters=[("bytes", 10**8)])
    assert ((await job.read()).counters, await job.items(10**8 - 1, 100)) == ({"bytes": 10**8}, (10**8 - 1, []))
