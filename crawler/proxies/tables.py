"""Reads the rows of a CSV list by its header."""

import csv
import re
from collections.abc import Iterable, Iterator

from crawler.base.textfiles import guess_delimiter
from crawler.proxies.fields import BadEntry
from crawler.proxies.lines import MAX_LINE, read_line
from crawler.proxies.proxy import Proxy
from crawler.proxies.records import columns, names_a_proxy, read_record

_MAX_ROW_LINES = 50
# A comment, though "#" may head a column of row numbers; or a line with an address in it.
_NOT_A_HEADER = re.compile(r"^\s*(?://|#(?![,;\t]))|[0-9]\.[0-9]|:[0-9]")


class Table:
    """The columns that a header row names, and how to read the rows below it."""

    def __init__(self, header: str, delimiter: str) -> None:
        self._header = header
        self._delimiter = delimiter
        self._names = self._split(header)
        self._positions = columns(tuple(self._names))

    @classmethod
    def from_header(cls, line: str) -> "Table | None":
        """None if the line is no header."""
        if len(line) > MAX_LINE or _NOT_A_HEADER.search(line):
            return None
        table = cls(line, guess_delimiter(line) or " ")
        return table if table._plausible() else None

    def _plausible(self) -> bool:
        names = [name for name in self._names if name]
        if len(names) < 2 or any(map(str.isdigit, names)) or not names_a_proxy(self._positions):
            return False
        # Words with spaces between them are more often a title, so there all must be known.
        return self._delimiter != " " or len(self._positions) == len(names)

    def rows(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """Numbered lines as numbered rows: a quoted cell may run over several lines."""
        remaining = iter(lines)
        for number, row in remaining:
            for _ in range(_MAX_ROW_LINES):
                if row.startswith("#") or not self._in_quotes(row) or not (more := next(remaining, None)):
                    break
                row += "\n" + more[1]
            if row != self._header:  # Files that were joined repeat it.
                yield number, row

    def read_row(self, row: str) -> list[Proxy]:
        if self._in_quotes(row):
            raise BadEntry("a double quote is never closed")
        cells = self._split(row)
        if len(cells) == 1:
            return read_line(cells[0])
        if any(cells[len(self._names) :]):
            raise BadEntry(f"more fields than the header has; quote any value that holds {self._delimiter!r}")
        return [read_record({field: cells[at] for field, at in self._positions.items() if at < len(cells)})]

    def _parse(self, *lines: str) -> list[list[str]]:
        return list(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True))

    def _in_quotes(self, row: str) -> bool:
        """Whether the next line would be swallowed by an open quote."""
        return '"' in row and len(row) < csv.field_size_limit() and len(self._parse(row, "")) == 1

    def _split(self, row: str) -> list[str]:
        if self._delimiter == " ":
            return self._parse(row.strip())[0]
        return [cell.strip() for cell in (self._parse(row)[0] if '"' in row else row.split(self._delimiter))]
