"""Reads a whole proxy list: tells its format, skips what is no entry, and names the entries that are bad."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from crawler.base.errors import UsageError
from crawler.base.textfiles import decode_text
from crawler.proxies import documents
from crawler.proxies.fields import OPTIONS, BadEntry
from crawler.proxies.lines import MAX_LINE, read_line
from crawler.proxies.proxy import DEFAULT_TIER, Proxy
from crawler.proxies.records import is_field_name
from crawler.proxies.tables import Table

T = TypeVar("T")

_MAX_PROBLEMS = 5
_DEFAULTS = Proxy("http", "", 0, tier="")
"""An entry as it is read. Its tier is filled in last, since the caller chooses the default."""
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060]")
_NO_ENTRY = re.compile(r"""["']?#|//|```|;\s(?!.*;)|[\s,;|"'=*_-]*$""")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_ADDRESS_LIKE = re.compile(
    r"""
    [0-9]+(?:\.[0-9]+){3}                       # an IPv4 address, even a wrong one
    | (?<![^\s:@,;])[^\W\d_][^\s:]{0,253}:[0-9]{2,5}(?![0-9])  # name:port, but not a time of day
    | ^[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*:[0-9]+\b  # an IPv6 address without brackets
    | ^[^\s,;]*(?:\w\.[^\W\d]|@|://|\]:|[^\W\d]:\S)   # a first word that is trying to be an address
    """,
    re.VERBOSE,
)


def parse_proxy(line: str, tier: str = DEFAULT_TIER) -> Proxy:
    """One proxy in any spelling, with its options."""
    try:
        first, *others = read_line(line.strip())
    except (BadEntry, csv.Error) as error:
        raise UsageError(f"cannot read the proxy: {error}") from None
    if others:
        raise UsageError("cannot read the proxy: expected one, found several")
    return replace(first, tier=first.tier or tier)


def parse_proxies(data: bytes | str, name: str, tier: str = DEFAULT_TIER) -> list[Proxy]:
    """The proxies of a text, CSV or JSON list, in order and each once. `name` is used in messages."""
    text = decode_text(data, name) if isinstance(data, bytes) else re.sub(r"\r\n?", "\n", data)
    text = _INVISIBLE.sub("", text)
    if text.lstrip().startswith("<"):
        raise UsageError(f"{name} is a web page or XML, not a proxy list; export the list as text, CSV or JSON")
    # Comment lines are blanked, not removed, so that line numbers hold.
    document = _COMMENT_LINE.sub("", text)
    proxies = _distinct(_read_json(document, name) if documents.is_json(document) else _read_text(text, name))
    return [replace(proxy, tier=proxy.tier or tier) for proxy in proxies]


def _read_json(text: str, name: str) -> list[Proxy]:
    try:
        entries = list(documents.find_entries(text))
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise UsageError(f"{name}: the JSON is nested too deeply to be a proxy list") from None
    if not entries and not re.search(r"\[\s*\]|^\s*\{\s*\}", text):
        raise UsageError(f"{name}: the JSON holds no proxies; expected a list of them, each with host and port")
    return _read_all(enumerate(entries, 1), documents.read_entry, f"{name}, entry")


def _read_text(text: str, name: str) -> list[Proxy]:
    lines = list(enumerate(text.split("\n"), 1))
    title = None
    for number, line in lines:
        if table := Table.from_header(line):
            rows = (row for row in table.rows(lines[number:]) if _is_content(row[1]))
            return _read_all(rows, table.read_row, f"{name}, line")
        if not _is_content(line):
            continue
        if not _is_title(line.strip()):
            entries = [(at, entry.strip()) for at, entry in lines[number - 1 :] if _is_content(entry)]
            return _read_all(_without_terminators(entries), read_line, f"{name}, line")
        title = None if _is_legend(line) else number
    if title:
        raise UsageError(f"{name}, line {title}: not a proxy; write one per line, such as host:port")
    return []


def _is_content(line: str) -> bool:
    return not _NO_ENTRY.match(line.strip())


def _is_legend(line: str) -> bool:
    """A line such as `host:port:user:pass`."""
    return all(map(is_field_name, re.findall(r"\w+", line)))


def _is_title(line: str) -> bool:
    if len(line) > MAX_LINE:
        return False
    if " " in line and not re.search(r"[0-9:@=,;]", line):  # Prose, though it may start with the vendor's domain.
        return True
    if _ADDRESS_LIKE.search(line):
        return _is_legend(line)
    try:
        read_line(line)
    except (BadEntry, csv.Error):
        return True
    return False


def _without_terminators(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Drops a mark that ends every line: one password may end in ";", but not all of them."""
    endings = {line[-1] for _, line in lines[: max(len(lines) - 1, 2)]}
    mark = endings.pop() if len(lines) > 1 and endings in ({";"}, {","}) else ""
    return ((number, line.rstrip(mark)) for number, line in lines)


def _read_all(entries: Iterable[tuple[int, T]], read: Callable[[T], list[Proxy]], where: str) -> list[Proxy]:
    proxies: list[Proxy] = []
    problems: list[str] = []
    for number, entry in entries:
        try:
            proxies += read(entry)
        except (BadEntry, csv.Error) as error:
            if len(problems) == _MAX_PROBLEMS:
                problems.append("and more after these")
                break
            problems.append(f"{where} {number}: {error}")
    if problems:
        raise UsageError("\n".join(problems))
    return proxies


def _distinct(proxies: list[Proxy]) -> list[Proxy]:
    """A repeated proxy keeps its first place; a repeat supplies only the options that were left unsaid."""
    seen: dict[tuple[object, ...], Proxy] = {}
    for proxy in proxies:
        key = (proxy.host, proxy.port, proxy.username, proxy.password)
        first = seen.setdefault(key, proxy)
        if first != proxy:
            unsaid = (option for option in OPTIONS if getattr(first, option) == getattr(_DEFAULTS, option))
            seen[key] = replace(first, **{option: getattr(proxy, option) for option in unsaid})
    return list(seen.values())
