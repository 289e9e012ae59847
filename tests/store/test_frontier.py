"""The contract for requests: order, dedupe, claims, commits, delays and sessions."""

import pytest

from crawler.store.job import BOUND, MAX_PRIORITY, Claim, End, Entry, Receipt
from tests.support.stores import (
    LANE,
    Worker,
    commit,
    counts,
    entries,
    entry,
    id_of,
    lines,
    logged,
    merge,
    names,
    start_job,
)

REFUSED, ACCEPTED, SESSION_IDLE = Receipt

# On Cluster these would run the same scripts as the tests of jobs and of access do.
pytestmark = pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)


@pytest.fixture
async def first(store):
    return await start_job(store)


@pytest.fixture
def job(first):
    return first.job


@pytest.fixture
async def second(job):
    return await Worker(job, "second").live(1000)


async def test_a_claim_carries_its_request_byte_for_byte(job, first):
    payload = bytes(range(256)) * 300
    await first.send(entries=[Entry(b"\0\xff" * 6, "сайт.рф {a}", 0, "", payload)])
    assert await counts(job) == {"pending": 1}
    assert await first.claim(lane="сайт.рф {a}") == [Claim(b"\0\xff" * 6, 2, "сайт.рф {a}", "", payload, b"", 0, b"")]
    assert await counts(job) == {"pending": 1, "claimed": 1}


async def test_higher_priority_goes_first_and_equals_keep_their_order(job, first):
    priorities = {"a": 0, "b": -MAX_PRIORITY, "c": MAX_PRIORITY, "d": 0, "e": MAX_PRIORITY, "f": -MAX_PRIORITY, "g": 1}
    added = [entry(name, priority=priority) for name, priority in priorities.items()]
    await first.send(entries=added)
    assert await job.peek([one.id for one in added]) == added
    assert names(await first.claim()) == list("cegadbf")


async def test_a_request_is_in_one_members_hands(job, first, second):
    await first.send(entries=entries("abc"))
    assert names(await first.claim(2)) == ["a", "b"]
    assert names(await second.claim(2)) == ["c"]
    assert await first.claim() == []
    assert await counts(job) == {"pending": 3, "claimed": 3}


async def test_lanes_are_announced_when_they_fill_and_reported_when_they_drain(first):
    reply = await first.send(entries=[entry("a", "x"), entry("b", "y"), entry("c", "y")])
    assert sorted(reply.lanes) == ["x", "y"]
    reply = await first.send(since=reply.version, asks=[("x", 1), ("y", 1), ("z", 1)])
    assert (names(reply.claims), reply.drained, reply.lanes) == (["a", "b"], ["x", "z"], [])
    reply = await first.send(since=reply.version, entries=[entry("d", "x"), entry("e", "y")])
    assert reply.lanes == ["x"]


async def test_thousands_of_lanes_arrive_in_pages(first):
    lanes = [f"site{number}" for number in range(2100)]
    replies = [await first.send(entries=[entry(lane, lane) for lane in lanes])]
    for _ in range(3):
        replies.append(await first.send(since=replies[-1].version))
    assert [len(reply.lanes) for reply in replies] == [1000, 1000, 100, 0]
    assert {lane for reply in replies for lane in reply.lanes} == set(lanes)


async def test_a_request_seen_before_is_dropped_even_after_it_has_ended(job, first):
    (claim,) = await first.claim(entries=entries("aa"))
    await first.commit(commit(claim, entries=entries("ab")))
    assert names(await first.claim(entries=entries("ab"))) == ["b"]
    assert await counts(job) == {"pending": 1, "claimed": 1, "done": 1}


