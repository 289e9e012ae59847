"""Ending a run: deciding whether it counts, and applying it to the items' state in one transaction."""

from crawler.history.comparing import Sighting, sightings
from crawler.history.database import Database
from crawler.history.records import APPLIED, Change, Outcome, Run, Status
from crawler.history.staging import discard, received, unchanged_ids
from crawler.settings.schema import HistorySettings

MISSES = 3
"""A large catalogue always has a few failed requests, so this many doubtful runs in a row also make an item gone."""


def close_run(database: Database, run: Run, outcome: Outcome, settings: HistorySettings) -> Run:
    """The run as it stands afterwards. The caller holds the transaction."""
    query = f"SELECT * FROM history_runs WHERE watch = ? AND status IN {APPLIED} ORDER BY id DESC LIMIT 1"
    previous = next((Run(*row) for row in database.rows(query, run.watch)), None)
    # A job whose failed requests were retried ends twice. Its second run holds only the items that were added.
    first_part = previous if previous and previous.uid == run.uid else None
    items = received(database, run) + (first_part.items if first_part else 0)
    status: Status
    if outcome.failed_checks:
        # Its items stay staged, since a retry may yet make it pass.
        status, note = "rejected", f"It failed a check, so it announces nothing: {outcome.failed_checks}."
    elif previous and outcome.at < (previous.finished or ""):
        status, note = "abandoned", f"The history already holds a later run, {previous.job}."
        discard(database, run.id)
    else:
        if items < outcome.items and not outcome.cut_short:
            outcome = outcome._replace(cut_short=f"this history received {items:,} of its {outcome.items:,} items")
        status, note = _apply(database, run, previous, outcome, settings)
    run = run._replace(status=status, finished=outcome.at, items=items, note=note)
    statement = "UPDATE history_runs SET status = ?, finished = ?, items = ?, note = ? WHERE id = ?"
    database.rows(statement, status, run.finished, items, note, run.id)
    return run


def has_baseline(database: Database, run: Run) -> bool:
    query = f"SELECT 1 FROM history_runs WHERE watch = ? AND status IN {APPLIED} AND uid != ? LIMIT 1"
    return bool(database.rows(query, run.watch, run.uid))


def _apply(
    database: Database, run: Run, previous: Run | None, outcome: Outcome, settings: HistorySettings
) -> tuple[Status, str]:
    first = not has_baseline(database, run)
    if first and (outcome.cut_short or outcome.doubt) and not received(database, run):
        return "abandoned", "It stored nothing, so it is not the baseline."
    update = _Update(database, run, outcome.at, announce=not first)
    for id in unchanged_ids(database, run):
        update.seen[id] = True
    for chunk in sightings(database, run, settings, outcome.at):
        update.add(chunk)
    _drop_earlier_runs(database, run)
    if first:
        update.settle_absent(limit=None)
        return "baseline", "It is the baseline: later runs are compared with it."
    if previous and previous.uid == run.uid:
        sure = previous.status == "finished" and not (outcome.cut_short or outcome.doubt)
        update.settle_absent(limit=1 if sure else None, step=0)
    else:
        update.settle_absent(limit=None if outcome.cut_short else MISSES if outcome.doubt else 1)
    if outcome.cut_short:
        return "partial", f"Nothing is marked as gone, because {outcome.cut_short}."
    if outcome.doubt:
        return "finished", f"Since {outcome.doubt}, only items that {MISSES} runs in a row missed are marked as gone."
    return "finished", ""


def _drop_earlier_runs(database: Database, run: Run) -> None:
    """What they staged is out of date now."""
    query = "SELECT id FROM history_runs WHERE watch = ? AND id <= ? AND id IN (SELECT run FROM history_batches)"
    for (id,) in database.rows(query, run.watch, run.id):
        discard(database, id)
    statement = "UPDATE history_runs SET status = 'abandoned', note = ? WHERE watch = ? AND id < ? AND status = 'open'"
    database.rows(statement, f"It never ended, and {run.job} took its place.", run.watch, run.id)


class _Update:
    """The writes that apply one run."""

    def __init__(self, database: Database, run: Run, at: str, announce: bool) -> None:
        self._database, self._run, self._at, self._announce = database, run, at, announce
        self._last_item = database.last_id("history_items")
        self._last_change = database.last_id("history_changes")
        self.seen = bytearray(self._last_item + 1)
        """By item id: whether this run had it."""

    def add(self, chunk: list[Sighting]) -> None:
        run, new, changed = self._run, [], []
        announced: list[Change] = []
        unannounced: list[Change] = []
        for one in chunk:
            if not one.item:
                self._last_item += 1
                self.seen.append(True)
                new.append((self._last_item, run.watch, one.key, 0, 0, run.id, one.fingerprint, one.digest, one.data))
                if self._announce:
                    announced += [change._replace(item=self._last_item) for change in one.announcements(self._at)]
            elif not self.seen[one.item]:  # After a rollback of Redis, an item may come twice.
                self.seen[one.item] = True
                changed.append((one.digest, one.data, one.item))
                announced += one.announcements(self._at)
                unannounced += one.fields if one.back else []
        # First, so that SQLite uses their pages again, and a first run does not leave a file of twice the size.
        staged = [one.staged for one in chunk]
        statement = "DELETE FROM history_staged WHERE run = ? AND id BETWEEN ? AND ?"
        self._database.rows(statement, run.id, min(staged), max(staged))
        self._database.insert("history_items", new)
        self._database.many("UPDATE history_items SET digest = ?, data = ?, gone = 0, missed = 0 WHERE id = ?", changed)
        self._record(announced, announced=True)
        self._record(unannounced, announced=False)

    def settle_absent(self, limit: int | None, step: int = 1) -> None:
        """Add `step` misses to each item that the run lacked. With `limit` misses it is gone; None counts no miss."""
        query = "SELECT id, missed FROM history_items WHERE watch = ? AND gone = 0"
        for chunk in self._database.chunks(query, self._run.watch):
            counts, gone = [], []
            for id, missed in chunk:
                now = 0 if self.seen[id] else missed + step if limit else missed
                if now != missed:
                    counts.append((now, id))
                if limit and now >= limit:
                    gone.append(id)
            if counts:
                self._database.many("UPDATE history_items SET missed = ? WHERE id = ?", counts)
            if gone:
                self._mark_gone(gone)

    def _mark_gone(self, ids: list[int]) -> None:
        self._database.many("UPDATE history_items SET gone = 1, digest = NULL WHERE id = ?", [(id,) for id in ids])
        keys = self._database.among("SELECT id, key FROM history_items WHERE id IN (...) ORDER BY id", ids)
        changes = [Change(id, key, "gone", None, None, None, self._at, False, "") for id, key in keys]
        self._record(changes, announced=True)

    def _record(self, changes: list[Change], announced: bool) -> None:
        numbered = enumerate(changes, self._last_change + 1)
        rows = [(id, self._run.id, *change[:7], int(change.low), int(announced)) for id, change in numbered]
        self._last_change += len(rows)
        if rows:
            self._database.insert("history_changes", rows)
