"""Reading a history: its runs, their changes, and one item over time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import DecodeError, json

from crawler.base.errors import OutputError, UsageError
from crawler.history.closing import has_baseline
from crawler.history.comparing import sightings
from crawler.history.database import Database, Row
from crawler.history.records import Change, Run
from crawler.history.staging import fingerprint_of
from crawler.history.targets import open_database
from crawler.history.values import decode, encode, shown
from crawler.settings.schema import HistorySettings

_CHANGES = (
    "SELECT id, item, key, change, field, old, new, at, low,"
    " (SELECT data FROM history_items WHERE history_items.id = item) FROM history_changes"
)
_ITEMS = "SELECT id, watch, key, gone, first_run, data FROM history_items"


class Item(NamedTuple):
    """An item's present state. `key` and `data` are JSON text."""

    id: int
    watch: str
    key: str
    gone: int
    first_run: int
    data: str


class History:
    """Reads a history. It needs no lock: a run is applied in one transaction, and never changes after that."""

    def __init__(self, database: Database) -> None:
        self._database, self.label = database, database.label

    def runs(self) -> list[Run]:
        """In the order in which they ended or, if they have not, started."""
        return [
            Run(*row)
            for row in self._database.rows("SELECT * FROM history_runs ORDER BY coalesce(finished, started), id")
        ]

    def changes(self, run: Run, settings: HistorySettings | None = None) -> Iterator[Change]:
        """What a run announced. For one that is still open, the changes so far, among which none is `gone`."""
        if run.status != "open":
            for chunk in self._database.chunks(f"{_CHANGES} WHERE run = ? AND announced = 1", run.id):
                yield from map(_change, chunk)
        elif has_baseline(self._database, run):
            for found in sightings(self._database, run, settings or self._settings(run), run.started):
                yield from (change for one in found for change in one.announcements(run.started))

    def item(self, id: int) -> Item | None:
        return next((Item(*row) for row in self._database.rows(f"{_ITEMS} WHERE id = ?", id)), None)

    def find(self, text: str) -> list[Item]:
        """The items with this key. Of a key with several parts, any may be given, with commas between them."""
        keys = {encode(text)}
        with suppress(DecodeError):
            keys.add(encode(decode(text)))
        watches = self._database.rows("SELECT DISTINCT watch FROM history_runs")
        marks = [fingerprint_of(watch, key.encode()) for (watch,) in watches for key in keys if key]
        if exact := sorted(self._database.among(f"{_ITEMS} WHERE fingerprint IN (...)", marks)):
            return [Item(*row) for row in exact]
        parts = [part.strip() for part in text.split(",")]
        longest = (encode(max(parts, key=len)) or "")[1:-1]
        candidates = self._database.chunks(f"{_ITEMS} WHERE key LIKE ? ESCAPE '!'", f"[%{_literal(longest)}%")
        return [Item(*row) for chunk in candidates for row in chunk if _has_parts(row[2], text, parts)]

    def search(self, text: str, limit: int) -> list[Item]:
        """Items that hold the text in some field, as typed or in one of the usual capitalisations."""
        spellings = {(encode(one) or "")[1:-1] for one in (text, text.lower(), text.capitalize(), text.upper())}
        condition = " OR ".join(["lower(data) LIKE lower(?) ESCAPE '!'"] * len(spellings))
        patterns = [f"%{_literal(spelling)}%" for spelling in spellings]
        rows = self._database.rows(f"{_ITEMS} WHERE {condition} ORDER BY id LIMIT ?", *patterns, limit)
        return [Item(*row) for row in rows]

    def timeline(self, item: Item) -> list[Change]:
        """An item's changes, from its first sighting. Each change's `data` is the item as that run left it."""
        fields: dict[str, Any] = decode(item.data)
        timeline = []
        changes = map(_change, self._database.rows(f"{_CHANGES} WHERE item = ? ORDER BY id DESC", item.id))
        for _, of_one_run in groupby(changes, key=lambda change: change.at):
            data = encode(fields) or ""
            for change in of_one_run:
                timeline.append(change._replace(data=data))
                if change.field is not None:
                    fields[change.field] = decode(change.old)
        if not (timeline and timeline[-1].change == "new"):
            at = self._database.value("SELECT finished FROM history_runs WHERE id = ?", item.first_run)
            timeline.append(Change(item.id, item.key, "new", None, None, None, at, False, encode(fields) or ""))
        return timeline[::-1]

    def _settings(self, run: Run) -> HistorySettings:
        stored = self._database.value("SELECT value FROM history_meta WHERE name = ?", f"settings {run.watch}")
        return json.decode(stored or "{}", type=HistorySettings)


@contextmanager
def read_history(target: str, state_dir: Path) -> Iterator[History]:
    try:
        with closing(open_database(target, state_dir, writing=False)) as database:
            if not database.holds_history():
                problem = (
                    "There is no file" if database.file and not database.file.exists() else "There is no history in"
                )
                raise UsageError(f"{problem} {database.label}. A run with -o history:{database.label} makes one.")
            yield History(database)
    except OutputError as error:
        raise UsageError(str(error)) from None


def _change(row: Row) -> Change:
    _, item, key, change, field, old, new, at, low, data = row
    return Change(item, key, change, field, old, new, at, bool(low), data or "{}")


def _literal(text: str) -> str:
    """Text that LIKE takes as it is."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def _has_parts(key: str, whole: str, parts: list[str]) -> bool:
    present = {shown(part) for part in decode(key) if part is not None}
    return whole in present or present.issuperset(parts)