async def test_dedupe_stays_exact_as_the_set_grows(job, first):
    keys = [(id_of(str(number)), b"%d" % number) for number in range(4200)]
    for start in range(0, len(keys), 700):
        await first.send(items=keys[start // 2 : start + 700])
    await first.send(items=keys)
    assert await logged(job) == [str(number) for number in range(4200)]


async def test_a_fingerprint_made_of_two_others_halves_is_new(job, first):
    ids = [b"aaaaaabbbbbb", b"ccccccdddddd", b"bbbbbbcccccc", b"bbbbbbcccccc"]
    await first.send(entries=[Entry(id, LANE, 0, "", b"") for id in ids])
    assert await counts(job) == {"pending": 3}


async def test_an_unfiltered_request_comes_again_once_done_but_is_never_held_twice(job, first):
    again = entries("abc", dedupe=False)
    a, b, _ = await first.claim(entries=again * 2)
    await first.commit(commit(a), commit(b, End.FAILED))
    assert names(await first.claim(entries=again)) == ["a"]
    assert await counts(job) == {"pending": 2, "claimed": 2, "done": 1, "failed": 1}


async def test_a_commit_ends_the_request_and_adds_its_requests_and_items(job, first):
    (claim,) = await first.claim(entries=entries("a"))
    items = [(id_of("key"), b"1"), (id_of("key"), b"2"), *lines("3", "3")]
    reply = await first.send(commits=[commit(claim, entries=entries("bc"), items=items)])
    assert (reply.receipts, reply.pending, reply.ended) == ([ACCEPTED], 2, 1)
    assert await counts(job) == {"pending": 2, "done": 1, "items": 3}
    assert await logged(job) == ["1", "3", "3"]


async def test_a_commit_needs_the_claims_member_and_token_and_holds_once(job, first, second):
    (claim,) = await first.claim(entries=entries("a"))
    whole = commit(claim, entries=entries("b"), items=lines("1"))
    assert await second.commit(whole) == [REFUSED]
    assert await first.commit(whole._replace(token=9), whole._replace(id=id_of("other"))) == [REFUSED] * 2
    assert await counts(job) == {"pending": 1, "claimed": 1}
    assert await first.commit(whole, whole) == [ACCEPTED, REFUSED]
    assert await counts(job) == {"pending": 1, "done": 1, "items": 1}


async def test_a_silent_members_claims_return_and_its_late_commit_is_refused(job, first, second, clock):
    (stale,) = await second.claim(1, entries=entries("ab"))
    clock.now += 999
    await first.send()
    assert await counts(job) == {"pending": 2, "claimed": 1}
    clock.now += 1
    (fresh,) = await first.claim(1)
    assert (fresh.payload, fresh.crashes) == (b"a", 1)
    reply = await second.send(commits=[commit(stale, items=lines("late"))], asks=[(LANE, 1)])
    assert (reply.receipts, reply.claims) == ([REFUSED], [])
    assert await first.commit(commit(fresh, items=lines("fresh"))) == [ACCEPTED]
    assert await logged(job) == ["fresh"]
    assert list((await job.read()).members) == ["first"]


async def test_an_old_token_does_not_fit_the_same_members_new_claim(first, second, clock):
    (stale,) = await second.claim(entries=entries("a"))
    clock.now += 1000
    await first.send()
    await second.live()
    (fresh,) = await second.claim()
    assert await second.commit(commit(stale), commit(fresh)) == [REFUSED, ACCEPTED]


async def test_a_beat_lengthens_a_life_and_never_shortens_it(job, second, clock):
    start = clock.now
    clock.now += 10
    await second.live(5000)
    await second.live(1)
    await job.beat("another uid", "third", clock.now + 1000)
    state = await job.read()
    assert (state.members["second"], state.created, state.worked) == (start + 5010, start, start + 10)
    assert "third" not in state.members


async def test_a_death_counts_against_the_claims_and_a_leave_does_not(job, first, second):
    namesake = await Worker(job, "second-2").live()
    await second.claim(1, entries=entries("abc"))
    await namesake.claim(1)
    assert [(c.payload, c.crashes) for c in await first.claim(dead=["second"])] == [(b"a", 1), (b"c", 0)]
    assert await namesake.claim(leave=True) == []
    assert [(c.payload, c.crashes) for c in await first.claim()] == [(b"b", 0)]
    assert list((await job.read()).members) == ["first"]


async def test_a_repeated_batch_changes_nothing_and_gets_the_same_reply(store, job, first, clock):
    (claim,) = await first.claim(entries=entries("a"))
    commits = [commit(claim, entries=entries("bc"), items=lines("1"))]
    batch = first.batch(commits=commits, items=lines("2"), asks=[(LANE, 1)], counters=[("pages", 1)])
    reply, state = await job.exchange(batch), await job.read()
    clock.now += 5
    assert await store.job(job.name).exchange(batch) == reply
    assert await job.read() == state._replace(now=clock.now)


async def test_a_request_sent_back_keeps_its_place_and_memo_and_may_change_lane(job, first):
    a, b = await first.claim(2, entries=entries("abc"))
    await first.commit(commit(a, End.AGAIN, memo=b"once"), commit(b, End.AGAIN, lane="dearer"))
    assert await counts(job) == {"pending": 3}
    assert [(c.payload, c.memo) for c in await first.claim()] == [(b"a", b"once"), (b"c", b"")]
    assert names(await first.claim(lane="dearer")) == ["b"]


@pytest.mark.parametrize("priority", [0, 7, -7])
async def test_a_request_sent_to_the_back_keeps_its_priority(first, priority):
    ranked = [entry._replace(priority=priority - (entry.payload == b"d")) for entry in entries("abcd")]
    a, b = await first.claim(2, entries=ranked)
    await first.commit(commit(a, End.AGAIN)._replace(to_back=True), commit(b, End.AGAIN))
    assert names(await first.claim()) == list("bcad")


async def test_a_delayed_request_waits_and_keeps_the_job_open(job, first, clock):
    (claim,) = await first.claim(entries=entries("a"), seeded=True)
    reply = await first.send(commits=[commit(claim, End.AGAIN, delay=500)])
    assert (reply.state, reply.next_due) == ("running", clock.now + 500)
    clock.now += 499
    assert await first.claim() == []
    assert await counts(job) == {"pending": 1, "delayed": 1}
    clock.now += 1
    reply = await first.send(since=reply.version)
    assert (reply.lanes, reply.next_due) == ([LANE], 0)
    assert names(await first.claim()) == ["a"]


async def test_tail_and_peek_copy_requests_and_leave_them_queued(job, first):
    a, b, _ = await first.claim(3, entries=entries("abcdef"))
    await first.commit(commit(a), commit(b, End.FAILED))
    assert await job.tail(LANE, 2) == [id_of("e"), id_of("f")]
    assert await job.tail(LANE, 9) == [id_of(name) for name in "def"]
    assert await job.tail(LANE, 0) == await job.tail("other", 2) == await job.peek([]) == []
    assert await job.peek([id_of(name) for name in "fabcz"]) == entries("fc")
    assert names(await first.claim()) == list("def")


async def test_work_done_without_the_store_merges_wherever_the_request_is(job, first, second):
    held, delayed, failed = await first.claim(3, entries=entries(["held", "delayed", "failed", "queued"]))
    await first.commit(commit(delayed, End.AGAIN, delay=500), commit(failed, End.FAILED))
    merges = [merge(name, items=lines(name)) for name in ("held", "delayed", "queued", "queued", "failed", "unknown")]
    reply = await second.send(commits=merges)
    assert (reply.receipts, reply.lanes, reply.next_due) == ([ACCEPTED] * 3 + [REFUSED] * 3, [], 0)
    assert await first.commit(commit(held, items=lines("twice"))) == [REFUSED]
    assert await counts(job) == {"done": 3, "failed": 1, "items": 3}
    assert await logged(job) == ["held", "delayed", "queued"]


async def test_a_merge_may_end_a_request_that_an_earlier_one_found(job, first):
    await first.send(entries=entries("a"))
    assert await first.commit(merge("a", entries=entries("b")), merge("b")) == [ACCEPTED] * 2
    assert await counts(job) == {"done": 2}


async def test_a_merge_that_moves_a_lanes_last_request_unlists_the_lane(first):
    await first.send(entries=entries("a"))
    assert (await first.send(commits=[merge("a", End.AGAIN, lane="dearer")])).lanes == ["dearer"]


async def test_a_sessions_request_is_never_merged(job, first):
    await first.send(entries=entries("a", session="s"))
    assert await first.commit(merge("a")) == [REFUSED]
    assert await counts(job) == {"pending": 1}


async def test_a_session_runs_one_request_at_a_time_so_two_members_cannot_bind_it(first, second):
    (a,) = await first.claim(entries=entries("ab", session="s"))
    assert await second.claim() == []
    urgent = [entry("c", session="s", priority=1)]
    assert await first.commit(commit(a, entries=urgent, session_state=b"exit 1")) == [ACCEPTED]
    assert await second.claim() == []
    (c,) = await second.claim(lane=LANE + BOUND)
    assert (c.payload, c.lane, c.session, c.session_state) == (b"c", LANE + BOUND, "s", b"exit 1")
    (b,) = await second.claim(lane=LANE + BOUND, commits=[commit(c)])
    assert (b.payload, b.session_state) == (b"b", b"exit 1")
    assert await second.commit(commit(b)) == [SESSION_IDLE]


async def test_a_session_keeps_its_turn_through_a_delay_and_a_crash(first, second, clock):
    (a,) = await second.claim(entries=entries("ab", session="s"))
    await second.commit(commit(a, End.AGAIN, delay=10, session_state=b"cookies"))
    assert await first.claim() == await first.claim(lane=LANE + BOUND) == []
    clock.now += 10
    assert names(await second.claim(lane=LANE + BOUND)) == ["a"]
    (a,) = await first.claim(lane=LANE + BOUND, dead=["second"])
    assert (a.payload, a.session_state) == (b"a", b"cookies")


@pytest.mark.parametrize(("idle", "lane", "state"), [(99, LANE + BOUND, b"cookies"), (100, LANE, b"")])
async def test_an_idle_session_is_forgotten_after_its_ttl(first, clock, idle, lane, state):
    (a,) = await first.claim(entries=entries("a", session="s"))
    await first.commit(commit(a, session_state=b"cookies"))
    clock.now += idle
    await first.send(entries=entries("b", session="s"), session_ttl=100)
    clock.now += 1000
    (b,) = await first.claim(lane=lane, session_ttl=100)
    assert b.session_state == state


async def test_requests_and_items_that_were_seen_before_are_counted(job, first):
    await first.send(entries=entries("aba"), items=[(b"k" * 12, b"{}")] * 3)
    assert (await job.read()).counters == {"duplicate:request": 1, "duplicate:item": 2}
