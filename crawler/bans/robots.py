"""The rules of one robots.txt, by RFC 9309.

protego reads the groups and matches the rules. Where it departs from the RFC, names and paths are respelt
on their way in; tests/bans/test_robots.py holds each difference.
"""

import re
import string
from functools import lru_cache
from typing import Self
from urllib.parse import quote

from protego import Protego

from crawler.web import charsets

MAX_SIZE = 500 * 1024

# Only these lines are passed on, since protego lets any other split a group.
_RECORD = re.compile(
    r"^[^\S\n]*(user[- ]?agent|allow|dis+al+ow|crawl[- ]?delay|site-?map)(?:[ \t]*:|[ \t])([^#\n]*)", re.I | re.M
)
_TOKEN = re.compile(r"^\*(?!\S)|[\w-]+(?:\.[a-z][\w-]*)*")
_ORIGIN_OR_FRAGMENT = re.compile(r"^[^:/?#]+://[^/?#]*/?|^/|#.*")
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_DECODED = frozenset(string.ascii_letters + string.digits + "-._~:")
# A literal * or $ is escaped, which is the only way for a rule to name one.
_VERBATIM = "%/:?@!&()+,;="
_END = "\0"


class Robots:
    """Which URLs a client may fetch, and how often. `Robots()` allows everything."""

    def __init__(self, rules: Protego | None = None) -> None:
        self._rules = rules
        self.sitemaps = list(rules.sitemaps) if rules else []

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Read any bytes; lines that are not records are ignored."""
        encoding = charsets.sniff(body[:MAX_SIZE], "", markup=False)
        text = charsets.decode(body[: MAX_SIZE + 1], encoding).replace("\r", "\n").replace("\ufeff", "")
        if len(body) > MAX_SIZE:
            text = text.rpartition("\n")[0]  # Half a rule would cover more than its author meant.
        lines = [_respelt(name.lower(), value.strip(), encoding) for name, value in _RECORD.findall(text)]
        return cls(Protego.parse("\n".join(lines)) if lines else None)

    def allows(self, url: str, user_agent: str) -> bool:
        if self._rules is None or (path := "/" + _ORIGIN_OR_FRAGMENT.sub("", url)) == "/robots.txt":
            return True
        return self._rules.can_fetch(_spell(_normalise(path.encode(errors="replace")) + _END), _agent(user_agent))

    def delay(self, user_agent: str) -> float:
        """Crawl-delay in seconds; 0 when there is none."""
        return (self._rules and self._rules.crawl_delay(_agent(user_agent))) or 0.0


def _respelt(name: str, value: str, encoding: str) -> str:
    if name.startswith("user"):
        return f"user-agent: {_agent(value)}"
    if name.startswith("crawl"):
        return f"crawl-delay: {value.replace(',', '.')}"
    if name.startswith("site") or not value:
        return f"{name}: {value}"
    # A site with a legacy encoding may escape its links in that encoding or in UTF-8.
    spellings = {value.encode(), value.encode(charsets.output_codec(encoding), "replace")}
    return "\n".join(f"{'allow' if name == 'allow' else 'disallow'}: {_pattern(rule)}" for rule in spellings)


@lru_cache(maxsize=256)
def _agent(name: str) -> str:
    """`<shopbot>`, of `ShopBot/1.0` and `Mozilla/5.0 (compatible; ShopBot/1.0)`. protego would match a part of it."""
    token = _TOKEN.search(name.lower().rpartition("compatible;")[2])
    return "" if token is None else "*" if token[0] == "*" else f"<{token[0]}>"


def _pattern(rule: bytes) -> str:
    end = _END if rule.endswith(b"$") else ""
    return _spell(_normalise(rule.removesuffix(b"$"), keep="*") + end).replace(_spell("*"), "***")


def _normalise(path: bytes, keep: str = "") -> str:
    """One spelling for all the equivalent ways to escape a path and its query."""
    text = quote(path, safe=_VERBATIM + keep)
    if "%" not in text:
        return text
    before, mark, query = _ESCAPE.sub(_unescape, text).partition("?")
    return before + mark + query.replace("%2F", "/")


def _unescape(escape: re.Match[str]) -> str:
    character = chr(int(escape[0][1:], 16))
    return character if character in _DECODED else escape[0].upper()


def _spell(text: str) -> str:
    """Write each octet as `/xx`, which protego leaves alone.

    Given plain paths it takes `%3F` for `?`, confuses escapes that are not UTF-8, counts `?` as
    three octets when it ranks rules, and lets `Allow: /index.html` allow `/`.
    """
    return "/" + text.encode().hex("/")
