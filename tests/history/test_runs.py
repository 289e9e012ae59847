"""What a history announces, run by run, on both databases."""

import os
import sqlite3
from contextlib import closing

import pytest

from crawler import UsageError
from tests.support.histories import Runs, brief, priced
from tests.support.outputs import encoded, killed_at_step

DOUBT = {"doubt": "1 request failed"}


def test_a_baseline_is_silent_and_later_runs_compare_with_the_one_before(runs):
    assert runs.run(priced({1: 10, 2: 20, 3: 30})) == []
    assert runs.last.status == "baseline"
    assert runs.run(priced({1: 10, 2: 15, 4: 40})) == [("changed", 2, "price", 20, 15), ("new", 4), ("gone", 3)]
    assert runs.run(priced({1: 10, 2: 18, 4: 40})) == [("changed", 2, "price", 15, 18)]
    assert runs.run(priced({1: 10, 2: 18, 3: 30, 4: 40})) == [("back", 3)]
    assert runs.run(priced({1: 10, 2: 18, 3: 30, 4: 40})) == []


def test_each_field_has_a_row_and_only_real_differences_count(runs):
    runs.run([{"id": "a", "price": 100, "tags": {"x": 1, "y": 2}, "note": None, "position": 1, "fetched_at": "a"}])
    assert runs.run([{"tags": {"y": 2, "x": 1}, "id": "a", "price": 100.0, "position": 2, "fetched_at": "b"}]) == []
    assert runs.run([{"id": "a", "price": None, "tags": {"x": 1, "y": 2}, "a\0b": "c\0"}]) == [
        ("changed", "a", "price", 100.0, None),
        ("changed", "a", "a\ufffdb", None, "c\0"),
    ]


def test_chosen_fields_are_compared_and_the_rest_still_kept(runs):
    runs = Runs(runs.target, fields=("price", "position"))
    runs.run(priced({1: 10}, stock=5, position=1))
    assert runs.run(priced({1: 10}, stock=4, position=2)) == [("changed", 1, "position", 1, 2)]
    with runs.read() as history:
        assert '"stock": 4' in history.find("1")[0].data


def test_doubtful_runs_need_three_misses_in_a_row(runs):
    runs.run(priced({1: 10, 2: 20, 3: 30}))
    assert runs.run(priced({1: 10}), **DOUBT) == runs.run(priced({1: 10}), **DOUBT) == []
    assert runs.run(priced({3: 30}), cut_short="it was capped") == []
    assert runs.run(priced({1: 10}), **DOUBT) == [("gone", 2)]
    assert runs.run(priced({1: 10})) == [("gone", 3)]


def test_a_run_that_was_cut_short_or_not_wholly_received_marks_nothing_gone(runs):
    runs.run(priced({1: 10, 2: 20}))
    assert runs.run(priced({1: 9}), cut_short="it was capped") == [("changed", 1, "price", 10, 9)]
    assert runs.last.note == "Nothing is marked as gone, because it was capped."
    runs.deliver("job", 1, priced({1: 9}))
    assert runs.finish("job", items=2) == []
    assert "received 1 of its 2 items" in runs.last.note


def test_a_run_that_fails_a_check_leaves_no_trace_on_the_items(runs):
    assert runs.run(priced({9: None}), failed_checks="checks.min_items") == []
    assert runs.run([], **DOUBT) == []
    assert runs.run(priced({1: 10, 2: 20})) == []
    assert runs.run(priced({1: None}), failed_checks="checks.max_empty.price") == []
    with runs.locked() as output:
        assert output.previous_size("next") == 2
    assert runs.run(priced({1: 10, 2: 19})) == [("changed", 2, "price", 20, 19)]


def test_a_job_that_is_retried_announces_only_what_the_retry_found(runs):
    runs.run(priced({1: 10, 2: 20, 3: 30}))
    runs.deliver("job", 1, priced({1: 9}))
    assert runs.finish("job", 1, **DOUBT) == [("changed", 1, "price", 10, 9)]
    runs.deliver("job", 2, priced({2: 19}))
    assert runs.finish("job", 2) == [("changed", 2, "price", 20, 19), ("gone", 3)]


def test_a_retry_can_make_a_rejected_run_count(runs):
    runs.run(priced({1: 10, 2: 20}))
    runs.deliver("job", 1, priced({1: 9}))
    assert runs.finish("job", 1, failed_checks="checks.max_failed") == []
    runs.deliver("job", 2, priced({2: 20}))
    assert runs.finish("job", 2) == [("changed", 1, "price", 10, 9)]


def test_an_open_run_shows_its_changes_so_far_until_another_takes_its_place(runs):
    runs.run(priced({1: 10, 2: 20}))
    runs.deliver("stopped", 1, priced({1: 9, 3: 30}))
    with runs.read() as history:
        assert [*map(brief, history.changes(history.runs()[-1]))] == [("changed", 1, "price", 10, 9), ("new", 3)]
    assert runs.run(priced({1: 8, 2: 20})) == [("changed", 1, "price", 10, 8)]
    with runs.read() as history:
        assert [run.status for run in history.runs()] == ["baseline", "abandoned", "finished"]


