"""The contract for the item log: outputs, readers, stealing and trimming."""

import pytest

from crawler.store.job import ItemBatch
from tests.support.stores import lines, logged, start_job

ALL = 10**9


@pytest.fixture
async def first(store):
    """Has logged three entries of three bytes: a and b, c and d, e and f."""
    first = await start_job(store)
    for pair in ("ab", "cd", "ef"):
        await first.send(items=lines(*pair))
    return first


@pytest.fixture
def job(first):
    return first.job


def text(parcel):
    return b"".join(parcel.items).decode()


async def deliver(job, output, size=ALL, keep=ALL, reader="one"):
    parcel = await job.take(output, reader, size)
    await job.acknowledge(output, reader, parcel.batch, keep)
    return text(parcel)


async def test_each_output_gets_every_item_once(job):
    assert await deliver(job, "csv", 4) == "abcd"
    assert await deliver(job, "table") == "abcdef"
    assert (await job.read()).undelivered == {"csv": 2, "table": 0}
    assert await deliver(job, "csv") == "ef"
    assert await job.take("csv", "one", ALL) == ItemBatch(0, [], 0)


async def test_readers_of_one_output_get_disjoint_parts(job):
    assert [text(await job.take("csv", reader, 1)) for reader in ("one", "two", "three")] == ["ab", "cd", "ef"]
    assert (await job.read()).undelivered == {"csv": 6}


async def test_a_parcel_comes_again_unchanged_until_its_own_batch_is_acknowledged(job):
    parcel = await job.take("csv", "one", 1)
    await job.acknowledge("csv", "one", parcel.batch + 1, 0)
    await job.acknowledge("csv", "two", parcel.batch, 0)
    assert await job.take("csv", "one", ALL) == parcel
    await job.acknowledge("csv", "one", parcel.batch, 0)
    following = await job.take("csv", "one", ALL)
    await job.acknowledge("csv", "one", parcel.batch, 0)
    assert (text(following), (await job.read()).undelivered) == ("cdef", {"csv": 4})


async def test_an_abandoned_parcel_is_taken_over_and_its_reader_is_told(job, first, clock):
    abandoned = await job.take("csv", "one", ALL)
    clock.now += 99
    assert (await job.take("csv", "two", ALL, steal_after=100)).batch == 0
    clock.now += 1
    assert (await job.take("csv", "two", ALL)).batch == 0
    stolen = await job.take("csv", "two", 1, steal_after=100)
    assert (text(stolen), stolen.batch != abandoned.batch) == ("abcdef", True)
    await job.acknowledge("csv", "one", abandoned.batch, 0)
    assert (await job.read()).undelivered == {"csv": 6}
    assert await job.take("csv", "one", ALL) == ItemBatch(0, [], abandoned.batch)
    await first.send(items=lines("g"))
    assert await deliver(job, "csv") == "g"
    assert await job.take("csv", "one", ALL) == ItemBatch(0, [], 0)


async def test_another_outputs_parcel_is_not_taken_over(job):
    parcel = await job.take("csv", "one", 1)
    assert text(await job.take("table", "two", ALL, steal_after=0)) == "abcdef"
    assert await job.take("csv", "one", 1) == parcel


async def test_only_what_every_output_has_acknowledged_is_trimmed(job):
    slow = await job.take("table", "one", 1)
    await deliver(job, "csv", keep=0)
    assert await logged(job) == list("abcdef")
    await job.acknowledge("table", "one", slow.batch, 0)
    assert (await logged(job), (await job.read()).trimmed) == (list("cdef"), 2)


async def test_delivered_items_stay_up_to_the_size_to_keep(job):
    await deliver(job, "csv", keep=6)
    assert await logged(job) == list("cdef")
    assert await deliver(job, "latecomer") == "cdef"
    assert (await job.read()).undelivered == {"csv": 0, "latecomer": 0}


async def test_a_log_with_no_output_is_never_trimmed(job):
    await job.acknowledge("csv", "one", 1, 0)
    assert await logged(job) == list("abcdef")


async def test_a_long_log_is_trimmed_whole_and_goes_on(job, first):
    for _ in range(70):
        await first.send(items=lines("x"))
    assert len(await deliver(job, "csv", keep=0)) == 76
    await first.send(items=lines("y"))
    assert (await job.items(0, ALL), (await job.read()).trimmed) == ((77, [b"y"]), 76)


async def test_the_log_is_read_in_stretches_without_delivering_it(job):
    assert await job.items(0, 1) == (2, [b"a", b"b"])
    assert await job.items(2, ALL) == (6, [b"c", b"d", b"e", b"f"])
    assert await job.items(6, ALL) == (6, [])
    assert (await job.read()).undelivered == {}
