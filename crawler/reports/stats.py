"""What this process has counted and noted since it last reported to the job."""

from collections import Counter
from collections.abc import Callable
from secrets import token_hex
from typing import Any

from msgspec import msgpack

from crawler.base.counters import SpiderStats
from crawler.base.logs import redact_url, scrub
from crawler.proxies import Proxy
from crawler.reports.records import (
    EVENTS_PER_NODE,
    GOOD,
    PAGE_BYTES,
    PAGES_PER_RULE,
    Event,
    EventKind,
    KeptPage,
    Outcome,
)
from crawler.store.job import NoteGroup
from crawler.web import Response

_MOST_FIELDS = 200
_MOST_DROP_REASONS = 20
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def _tier_of(proxy: Proxy | None) -> str:
    return proxy.tier if proxy else "direct"


class Stats:
    """Counters and notes, named as `records.py` describes. `drain` takes them for the next batch to the store."""

    def __init__(self, node: str, now: Callable[[], int], spider: SpiderStats | None = None) -> None:
        self.spider = spider or SpiderStats()
        self.counters: Counter[str] = Counter()
        self.notes: dict[tuple[NoteGroup, str], bytes] = {}
        self.attempts = self.good = 0
        """This process's own totals, which are never drained."""
        self._node, self._now = node, now
        self._fields: dict[str, str] = {}
        self._serials: Counter[str] = Counter()
        self._drop_reasons: set[str] = set()
        # A node that is restarted keeps its name, and must not replace what it reported before.
        self._gauges_key = token_hex(8)

    def attempt(self, proxy: Proxy | None, outcome: Outcome) -> None:
        self.counters[f"attempt:{outcome}:{_tier_of(proxy)}:{(proxy and proxy.country) or ''}"] += 1
        self.attempts += 1
        self.good += outcome in GOOD

    def traffic(self, proxy: Proxy | None, size: int) -> None:
        if size:
            self.counters[f"bytes:{_tier_of(proxy)}"] += size

    def item(self, fields: dict[str, Any]) -> None:
        counters, known = self.counters, self._fields
        counters["scraped"] += 1
        for name, value in fields.items():
            if name not in known and len(known) < _MOST_FIELDS:
                known[name] = f"field:{name}".encode(errors="replace").decode()
            if name in known:
                counters[known[name]] += value not in _EMPTY

    def drop(self, reason: str) -> None:
        """Count a dropped item. Reasons often quote their item, so only the first few different ones are kept."""
        reason = " ".join(scrub(reason).split())[:100].encode(errors="replace").decode()
        if len(self._drop_reasons) < _MOST_DROP_REASONS:
            self._drop_reasons.add(reason)
        self.counters["dropped"] += 1
        self.counters[f"dropped:{reason if reason in self._drop_reasons else 'other reasons'}"] += 1

    def note(self, group: NoteGroup, key: str, value: object) -> None:
        self.notes[group, key] = msgpack.encode(value)

    def event(self, kind: EventKind, detail: str = "", node: str = "") -> None:
        event = Event(self._now(), node or self._node, kind, detail)
        self.note("events", self._next_key(self._node, EVENTS_PER_NODE), event)

    def refusal(self, response: Response, rule: str, reason: str, exit: str) -> None:
        """Count a refusal, and keep its page for the monitor. `exit` is a label."""
        self.counters[f"ban:{rule}"] += 1
        self.keep_page(response, rule, reason, exit)

    def keep_page(self, response: Response, rule: str, reason: str, exit: str) -> None:
        url, body = redact_url(response.url), response.body[:PAGE_BYTES]
        page = KeptPage(self._now(), url, response.status, scrub(reason), exit, body)
        self.note("pages", self._next_key(rule, PAGES_PER_RULE), page)

    def drain(self) -> tuple[list[tuple[str, int]], list[tuple[NoteGroup, str, bytes]]]:
        if self.spider.has_news:
            counts, gauges = self.spider.drain()
            self.counters.update({f"stat:{name}": count for name, count in counts.items()})
            if gauges:
                self.note("stats", self._gauges_key, gauges)
        counters, notes = list(self.counters.items()), [(*key, value) for key, value in self.notes.items()]
        self.counters.clear()
        self.notes.clear()
        return counters, notes

    def _next_key(self, name: str, size: int) -> str:
        """Keys are reused in turn, so that only the last `size` notes of a name are kept."""
        self._serials[name] += 1
        return f"{name} {self._serials[name] % size}"
