"""Laying items out on the sheets of a workbook, within Excel's limits."""

import tempfile
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import XlsxFileError

from crawler.base.words import counted
from crawler.outputs.fields import kind_of, rows_of, text_of

ROWS = 1_048_575
"""Below the header."""
COLUMNS = 16_384
CHARACTERS = 32_767
_DIGITS = 15
"""Excel rounds a number that has more."""
_SHOWN_DIGITS = 11
"""Unless it is told otherwise, Excel shows a longer whole number as 1.23457E+11."""
_WIDTHS, _ROWS_MEASURED = (9, 60), 200


def write_sheets(path: Path, items: Callable[[], Iterable[bytes]]) -> list[str]:
    """Write a workbook in flat memory, reading the items twice. Returns a sentence for each thing that was cut."""
    widths, count = _survey(items())
    columns = {name: place for place, name in enumerate(islice(widths, COLUMNS))}
    rows = iter(items())
    try:
        with tempfile.TemporaryDirectory() as folder:
            book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
            cells = _Cells(book)
            for number, first in enumerate(range(0, max(count, 1), ROWS), 1):
                sheet = book.add_worksheet("items" if number == 1 else f"items {number}")
                sheet.freeze_panes(1, 0)
                for name, place in columns.items():
                    sheet.set_column(place, place, min(max(widths[name] + 2, _WIDTHS[0]), _WIDTHS[1]))
                    cells.text(sheet, 0, place, name, cells.bold)
                if columns:
                    sheet.autofilter(0, 0, min(ROWS, count - first), len(columns) - 1)
                for row, item in enumerate(islice(rows, ROWS), 1):
                    for name, value in rows_of([item])[0].items():
                        if name in columns:
                            cells.write(sheet, row, columns[name], value)
            book.close()
    except XlsxFileError as error:
        raise OSError(str(error)) from None
    cuts = [f"Cut {counted(cells.cut, 'text')} to the {CHARACTERS:,} characters that a cell holds"] if cells.cut else []
    if extra := len(widths) - len(columns):
        cuts.append(f"Cut {counted(extra, 'field')} beyond the {COLUMNS:,} columns that a sheet holds")
    return cuts


def _survey(items: Iterable[bytes]) -> tuple[dict[str, int], int]:
    """Every field with a fitting width, and the number of items."""
    widths: dict[str, int] = {}
    count = 0
    for count, item in enumerate(items, 1):
        for name, value in rows_of([item])[0].items():
            widths.setdefault(name, len(name) + 2)
            if count <= _ROWS_MEASURED:
                widths[name] = max(widths[name], len(text_of(value)))
    return widths, count


class _Cells:
    """Writes each value as its own type. XlsxWriter's general `write` would make "=1+1" a formula."""

    def __init__(self, book: Any) -> None:
        self.bold = book.add_format({"bold": True})
        self._whole = book.add_format({"num_format": "0"})
        self.cut = 0

    def write(self, sheet: Any, row: int, column: int, value: bytes) -> None:
        kind = kind_of(value)
        if kind == "boolean":
            sheet.write_boolean(row, column, value == b"true")
        elif kind == "number" and _fits(value):
            long = len(value) > _SHOWN_DIGITS and value.lstrip(b"-").isdigit()
            sheet.write_number(row, column, float(value), self._whole if long else None)
        elif kind != "null":
            self.text(sheet, row, column, text_of(value))

    def text(self, sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
        # Excel counts in UTF-16, where an emoji is two characters.
        if len(text) * 2 > CHARACTERS and len(units := text.encode("utf-16-le")) > CHARACTERS * 2:
            text = units[: CHARACTERS * 2 - 2].decode("utf-16-le", "ignore") + "…"
            self.cut += 1
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for its own markup, and would not escape it. Its parts are escaped.
            sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, column, text, style)


def _fits(number: bytes) -> bool:
    """Whether Excel keeps it. A whole number must keep every digit; a fraction only has to be a float."""
    if number.lstrip(b"-").isdigit():
        return len(number.lstrip(b"-")) <= _DIGITS
    text = number.decode()
    return Decimal(repr(float(text))) == Decimal(text)
