"""The history as an output: the engine delivers a job's items to it, and then ends the job's run."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import json

from crawler.base.errors import OutputError, UsageError
from crawler.base.logs import get_logger
from crawler.history.closing import close_run
from crawler.history.database import Database
from crawler.history.reader import History
from crawler.history.records import APPLIED, Change, Outcome, Run, Watch, timestamp
from crawler.history.staging import discard, stage
from crawler.history.targets import PREFIX, open_database
from crawler.outputs.record import Record, RecordedOutput


class HistoryOutput(RecordedOutput):
    """A history as an output. As in every output, its methods block and need the lock."""

    def __init__(self, database: Database, watch: Watch) -> None:
        self._database, self._watch = database, watch
        self.label = PREFIX + database.label
        self.file = database.file
        """None for a history that all hosts can reach."""
        self._warned = False

    def check(self, append: bool) -> None:
        with closing(self._database):
            self._database.holds_history()

    def lock(self) -> bool:
        if not self._database.lock():
            return False
        try:
            self._database.create()
        except BaseException:
            self._database.unlock()
            raise
        return True

    def unlock(self) -> None:
        self._database.unlock()

    def close(self) -> None:
        self._database.close()

    def start(self, job: str, name: str) -> None:
        """Note that a job with this id and name writes here, so that its run shows even before its first item."""
        with self._database.transaction():
            if not self._last_run(job):
                self._add_run(job, name)

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        with self._database.transaction():
            keyless = stage(self._database, self._watch, self._open_run(job), batch, items)
            record = self._load()
            record.advance(job, batch, self.label)
            self._save(record)
        if keyless and not self._warned:
            self._warned = True
            get_logger().warning("Items with no value for item_key are left out of the history", output=self.label)

    def retract(self, job: str, batch: int) -> None:
        with self._database.transaction():
            record = self._load()
            if record.last_write(job, batch) and (run := self._last_run(job)):
                discard(self._database, run.id, batch)
                record.step_back()
                self._save(record)

    def finish(self, job: str, name: str, outcome: Outcome) -> Run:
        """End the job's run. For an ending that it has recorded already, nothing changes."""
        with self._database.transaction():
            run = self._last_run(job)
            if run and run.status != "open" and run.finished == outcome.at:
                return run
            run = self._open_run(job)._replace(job=name)
            self._database.rows("UPDATE history_runs SET job = ? WHERE id = ?", name, run.id)
            return close_run(self._database, run, outcome, self._watch.settings)

    def changes(self, run: Run) -> Iterator[Change]:
        return History(self._database).changes(run, self._watch.settings)

    def counts(self, run: Run) -> dict[str, int]:
        """How many changes of each kind a run that has ended announced."""
        query = "SELECT change, count(*) FROM history_changes WHERE run = ? AND announced = 1 GROUP BY 1 ORDER BY 1"
        return dict(self._database.rows(query, run.id))

    def previous_size(self, job: str) -> int | None:
        """How many items the last run that counts had, other than this job's."""
        query = f"SELECT items FROM history_runs WHERE watch = ? AND uid != ? AND status IN {APPLIED} ORDER BY id DESC"
        size: int | None = self._database.value(f"{query} LIMIT 1", self._watch.name, job)
        return size

    def empty(self) -> None:
        """Only this watch starts afresh. Runs that have received nothing yet stay."""
        runs = "SELECT id FROM history_runs WHERE watch = ?"
        unused = "status = 'open' AND id NOT IN (SELECT run FROM history_batches)"
        with self._database.transaction():
            kept = self._database.rows(f"SELECT * FROM history_runs WHERE watch = ? AND {unused}", self._watch.name)
            for table in ("history_changes", "history_staged", "history_batches"):
                self._database.rows(f"DELETE FROM {table} WHERE run IN ({runs})", self._watch.name)
            for table in ("history_items", "history_runs"):
                self._database.rows(f"DELETE FROM {table} WHERE watch = ?", self._watch.name)
            self._database.insert("history_runs", kept)

    def _last_run(self, job: str) -> Run | None:
        rows = self._database.rows("SELECT * FROM history_runs WHERE uid = ? ORDER BY id DESC LIMIT 1", job)
        return Run(*rows[0]) if rows else None

    def _open_run(self, job: str) -> Run:
        """A job that goes on after its end takes up a rejected run again, and follows any other with a new one."""
        run = self._last_run(job)
        if run and run.status == "rejected":
            self._database.rows("UPDATE history_runs SET status = 'open' WHERE id = ?", run.id)
        return run if run and run.status in ("open", "rejected") else self._add_run(job, run.job if run else "")

    def _add_run(self, job: str, name: str) -> Run:
        watch, id = self._watch, self._database.last_id("history_runs") + 1
        run = Run(id, watch.name, watch.spider, watch.arguments, name, job, "open", timestamp(time.time()), None, 0, "")
        self._database.insert("history_runs", [run])
        return run

    def _load(self) -> Record:
        data = self._database.value("SELECT value FROM history_meta WHERE name = 'record'")
        return Record.decode(data, self.label) if data else Record()

    def _save(self, record: Record) -> None:
        statement = "INSERT INTO history_meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        # The settings are for readers, which compare an open run's items themselves.
        rows = [("record", record.encode()), (f"settings {self._watch.name}", json.encode(self._watch.settings))]
        self._database.many(statement, [(name, value.decode()) for name, value in rows])


def open_history(target: str, state_dir: Path, watch: Watch) -> HistoryOutput:
    """The history that `target` names, checked to be writable. Its content is not changed."""
    if not watch.key:
        raise UsageError(
            f"A history must know which items are the same from run to run, and the spider {watch.spider} has no"
            ' item_key. Name the field that identifies an item in its class, as in item_key = "id".'
        )
    try:
        output = HistoryOutput(open_database(target, state_dir, writing=True), watch)
        output.check(append=True)
    except OutputError as error:
        raise UsageError(str(error)) from None
    return output
