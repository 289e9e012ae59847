from datetime import datetime

import pytest

from crawler import UsageError
from crawler.watch.schedule import Cron, Every, latest_due, schedule_of, slot_name


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


def slots(schedule, start, count):
    found = [schedule.first(at(start))]
    while len(found) < count:
        found.append(schedule.after(found[-1]))
    return [slot_name(slot) for slot in found]


def test_every_starts_with_the_present_slot():
    assert slots(Every("6h"), "2026-03-01T10:59+03:00", 2) == ["20260301T060000Z", "20260301T120000Z"]


def test_a_change_of_the_clocks_fires_no_round_twice_and_skips_none():
    nightly = Cron("30 2 * * *", "Europe/Berlin")
    assert slots(nightly, "2026-10-24T12:00Z", 2) == ["20261025T003000Z", "20261026T013000Z"]
    assert slots(nightly, "2026-10-25T01:10Z", 1) == ["20261026T013000Z"]
    assert slots(nightly, "2026-03-28T12:00Z", 2) == ["20260329T010000Z", "20260330T003000Z"]


@pytest.mark.parametrize(
    ("schedule", "due"), [(Every("1s"), "2026-06-01T09:30Z"), (Cron("0 7 * * *", "Europe/Moscow"), "2026-06-01T04:00Z")]
)
def test_of_missed_slots_only_the_last_is_due(schedule, due):
    assert latest_due(schedule, at("2026-01-01T04:00Z"), at("2026-06-01T09:30Z") + 0.5) == at(due)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("daily", None, None), "--every: expected a duration"),
        (("0", None, None), "from 1s"),
        ((None, "0 7 * *", None), "minute, hour, day"),
        ((None, "0 7 30 2 *", None), "Cannot use --cron"),
        ((None, "0 7 * * *", "Moscow"), "no time zone 'Moscow'"),
        (("6h", None, "UTC"), "goes with --cron"),
        (("6h", "0 7 * * *", None), "not both"),
    ],
)
def test_a_bad_schedule_is_explained(options, words):
    with pytest.raises(UsageError, match=words):
        schedule_of(*options)
