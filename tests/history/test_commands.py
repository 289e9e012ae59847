"""`crawler changes` and `crawler history`."""

import json
import time
from pathlib import Path

import openpyxl
import pytest

from crawler.history.records import timestamp
from tests.support.histories import Runs, priced


@pytest.fixture
def prices():
    runs, day = Runs("prices.db"), 86400
    runs.run(priced({1: 100, 2: 20}), at=timestamp(time.time() - 9 * day))
    runs.run(priced({1: 90, 2: 20}), at=timestamp(time.time() - 3 * day))
    runs.run([b'{"id":1,"title":"Product 1","price":45.000000000000000001}', {"id": 3, "title": "=1+1\x1b[2J"}])
    return runs


def test_changes_are_the_last_runs_unless_a_time_is_given(simulated, prices):
    last = simulated.command("changes", "prices.db", "--json", status=0)
    assert [list(row.values())[:4] for row in last.json()] == [
        [1, "changed", "price", 90],
        [3, "new", None, None],
        [2, "gone", None, None],
    ]
    assert list(last.json()[0]) == ["key", "change", "field", "old", "new", "at"]
    assert '"new":45.000000000000000001' in last.stdout
    table = simulated.command("changes", "history:prices.db", "--since", "7d", status=0).stdout
    assert " ".join(table.splitlines()[1].split()).startswith("changed 1 Product 1 price 100 90 -10% all-time low")
    assert len(table.splitlines()) == 5
    assert "\x1b" not in table


def test_changes_go_to_a_workbook(simulated, prices):
    assert "Wrote 3 changes" in simulated.command("changes", "prices.db", "-o", "changes.xlsx", status=0).stderr
    header, *rows = openpyxl.load_workbook("changes.xlsx").active.values
    first = dict(zip(header, rows[0], strict=True))
    assert (first["old"], first["percent"], first["all_time_low"], len(rows)) == (90, -50, True, 3)


def test_one_item_over_time(simulated, prices):
    rows = [
        line.split()[2:] for line in simulated.command("history", "prices.db", "2", status=0).stdout.splitlines()[2:]
    ]
    assert rows == [["new", "price", "20"], ["gone"]]
    timeline = json.loads(simulated.command("history", "prices.db", "1", "--json", status=0).stdout)
    assert [row["item"]["price"] for row in timeline] == [100, 90, 45]
    assert "no item with the key '7'" in simulated.command("history", "prices.db", "7", status=1).stderr


def test_mistakes_are_named(simulated, prices):
    Path("notes.db").write_text("not a database, though long enough to be taken for one")
    assert "There is no file typo.db" in simulated.command("changes", "typo.db", status=2).stderr
    assert not Path("typo.db").exists()
    assert "not a database" in simulated.command("changes", "notes.db", status=2).stderr
    assert "such as 7d" in simulated.command("changes", "prices.db", "--since", "lately", status=2).stderr


def test_scraped_text_is_printed_in_a_locale_that_lacks_its_letters(cli):
    runs = Runs(cli.folder / "prices.db")
    for price in ("1 ₽", "2 ₽"):
        runs.run([{"id": 1, "price": price}])
    done = cli.run("changes", "prices.db", "--json", env={"PYTHONIOENCODING": "latin-1"}, status=0)
    assert done.json()[0]["new"] == "2 ₽"
