"""Which job a scheduled run joins."""

import time

import pytest

from crawler.engine.jobs.rounds import NotDue, Round, round_name
from crawler.reports.ending import GAVE_UP, EndingNotes
from crawler.settings import load_settings
from crawler.store import open_store
from crawler.watch.schedule import slot_name

YEAR = 365 * 86400
PRESENT = int(time.time()) // YEAR * YEAR
OLD, NEW = (f"shop.{slot_name(slot)}" for slot in (PRESENT - YEAR, PRESENT))


@pytest.fixture
async def store(tmp_path):
    store = await open_store(load_settings(overrides={"engine.state_dir": tmp_path}, environ={}))
    yield store
    await store.close()


async def chosen(store, slot=PRESENT, owed=False):
    async def owes(state):
        return owed

    return await round_name(store, "shop.", Round("365d", slot=slot), load_settings(environ={}), owes)


async def test_missed_slots_are_skipped_and_a_coming_one_is_waited_for(store):
    assert await chosen(store, PRESENT - 5 * YEAR) == NEW
    with pytest.raises(NotDue):
        await chosen(store, PRESENT + YEAR)


async def test_an_interrupted_round_comes_first_unless_it_gave_up(store):
    job = store.job(OLD)
    await job.create("uid", b"")
    assert await chosen(store) == await chosen(store, PRESENT + YEAR) == OLD
    await EndingNotes(job).put(GAVE_UP, True)
    assert await chosen(store) == NEW
    await job.beat("uid", "another host", (await job.read()).now + 60_000)
    assert await chosen(store) == OLD


async def test_a_round_that_is_over_is_joined_only_for_its_ending(store):
    await store.job(OLD).create("uid", b"")
    await store.job(OLD).set_state("done")
    assert (await chosen(store), await chosen(store, owed=True)) == (NEW, OLD)
