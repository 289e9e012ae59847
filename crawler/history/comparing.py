"""Comparing the items that a run has staged with their present state."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from crawler.history.database import Database, Row
from crawler.history.records import Change, Run
from crawler.history.values import decode, differences, encode, is_price, number_of
from crawler.settings.schema import HistorySettings


class Sighting(NamedTuple):
    """A staged item, and how it differs from its state."""

    staged: int
    key: str
    fingerprint: bytes
    digest: bytes
    data: str
    item: int
    """0 for an item that is new."""
    back: bool
    fields: list[Change]
    """A change for each compared field that differs."""

    def announcements(self, at: str) -> list[Change]:
        """An item that is new or back is announced once, whatever its fields say."""
        if self.item and not self.back:
            return self.fields
        return [Change(self.item, self.key, "back" if self.item else "new", None, None, None, at, False, self.data)]


def sightings(database: Database, run: Run, settings: HistorySettings, at: str) -> Iterator[list[Sighting]]:
    """A few hundred at a time, in the order of their arrival."""
    for chunk in database.chunks("SELECT id, key, fingerprint, digest, data FROM history_staged WHERE run = ?", run.id):
        staged = {row[2]: row for row in chunk}
        query = "SELECT fingerprint, id, gone, data FROM history_items WHERE fingerprint IN (...)"
        states = {row[0]: row[1:] for row in database.among(query, list(staged))}
        lows = _past_lows(database, [state[0] for state in states.values()])
        yield [_compare(row, states.get(fingerprint), lows, settings, at) for fingerprint, row in staged.items()]


def _compare(
    staged: Row, state: Row | None, lows: dict[tuple[int, str], Decimal], settings: HistorySettings, at: str
) -> Sighting:
    id, key, fingerprint, digest, data = staged
    if not state:
        return Sighting(id, key, fingerprint, digest, data, 0, False, [])
    item, gone, before = state
    now, changes = decode(data), []
    for name, old, new in differences(decode(before), now, settings):
        field = name.replace("\0", "\ufffd")  # PostgreSQL's text cannot hold it.
        earlier = [number for number in (_price_of(old), lows.get((item, field))) if number is not None]
        price = _price_of(new) if is_price(field, now) else None
        low = price is not None and bool(earlier) and price < min(earlier)
        changes.append(Change(item, key, "changed", field, encode(old), encode(new), at, low, data))
    return Sighting(id, key, fingerprint, digest, data, item, bool(gone), changes)


def _price_of(value: object) -> Decimal | None:
    """Shops show 0 for what is not on sale. As a low, it would hide every real one after it."""
    return number_of(value) or None


def _past_lows(database: Database, items: list[int]) -> dict[tuple[int, str], Decimal]:
    """For each of these items' fields, the least of the prices that it held before its present value."""
    lows: dict[tuple[int, str], Decimal] = defaultdict(lambda: Decimal("Infinity"))
    for item, field, old in database.among("SELECT item, field, old FROM history_changes WHERE item IN (...)", items):
        if (number := _price_of(decode(old))) is not None:
            lows[item, field] = min(lows[item, field], number)
    return lows
