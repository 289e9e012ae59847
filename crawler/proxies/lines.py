"""Reads one line of a plain list: its proxies, their options and a trailing comment."""

import csv
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from crawler.base.textfiles import guess_delimiter
from crawler.proxies.fields import OPTIONS, SCHEMES, BadEntry, host_or_none, read_scheme, squash
from crawler.proxies.proxy import Proxy
from crawler.proxies.spellings import BARE_NAME, likeness, read_spelling

MAX_LINE = 8192

_SEPARATORS = re.compile(r"[\s,;|]+")
_NOT_PLAIN = re.compile(r"""[\s,;|"']""")
_COMMENT = re.compile(r"\s(?:#|//)")
_TALLY = re.compile(r"(?!localhost)[^\W\d]+\s*:\s+[0-9]+")  # "Total: 100" is no host and port.
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1[,;]*""")
_OPTION_NAMES = {squash(name): name for name in OPTIONS} | {"site": "sites"}
# After a space any word with "=" is an option. After punctuation, which passwords hold too, only a known one.
_FIRST_OPTION = re.compile(rf"\s[A-Za-z_-]+\s*=|[,;|](?:{'|'.join(OPTIONS)})=", re.IGNORECASE)
_OPTION = re.compile(r"[\s,;|]([A-Za-z_-]+)\s*=")


def read_line(line: str) -> list[Proxy]:
    if len(line) > MAX_LINE:
        raise BadEntry(f"longer than {MAX_LINE} characters; put each proxy on a line of its own")
    if not _NOT_PLAIN.search(line):
        return [read_spelling(line)]
    line = _unquoted(_COMMENT.split(line, maxsplit=1)[0].rstrip())
    if not (start := _FIRST_OPTION.search(line)):
        return _read_proxies(line)
    options = _read_options(line[start.start() :])
    spelling = line[: start.start()].rstrip()
    if line[start.start()].isspace() and re.search(r"[,;|]\s+[A-Za-z_-]+\s*=", line[start.end() :]):
        # The options are separated by punctuation, so the mark before the first is no part of a password.
        spelling = spelling.rstrip(",;|")
    return [replace(proxy, **options) for proxy in _read_proxies(_unquoted(spelling))]


def _unquoted(text: str) -> str:
    return quoted[2].strip() if (quoted := _QUOTED.fullmatch(text)) else text


@lru_cache(maxsize=256)
def _read_options(text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    parts = _OPTION.split(text)
    for word, written in zip(parts[1::2], parts[2::2], strict=True):
        name = _OPTION_NAMES.get(squash(word))
        if name is None:
            close = get_close_matches(word.lower(), OPTIONS, n=1)
            advice = f"did you mean {close[0]}=?" if close else f"the options are {', '.join(OPTIONS)}"
            raise BadEntry(f"unknown option; {advice}")
        if name in options:
            raise BadEntry(f"{name}= is given twice")
        if not (value := _unquoted(written.strip(" \t,;|"))):
            raise BadEntry(f"{name}= has no value")
        if name == "country" and not re.fullmatch("[A-Za-z]{2}", value):
            raise BadEntry("country must be a two-letter code, such as de")
        options[name] = OPTIONS[name](value)
    return options


def _read_proxies(text: str) -> list[Proxy]:
    if not _SEPARATORS.search(text):
        return [read_spelling(text)]
    if _TALLY.fullmatch(text):
        raise BadEntry("not a proxy; remove it, or start it with #")
    text = re.sub(r"\s+([:@])\s*|([:@])\s+", r"\1\2", text)
    pieces = [_unquoted(piece) for piece in _SEPARATORS.split(text) if piece]
    if len(pieces) > 1:
        with suppress(BadEntry):
            several = [read_spelling(piece) for piece in pieces]
            if all(likeness(proxy.host) != BARE_NAME for proxy in several):
                return several
    if not re.search(r"\s", text):
        with suppress(BadEntry):
            return [read_spelling(text)]  # The punctuation is part of a password.
    return [_read_cells(text)]


def _read_cells(text: str) -> Proxy:
    """A row of a table without a header, such as `host;port;user;pass`."""
    mark = guess_delimiter(text)
    row = next(csv.reader([text], delimiter=mark, skipinitialspace=True)) if mark else text.split()
    return read_cells([cell.strip() for cell in row if cell.strip()])


def read_cells(cells: list[str]) -> Proxy:
    """Fields in the order of a spelling, with the scheme first or last if there is one."""
    scheme = None
    if len(cells) > 1 and cells[0].lower() in SCHEMES:
        scheme, *cells = cells
    elif len(cells) in (2, 3, 5) and cells[-1].lower() in SCHEMES:
        *cells, scheme = cells
    if len(cells) == 1:
        proxy = read_spelling(cells[0])
    else:
        proxy = read_spelling(":".join(f"[{cell}]" if _is_ipv6(cell) else cell for cell in cells))
        # A spare cell must not end up in the password, nor "Proxies 2026" be taken for an address.
        password = proxy.password or ""
        whole = ":" not in password or password in cells
        if not whole or likeness(proxy.host) == BARE_NAME:
            raise BadEntry(
                "cannot tell which field is which; add a header row, or write http://user:pass@host:port "
                "(a space is %20) with options as name=value"
            )
    return replace(proxy, scheme=read_scheme(scheme)) if scheme else proxy


def _is_ipv6(cell: str) -> bool:
    return ":" in cell and "[" not in cell and host_or_none(cell) is not None
