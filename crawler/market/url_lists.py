"""Lists of page URLs, as people type them and spreadsheets save them."""

import csv
import io
import re

from crawler.base.errors import UsageError
from crawler.base.textfiles import guess_delimiter, read_text
from crawler.web import urls

_URL = re.compile(
    r"""(?:[-*•] |\d+[.)] |=HYPERLINK\()?["'<]?(https?://\S+?|(?:[\w-]+\.)+[a-z]{2,}/\S*?)["'>)]?""", re.I
)
_COMMENT = re.compile(r"(?im)^[ \t]*(?:#(?![,;\t]).*|sep=.|```\w*)$|[ \t]+# .*$")
_URL_HEADING = re.compile(r"(?:product|page|item)?[ _]?(?:urls?|links?)|ссылка(?: на товар)?|адрес", re.IGNORECASE)
_TOTAL = re.compile(r"(?:total|итого|всего):?", re.IGNORECASE)

Row = tuple[int, list[str]]


def read_urls(path: str) -> list[str]:
    """The URLs in a file, each once: one a line, or a table with a column of them."""
    text = _COMMENT.sub("", read_text(path))
    if re.match(r'\s*[\[{]\s*["{]', text):
        raise UsageError(f"{path} is JSON. Put one URL on each line, or save it as CSV.")
    rows = _rows(text, path)
    first = next((n for n, (_, cells) in enumerate(rows) if any("/" in c and "." in c for c in cells)), len(rows))
    headings, rows = [cells for _, cells in rows[:first]], rows[first:]
    if not rows:
        raise UsageError(f"{path} holds no URLs. Put one on each line, such as https://shop.example/kettle.")
    if len(rows) == 1 and not headings and all(map(_url, rows[0][1])):
        rows = [(rows[0][0], [cell]) for cell in rows[0][1]]
    column = _column(headings, rows, path)
    found = []
    for line, cells in rows:
        cell = "".join(cells[column : column + 1])
        if url := _url(cell):
            found.append(url)
        # Files that were joined repeat their heading, and a table may end with its sums.
        elif cells not in headings and not _TOTAL.fullmatch(cells[0]):
            shown = f"{urls.shown(cell)} is not a URL" if cell else "the URL is missing"
            raise UsageError(f"{path}, line {line}: {shown}. Correct or remove the line.")
    return list(dict.fromkeys(found))


def _rows(text: str, path: str) -> list[Row]:
    """The lines that hold something, as cells, with their line numbers."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    delimiter = guess_delimiter(text) or "\t"
    # URLs have commas and semicolons too. A mark parts columns only if every line has it, or a heading.
    bare = [line for line in lines if re.fullmatch(r"https?://\S+", line)]
    if (
        bare
        and delimiter not in " ".join(line for line in lines if line not in bare)
        and not _is_table(bare, delimiter)
    ):
        delimiter = "\t"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip().rstrip(",;") for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Save it as CSV or plain text.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _is_table(lines: list[str], mark: str) -> bool:
    """Whether a mark is followed on every line by another URL, or by a cell that could not be the rest of one."""
    rests = [line.partition(mark)[2] if mark in line else "/" for line in lines]
    return all(rest.startswith("http") or not re.search(r"[/=]|\.[a-z]{3,4}$", rest) for rest in rests)


def _column(headings: list[list[str]], rows: list[Row], path: str) -> int:
    for cells in reversed(headings):
        for column, cell in enumerate(cells):
            if _URL_HEADING.fullmatch(cell):
                return column
    columns = sorted({column for _, cells in rows for column, cell in enumerate(cells) if _url(cell)}) or [0]
    if len(columns) > 1:
        numbers = " and ".join(str(column + 1) for column in columns)
        raise UsageError(f"{path}: columns {numbers} each hold URLs. Head the right one `url`.")
    return columns[0]


def _url(cell: str) -> str | None:
    found = _URL.fullmatch(cell)
    if found is None or re.match(r"[^?]*[,;]https?://", found[1]):
        return None
    # A bracket at the end is the URL's own, unless one opened the cell.
    text = found[1] + ")" if cell.endswith(")") and "(" in found[1] else found[1]
    try:
        return urls.normalize(text if "://" in text else f"https://{text}")
    except ValueError:
        return None
