"""CSV that Excel opens rightly, whose header grows with the items' fields."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from crawler.base.encodings import codec_of, guess_encoding
from crawler.base.logs import get_logger
from crawler.base.textfiles import guess_delimiter
from crawler.outputs.appendfile import Addition, FileOutput
from crawler.outputs.fields import kind_of, names_in, rows_of, text_of

_DELIMITERS = ";\t,"
_SAMPLE = 65536
_TITLE_ROWS = 10
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# An Excel that expects semicolons ignores the quotes of a comma's cell, and starts new cells inside it.
_INNER_FORMULA = re.compile(r'(?<=[;\r\n])(?="*(?:=|[-+@][^;\r\n]*(?:\w\(|\|)))')
_DECIMAL_COMMA = re.compile(rb"(?<=[;\r\n])-?\d+,\d+(?=[;\r\n]|\Z)")
_JSON_OR_GZIP = re.compile(rb'\x1f\x8b|(?:\[\s*)?\{\s*"')
_NEGATIVE_NUMBER = re.compile(r"-\d+(?:[.,]\d+)?")
_NON_ASCII = re.compile(rb"[\x80-\xff]")
_LEAD = re.compile(rb"(?:\xef\xbb\xbf)?(?:sep=(.)(?=[\r\n]))?[\r\n]*")

Content = mmap.mmap | bytes


class Layout(NamedTuple):
    """How an existing file is written. People re-save these files, so it is read anew for each batch."""

    start: int
    columns: list[str]
    delimiter: str
    newline: str
    decimal_mark: str = "."


class CsvOutput(FileOutput):
    """A CSV or TSV file, with a row for each item and a column for each field."""

    def _addition(self, items: list[bytes]) -> Addition:
        with self._content() as content:
            rows = rows_of(items)
            present = names_in(rows)
            layout = self._layout(content, present)
            if not items and self._committed_size() != len(content) and _ends_inside_quotes(content, layout):
                raise self._refusal("a cell's opening quote is never closed, so new rows would become part of it")
            fields = {_heading(name, layout.columns, present): name for name in present}
            added = [heading for heading in fields if heading not in layout.columns]
            columns = layout.columns + added
            if not rows or not columns:
                return Addition(b"")
            names = [fields.get(heading) for heading in columns]
            text = _format([[_cell(row[n], layout) if n in row else "" for n in names] for row in rows], layout)
            if not layout.columns:
                # Not part of the batch, so that undoing the batch never takes the header from others' rows.
                # Without the mark, Excel reads the file in the system's legacy encoding.
                with self._sidecar.replacing(self._path) as file:
                    file.write(codecs.BOM_UTF8 + _format_header(columns, layout).encode())
                return Addition(text.encode())

            new_text = text + "".join(added)
            encoding = "ascii" if new_text.isascii() else _encoding_of(content)
            recode_from = None if _can_encode(new_text, encoding) else encoding
            if recode_from:
                encoding = "utf-8"
            if added or recode_from:
                self._rewrite(content, layout, added, encoding, recode_from)
            elif content[-1:] not in b"\r\n":
                text = layout.newline + text
            return Addition(text.encode(encoding))

    @contextmanager
    def _content(self) -> Iterator[Content]:
        with self._path.open("rb") as file:
            if not file.read(1):
                yield b""
                return
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield content

    def _layout(self, content: Content, fields: list[str]) -> Layout:
        if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"PK") and b"\0" in content[:64]:
            raise self._refusal("it is a workbook or UTF-16 text; save it as CSV UTF-8")
        lead = _LEAD.match(content)
        assert lead, "every part of the pattern is optional"
        start, declared = lead.end(), lead[1]
        if _JSON_OR_GZIP.match(content, start):
            raise self._refusal("it is JSON or gzip, not CSV")
        usual = "\t" if self.label.lower().endswith(".tsv") else ","
        if start == len(content):
            return Layout(start, [], usual, "\r\n")
        headers = _headers(content, start, declared, usual)
        try:
            first = next(headers)
        except (csv.Error, UnicodeError):
            raise self._refusal("its first row is not a CSV header") from None
        if _is_wide(first) or not set(fields).isdisjoint(first.columns):
            return first
        # A row of one cell is a title that someone added, if a row that names our fields follows.
        with suppress(csv.Error, UnicodeError):
            below = next(filter(_is_wide, islice(headers, _TITLE_ROWS)), first)
            if not fields or not set(fields).isdisjoint(below.columns):
                return below
        return first

    def _rewrite(
        self, content: Content, layout: Layout, added: list[str], encoding: str, recode_from: str | None
    ) -> None:
        """Widen the header and every row, and move to UTF-8 if need be. The cells stay as they are."""
        delimiter, newline = layout.delimiter.encode(), layout.newline.encode()
        padding = delimiter * len(added)
        headings = _format_header(added, layout).removesuffix(layout.newline).encode(encoding)
        ending = delimiter + headings if added else b""

        def recoded(data: bytes) -> bytes:
            return data.decode(recode_from, errors="replace").encode() if recode_from else data

        with self._sidecar.replacing(self._path) as file:
            file.write((codecs.BOM_UTF8 if recode_from else b"") + recoded(content[: layout.start]))
            for row, line_end in _rows(content, layout.start, layout.delimiter):
                file.write(recoded(row) + (ending if row else b"") + (line_end or newline))
                ending = padding
        if recode_from not in (None, "ascii", "utf-8"):
            get_logger().warning(f"Changed the output from {recode_from} to UTF-8 to fit", output=self.label)


def _headers(content: Content, start: int, declared: bytes | None, usual: str) -> Iterator[Layout]:
    """The layout that each row in turn would give, were it the header."""
    while start < len(content):
        sample = content[start : start + _SAMPLE]
        first_row = re.split(rb"[\r\n]", re.sub(rb'"[^"]*"', b"", sample), maxsplit=1)[0].decode("latin-1")
        delimiter = declared.decode() if declared else guess_delimiter(first_row, _DELIMITERS) or usual
        header, newline = next(_rows(content, start, delimiter))
        text = header.decode("ascii" if header.isascii() else _encoding_of(content))
        names = next(csv.reader([text], delimiter=delimiter))
        # A spreadsheet that writes 4,5 would read our 4.5 as the fourth of May.
        mark = "," if delimiter == ";" and _DECIMAL_COMMA.search(sample) else "."
        yield Layout(start, names, delimiter, newline.decode() or "\r\n", mark)
        start += len(header) + len(newline)


def _is_wide(layout: Layout) -> bool:
    return sum(map(bool, layout.columns)) > 1


def _ends_inside_quotes(content: Content, layout: Layout) -> bool:
    ends = re.escape(layout.delimiter) + r"\r\n"
    cell = rf'(?>"[^"]*+")*+(?!")[^{ends}]*+'
    return not re.compile(rf"(?>{cell}[{ends}])*+{cell}".encode()).fullmatch(content, layout.start)


def _rows(content: Content, start: int, delimiter: str) -> Iterator[tuple[bytes, bytes]]:
    """Each row's bytes and line end. The csv module would respell the cells, and limits their size."""
    separator = re.escape(delimiter)
    cell = rf'(?>"[^"]*+")*+[^{separator}\r\n]*+'
    pattern = re.compile(rf"({cell}(?>{separator}{cell})*+)(\r\n|\n|\r|\Z)".encode())
    while start < len(content) and (match := pattern.match(content, start)):
        yield match[1], match[2]
        start = match.end()


