"""A spider's own counters, with the methods of Scrapy's stats collector."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from crawler.base.errors import UsageError
from crawler.base.logs import scrub

Kind = Literal["sum", "last", "max", "min"]
# The stores keep a counter in 64 bits, and Redis's scripts pass it through a double.
_LARGEST_COUNT = 2**53


class Gauge(NamedTuple):
    """One process's figure that the store cannot just add to, and how it combines with other processes'."""

    kind: Kind
    value: Any
    at: float


class SpiderStats:
    """`self.stats` in a spider. What it reads back is this process's part; the summary has the whole job's."""

    def __init__(self) -> None:
        self.has_news = False
        self._values: dict[str, Any] = {}
        self._counts: Counter[str] = Counter()
        self._gauges: dict[str, Gauge] = {}
        self._gauges_changed = False

    def inc_value(self, key: str, count: float = 1, start: float = 0) -> None:
        """Add to a figure, which is summed over the job."""
        name = _name(key)
        if not isinstance(count, int):
            count = float(count)
        step = count if name in self._values else start + count
        self._values[name] = self._values.get(name, 0) + step
        if isinstance(step, int) and abs(step) < _LARGEST_COUNT:
            self._counts[name] += step
            self.has_news = True
        else:
            earlier = self._gauges.get(name)
            self._note(
                name, "sum" if earlier is None else earlier.kind, float(step) + (earlier.value if earlier else 0)
            )

    def set_value(self, key: str, value: Any) -> None:
        """Set a figure. The job keeps the value that was set last, plus whatever `inc_value` has added."""
        self._replace(_name(key), "last", value)

    def max_value(self, key: str, value: Any) -> None:
        """Keep the greatest of a figure's values."""
        name = _name(key)
        if name not in self._values or value > self._values[name]:
            self._replace(name, "max", value)

    def min_value(self, key: str, value: Any) -> None:
        """Keep the least of a figure's values."""
        name = _name(key)
        if name not in self._values or value < self._values[name]:
            self._replace(name, "min", value)

    def get_value(self, key: str, default: Any = None) -> Any:
        return self._values.get(_name(key), default)

    def get_stats(self) -> dict[str, Any]:
        return dict(self._values)

    def drain(self) -> tuple[dict[str, int], dict[str, Gauge] | None]:
        """What was counted since the last call, and all the gauges if one of them has changed."""
        counts, gauges = dict(self._counts), self._gauges if self._gauges_changed else None
        self._counts.clear()
        self.has_news = self._gauges_changed = False
        return counts, gauges

    def _replace(self, name: str, kind: Kind, value: Any) -> None:
        earlier, gauge = self._values.get(name), self._gauges.get(name)
        self._note(name, kind, value)
        # What this process had counted is replaced too.
        if isinstance(earlier, int | float) and (counted := round(earlier - _number(gauge and gauge.value))):
            self._counts[name] -= counted
        self._values[name] = value

    def _note(self, name: str, kind: Kind, value: Any) -> None:
        try:
            stored = msgspec.json.decode(msgspec.json.Encoder(decimal_format="number").encode(value))
        except (TypeError, ValueError):
            raise UsageError(f"the stat {name!r} cannot hold a {type(value).__name__}; give a number or text") from None
        self._gauges[name] = Gauge(kind, scrub(stored) if isinstance(stored, str) else stored, time.time())
        self.has_news = self._gauges_changed = True


def job_stats(counts: Mapping[str, int], processes: Iterable[Mapping[str, Gauge]]) -> dict[str, Any]:
    """The whole job's figures, by name."""
    merged: dict[str, Any] = {}
    gauges = sorted(((name, gauge) for each in processes for name, gauge in each.items()), key=lambda pair: pair[1].at)
    for name, (kind, value, _) in gauges:
        pair = (merged.get(name), value)
        comparable = all(isinstance(each, int | float) for each in pair) or all(isinstance(each, str) for each in pair)
        combine: Any = {"sum": sum, "max": max, "min": min}.get(kind)
        merged[name] = combine(pair) if combine and comparable else value
    for name, count in counts.items():
        if count or name not in merged:
            merged[name] = _number(merged.get(name)) + count
    return dict(sorted(merged.items()))


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _name(key: object) -> str:
    return str(key).encode(errors="replace").decode()