def test_an_old_job_that_is_exported_late_does_not_turn_prices_back(runs):
    runs.run(priced({1: 10}))
    assert runs.run(priced({1: 99}), at="2001-01-01T00:00:00.000+00:00") == []
    assert runs.run(priced({1: 10})) == []


def test_watches_do_not_disturb_each_other_even_when_one_is_emptied(runs):
    other = Runs(runs.target, "other")
    runs.run(priced({1: 10}))
    assert other.run(priced({1: 50, 2: 60})) == []
    assert runs.run(priced({1: 10})) == []
    with runs.locked() as output:
        output.empty()
    assert runs.run(priced({7: 70})) == []
    assert other.run(priced({1: 50})) == [("gone", 2)]


def test_repeats_retractions_and_items_with_no_key(runs):
    runs.run(priced({1: 10}))
    runs.deliver("job", 1, [*priced({1: 9, 2: 20}), {"price": 1}])
    runs.deliver("job", 2, priced({1: 9, 2: 20}))
    runs.deliver("job", 3, priced({5: 50}))
    with runs.locked() as output:
        output.retract("job", 3)
    ending = {"items": 3, "at": "2999-01-01"}
    assert runs.finish("job", **ending) == runs.finish("job", **ending) == [("changed", 1, "price", 10, 9), ("new", 2)]


def test_an_item_over_time_with_its_all_time_lows(runs):
    for prices in ({1: 10}, {1: 8}, {1: 12}, {1: 9}, {}, {1: 5}, {1: 6}):
        announced = runs.run(priced({0: 1} | prices))
        assert prices != {1: 5} or announced == [("back", 1)]
    with runs.read() as history:
        timeline = history.timeline(*history.find("1"))
    assert [(one.change, one.fields["price"], one.low) for one in timeline] == [
        ("new", 10, False),
        ("changed", 8, True),
        ("changed", 12, False),
        ("changed", 9, False),
        ("gone", 9, False),
        ("back", 5, False),
        ("changed", 5, True),
        ("changed", 6, False),
    ]


def test_a_price_of_zero_is_no_low_and_hides_none(runs):
    for price in (10, 0, 9, 12, 8):
        runs.run(priced({1: price}))
    with runs.read() as history:
        timeline = history.timeline(*history.find("1"))
    assert [one.fields["price"] for one in timeline if one.low] == [9, 8]


def test_items_are_found_by_any_part_of_their_key_and_by_their_text(runs):
    runs = Runs(runs.target, key=("site", "id", "query"))
    long = os.urandom(5000).hex()
    items = [{"site": "wb", "id": 12, "title": "Чайник 5%"}, {"site": "oz", "id": 12}, {"site": long, "id": 123}]
    runs.run(items)
    with runs.read() as history:
        found = {text: [one.id for one in history.find(text)] for text in ("12", "wb,12", '["oz", 12, null]', "1", "%")}
        assert list(found.values()) == [[1, 2], [1], [2], [], []]
        assert [one.id for text in ("чайник", "%") for one in history.search(text, 10)] == [1, 1]


def test_the_file_grows_with_the_changes_and_not_with_the_runs():
    runs, sizes = Runs("prices.db"), []
    for day in range(8):
        runs.run(priced(dict.fromkeys(range(3000), 10), fetched_at=day))
        sizes.append(os.path.getsize("prices.db"))
    assert sizes[-1] == sizes[1] < sizes[0] * 1.1


def test_a_kill_at_any_step_leaves_each_change_once():
    def second_run(runs, arm=lambda: None):
        with runs.locked() as output:
            arm()
            if not output.last_batch("job"):
                output.write("job", 1, encoded(priced({1: 9, 3: 30})))
        return runs.finish("job", 2, at="2999-01-01")

    for step in range(0, 1000, 3):
        runs = Runs(f"{step}.db")
        runs.run(priced({1: 10, 2: 20}))
        killed = killed_at_step(step, lambda arm, runs=runs: second_run(runs, arm))
        assert second_run(runs) == [("changed", 1, "price", 10, 9), ("new", 3), ("gone", 2)]
        if not killed:
            break
    assert 20 < step < 900


def test_a_newer_format_is_refused_and_left_alone():
    runs = Runs("prices.db")
    runs.run(priced({1: 10}))
    with closing(sqlite3.connect("prices.db")) as database, database:
        database.execute("UPDATE history_meta SET value = '2' WHERE name = 'format'")
    for opening in (runs.locked, runs.read):
        with pytest.raises(UsageError, match=r"has format 2.*Upgrade"), opening():
            pass


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        (Runs("prices.csv"), "ends in .db"),
        (Runs("mysql://ann:hunter22@db"), r"\*\*\*@db"),
        (Runs("a.db", key=()), "item_key"),
    ],
)
def test_a_history_that_cannot_work_is_refused(runs, words):
    with pytest.raises(UsageError, match=words), runs.locked():
        pass


def test_a_sync_of_a_file_history_reaches_the_disk_on_macos_too():
    with Runs("prices.db").locked() as output:
        assert output._database.value("PRAGMA fullfsync") == 1