def _format_header(headings: list[str], layout: Layout) -> str:
    """Quoted if need be, so that no heading is taken for two when the delimiter is next worked out."""
    return _format([headings], layout, quote_all=any(mark in "".join(headings) for mark in _DELIMITERS))


def _format(rows: list[list[str]], layout: Layout, quote_all: bool = False) -> str:
    # Always with CRLF, since the writer quotes only the line breaks that its own terminator has.
    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=layout.delimiter,
        lineterminator="\r\n",
        quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL,
    )
    for row in rows:
        writer.writerow(row)
        buffer.seek(buffer.tell() - 2)
        buffer.write(layout.newline)
    buffer.truncate()
    return buffer.getvalue()


def _heading(name: str, columns: list[str], fields: list[str]) -> str:
    """The column for a field. In a header that someone typed, a space may follow each comma."""
    heading = _harmless(name)
    if heading in columns:
        return heading
    return next((column for column in columns if column.lstrip() == heading and column not in fields), heading)


def _cell(value: bytes, layout: Layout) -> str:
    match kind_of(value):
        case "null":
            return ""
        case "number":
            return value.decode().replace(".", layout.decimal_mark)
        case _:
            return _harmless(text_of(value))


def _harmless(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = _INNER_FORMULA.sub("'", text)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def _encoding_of(content: Content) -> str:
    if not (first := _NON_ASCII.search(content)):
        return "ascii"
    if content[:3] == codecs.BOM_UTF8:
        return "utf-8"
    # From the start of the first such word, to the end of a row: no letter may be cut in two.
    end = content.find(b"\n", first.start() + 4096)
    return codec_of(guess_encoding(content[max(first.start() - 32, 0) : end if end > 0 else len(content)]))


def _can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True
