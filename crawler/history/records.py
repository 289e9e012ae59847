"""What goes into a history, and what comes out of it."""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from crawler.history.values import decode, is_price, label_of, number_of, title_of
from crawler.settings.schema import ChangeKind, HistorySettings

Status = Literal["open", "baseline", "finished", "partial", "rejected", "abandoned"]
"""Only `baseline`, `finished` and `partial` runs have been applied to the items' state."""

APPLIED = "('baseline', 'finished', 'partial')"
"""Those, for SQL."""


class Watch(NamedTuple):
    """One spider with one set of arguments. Its runs are compared with each other, and with no others."""

    name: str
    spider: str
    arguments: str
    """As JSON, without secrets."""
    key: tuple[str, ...] | Callable[[dict[str, Any]], Any]
    """The fields that make up an item's key, or what gives the key for an item."""
    settings: HistorySettings


class Outcome(NamedTuple):
    """How a job ended, as far as its history cares."""

    at: str
    items: int
    cut_short: str = ""
    """What stopped or capped it, as in "it was cancelled"."""
    doubt: str = ""
    """Why it may have missed items that are still there, as in "3 requests failed"."""
    failed_checks: str = ""


class Run(NamedTuple):
    """A row of `history_runs`."""

    id: int
    watch: str
    spider: str
    arguments: str
    job: str
    uid: str
    status: Status
    started: str
    finished: str | None
    items: int
    note: str


class Change(NamedTuple):
    """One thing that happened to an item. `key`, `old`, `new` and `data` are JSON text."""

    item: int
    key: str
    change: ChangeKind
    field: str | None
    old: str | None
    new: str | None
    at: str
    low: bool
    """The price has never been lower."""
    data: str
    """The whole item."""

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = decode(self.data)
        return fields

    @property
    def title(self) -> str:
        return title_of(self.fields)

    @property
    def label(self) -> str:
        return label_of(self.key)

    @property
    def share(self) -> Decimal | None:
        """By what part of its old value a number grew; negative if it fell."""
        old, new = number_of(decode(self.old)), number_of(decode(self.new))
        return (new - old) / abs(old) if old and new is not None else None

    @property
    def drop(self) -> Decimal:
        """By what part the price fell, or 0."""
        share = self.share
        return -share if share and share < 0 and is_price(self.field, self.fields) else Decimal(0)


def timestamp(seconds: float) -> str:
    """Times are stored as text, in UTC, and so sort as they should in either database."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
