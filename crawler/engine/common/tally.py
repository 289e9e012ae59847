"""What this process has counted and noted since its last batch to the job."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec import msgpack

from crawler.base.logs import redact_url, scrub
from crawler.broker.exits import Exit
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
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def tier_of(exit: Exit | None) -> str:
    return exit.proxy.tier if exit else "direct"


class Tally:
    def __init__(self, node: str) -> None:
        self.counters: Counter[str] = Counter()
        self.notes: dict[tuple[NoteGroup, str], bytes] = {}
        self.attempts = self.good = 0
        self.now: Callable[[], int] = lambda: 0
        self._node = node
        self._fields: dict[str, str] = {}
        self._serials: Counter[str] = Counter()

    def attempt(self, exit: Exit | None, outcome: Outcome) -> None:
        self.counters[f"attempt:{outcome}:{tier_of(exit)}:{(exit and exit.proxy.country) or ''}"] += 1
        self.attempts += 1
        self.good += outcome in GOOD

    def item(self, fields: dict[str, Any]) -> None:
        counters, known = self.counters, self._fields
        counters["scraped"] += 1
        for name, value in fields.items():
            if name not in known and len(known) < _MOST_FIELDS:
                known[name] = f"field:{name}".encode(errors="replace").decode()
            if name in known:
                counters[known[name]] += value not in _EMPTY

    def note(self, group: NoteGroup, key: str, value: object) -> None:
        self.notes[group, key] = msgpack.encode(value)

    def _ring(self, name: str, size: int) -> str:
        self._serials[name] += 1
        return f"{name} {self._serials[name] % size}"

    def event(self, kind: EventKind, detail: str = "", node: str = "") -> None:
        self.note(
            "events", self._ring(self._node, EVENTS_PER_NODE), Event(self.now(), node or self._node, kind, detail)
        )

    def refusal(self, response: Response, rule: str, reason: str, exit: Exit | None) -> None:
        self.counters[f"ban:{rule}"] += 1
        label = exit.label if exit else "direct"
        page = KeptPage(
            self.now(), redact_url(response.url), response.status, scrub(reason), label, response.body[:PAGE_BYTES]
        )
        self.note("pages", self._ring(rule, PAGES_PER_RULE), page)

    def drain(self) -> tuple[list[tuple[str, int]], list[tuple[NoteGroup, str, bytes]]]:
        counters, notes = list(self.counters.items()), [(*key, value) for key, value in self.notes.items()]
        self.counters.clear()
        self.notes.clear()
        return counters, notes
