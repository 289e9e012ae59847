"""Workbooks, read back by another library."""

import os
import sys
from pathlib import Path

import openpyxl
import pytest

from crawler import UsageError
from crawler.outputs import open_output, sheets
from tests.support.outputs import encoded, killed_at_step, locked

TARGET = "prices.xlsx"


def deliver(batch, *items, target=TARGET, arm=lambda: None):
    with locked(target) as output:
        arm()
        if output.last_batch("job") != batch:
            output.write("job", batch, encoded(items))
        output.flush()


def rows(target=TARGET):
    return [list(row) for sheet in openpyxl.load_workbook(target) for row in sheet.values]


def test_values_keep_their_types_and_text_is_never_a_formula():
    texts = ["=1+1", "{=A1}", "007", "https://shop.example/", "<r><t>x</t></r>", "<r>&</r>"]
    deliver(
        1, {"id": 123456789012, "long": 12345678901234567890, "price": 19.99, "ok": True, "tags": ["a"], "=x": None}
    )
    deliver(2, *({"text": text} for text in texts))
    sheet = openpyxl.load_workbook(TARGET).active
    assert rows()[:2] == [
        ["id", "long", "price", "ok", "tags", "=x", "text"],
        [123456789012, "12345678901234567890", 19.99, True, '["a"]', None, None],
    ]
    assert [row[-1] for row in rows()[2:]] == texts
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    assert (sheet.freeze_panes, sheet["A2"].number_format) == ("A2", "0")


def test_past_excels_limits_it_goes_on_or_says_what_was_cut(monkeypatch, capsys):
    monkeypatch.setattr(sheets, "ROWS", 2)
    monkeypatch.setattr(sheets, "COLUMNS", 2)
    deliver(1, {"id": 1, "text": "😀" * 20_000, "more": 1}, {"id": 2}, {"id": 3})
    assert [row[0] for row in rows()] == ["id", 1, 2, "id", 3]
    assert rows()[1][1] == "😀" * 16_383 + "…"
    said = capsys.readouterr().err
    assert "Cut 1 text" in said
    assert "Cut 1 field" in said


def test_a_kill_at_any_step_leaves_a_whole_workbook_and_each_item_once():
    for number in range(200):
        target = f"{number}.xlsx"
        deliver(1, {"id": 1}, target=target)
        # Most steps are the library's, in a folder of its own.
        step = number if number < 10 else 10 + (number - 10) * 29
        killed = killed_at_step(step, lambda arm, target=target: deliver(2, {"id": 2}, target=target, arm=arm))
        assert rows(target) in ([["id"], [1]], [["id"], [1], [2]])
        deliver(2, {"id": 2}, target=target)
        assert rows(target) == [["id"], [1], [2]]
        if not killed:
            break
    assert not killed
    assert not list(Path().glob("*edited*"))


def test_a_workbook_that_is_moved_starts_again_and_one_that_is_edited_is_kept():
    deliver(1, {"id": 1})
    os.rename(TARGET, "monday.xlsx")
    deliver(2, {"id": 2})
    book = openpyxl.load_workbook(TARGET)
    book.active["B2"] = "buy it"
    book.save(TARGET)
    deliver(3, {"id": 3})
    assert rows() == [["id"], [2], [3]]
    assert rows(*Path().glob("prices.edited-*.xlsx"))[1] == [2, "buy it"]


def test_a_workbook_of_the_users_is_replaced_only_on_request():
    openpyxl.Workbook().save(TARGET)
    with pytest.raises(UsageError, match="replace it with -O"):
        open_output(TARGET, Path("state"), append=True)
    with locked(TARGET) as output:
        output.empty()
    deliver(1, {"id": 1})
    assert rows() == [["id"], [1]]
    assert not list(Path().glob("*edited*"))


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(UsageError, match="xlsx extra"):
        open_output(TARGET, Path("state"))
