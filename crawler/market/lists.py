"""Lists of product ids and of search phrases, as people type them and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from crawler.base.errors import UsageError
from crawler.base.textfiles import guess_delimiter, read_text

# An id, with the path of its page if it was given as a URL.
Ids = dict[int, str | None]
Row = tuple[int, list[str]]

_ID_HEADINGS = {"id", "ids", "sku", "nm", "nmid", "productid", "itemid", "article", "артикул", "артикулwb"}
_URL_HEADINGS = {"url", "urls", "link", "ссылка"}
_PHRASE_HEADINGS = {"query", "queries", "search", "запрос", "запросы"}
# Spreadsheets group the digits, add decimals, or guard the number with ' or ="".
_NUMBER = re.compile(r"""(?:'|=")?([0-9]{1,18}|[0-9]{1,3}(?:[\s,.'’][0-9]{3}){1,5})(?:[.,]00?)?["']?""")
_COMMAS_IN_A_NUMBER = re.compile(r"^[ \t]*\d{1,3}(?:(?:,\d{3}){2,}|\d*,00?)[ \t]*$", re.MULTILINE)
_TOTAL = re.compile(r"(?:total|итого|всего):?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]?\d*e\+?\d+", re.IGNORECASE)
_LIKE_AN_ID = re.compile(r"\d{5}|^\d+\w*$|\de\+\d|://|www\.", re.IGNORECASE)


def split_ids(text: str, link: re.Pattern[str]) -> Ids:
    """Ids and product URLs separated by commas, semicolons or spaces. `link` finds the id in a URL's path."""
    # A comma may also stand inside a URL's query, which is of no use here.
    text = re.sub(r"\?\S*?(?=[,;](?:https?://|www\.|\d{5,}(?:[,;\s]|$))|\s|$)", "", text)
    return dict(_require(word, link, "ids") for word in re.split(r"[,;\s]+", text) if word)


def read_ids(path: str, link: re.Pattern[str]) -> Ids:
    """The ids in a file: one id or URL a line, or a table with a column of them."""
    text = read_text(path)
    if re.fullmatch(r"\s*\d{5,}(?: +\d{5,})+\s*", text):
        return split_ids(text, link)
    rows = _rows(text, path)
    first = next((n for n, (_, cells) in enumerate(rows) if not _is_heading(cells, link)), len(rows))
    headings, rows = [cells for _, cells in rows[:first]], rows[first:]
    if not rows:
        raise UsageError(f"{path} holds no product ids. Put one id or product URL on each line.")
    column = _named_column(headings)
    if column is None and len(rows) == 1 and not headings and all(_parse(c, link) for c in rows[0][1] if c):
        return dict(_require(cell, link, path) for cell in rows[0][1] if cell)
    if column is None:
        column = _only_column(rows, link, path)
    found: Ids = {}
    for line, cells in rows:
        cell = "".join(cells[column : column + 1])
        # Files that were joined repeat their heading, and a table may end with its sums.
        if cells in headings or (_TOTAL.fullmatch(cells[0]) and _is_no_id(cell, link, found)):
            continue
        id, page = _require(cell, link, f"{path}, line {line}")
        found[id] = found.get(id) or page
    return found


def read_phrases(path: str) -> list[str]:
    """The search phrases in a file, one a line, or a table with a column headed `query`."""
    text = read_text(path)
    lines = [_unquote(line) for line in text.splitlines()]
    table = [cells for _, cells in _rows(text, path)]
    if table and len(table[0]) > 1:
        column = next((n for n, cell in enumerate(table[0]) if cell.lower() in _PHRASE_HEADINGS), None)
        lines = lines if column is None else ["".join(cells[column : column + 1]) for cells in table]
    phrases = [line for line in lines if line and not line.startswith("#")]
    if phrases and phrases[0].lower() in _PHRASE_HEADINGS:
        del phrases[0]
    if not phrases:
        raise UsageError(f"{path} holds no search phrases. Put one on each line.")
    return phrases


def _unquote(line: str) -> str:
    line = " ".join(line.split()).strip(",; ")
    return line[1:-1].replace('""', '"').strip() if re.fullmatch(r'"(?:[^"]|"")*"', line) else line


def _rows(text: str, path: str) -> list[Row]:
    """The lines that hold something, as cells, with their line numbers."""
    text = re.sub(r"(?im)^[ \t]*(?:#(?![,;\t]).*|sep=.|```\w*)$|[ \t]+# .*$", "", text)
    delimiter = "\t" if _COMMAS_IN_A_NUMBER.search(text) else guess_delimiter(text) or "\t"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Save it as CSV or plain text.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _is_heading(cells: list[str], link: re.Pattern[str]) -> bool:
    # A mistyped id in the first line must be reported, not passed over as a title.
    return not any(_parse(cell, link) or _LIKE_AN_ID.search(cell) for cell in cells)


def _is_no_id(cell: str, link: re.Pattern[str], above: Ids) -> bool:
    """A row of sums may add up the ids too. With any other id, Total is a product's name or brand."""
    parsed = _parse(cell, link)
    return parsed is None or parsed[0] == sum(above)


def _named_column(headings: list[list[str]]) -> int | None:
    for cells in reversed(headings):
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        for known in (_ID_HEADINGS - {"id"}, {"id"}, _URL_HEADINGS):
            for column, name in enumerate(names):
                if name in known:
                    return column
    return None


def _only_column(rows: list[Row], link: re.Pattern[str], path: str) -> int:
    def columns(links_only: bool) -> Iterator[int]:
        for _, cells in rows:
            for column, cell in enumerate(cells):
                if (found := _parse(cell, link)) and (found[1] or not links_only):
                    yield column

    candidates = set(columns(links_only=True)) or set(columns(links_only=False)) or {0}
    if len(candidates) > 1:
        numbers = " and ".join(str(column + 1) for column in sorted(candidates))
        raise UsageError(
            f"{path}: columns {numbers} could each hold the product ids. "
            "Head the right one `id`, or put one id on each line."
        )
    return candidates.pop()


def _parse(cell: str, link: re.Pattern[str]) -> tuple[int, str | None] | None:
    if number := _NUMBER.fullmatch(cell):
        id = int(re.sub(r"\D", "", number[1]))
        return (id, None) if id else None
    if re.search(r"\s", cell) or not (match := link.search(cell.partition("?")[0].partition("#")[0])):
        return None
    try:
        return int(match["id"]), urlsplit(cell if "://" in cell or cell[0] == "/" else f"//{cell}").path
    except ValueError:
        return None


def _require(cell: str, link: re.Pattern[str], where: str) -> tuple[int, str | None]:
    if found := _parse(cell, link):
        return found
    if not cell:
        raise UsageError(f"{where}: the id is missing. Fill it in or remove the line.")
    if _ROUNDED.fullmatch(cell):
        raise UsageError(f"{where}: a spreadsheet has rounded the id {cell!r}. Save the column as text.")
    shown = re.sub(r"//[^/]*@", "//", cell)[:100]
    raise UsageError(
        f"{where}: {shown!r} is neither a product id nor a product URL of this site. Correct or remove it."
    )
