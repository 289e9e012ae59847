"""A job's transitions inside one SQLite transaction."""

from collections import Counter

from crawler.store.job import (
    BOUND,
    DUPLICATE_ITEMS,
    DUPLICATE_REQUESTS,
    PRIORITY_STEP,
    Claim,
    Commit,
    End,
    Entry,
    JobBatch,
    JobReply,
    Receipt,
    State,
)
from crawler.store.sqlite.database import Connection

_CHORES = 200
_LANES_PER_REPLY = 1000
_FIELDS = "state, seeder, seeded, hold, version, serial, pending, done, failed, items, log_bytes"
_SAVE = f"UPDATE jobs SET ({_FIELDS}) = ({', '.join('?' * 11)}) WHERE id = ?"


class Frontier:
    """Loads the job's row, changes it along with the tables, and writes it back in `save`."""

    state: State

    def __init__(self, db: Connection, now: int, job: int) -> None:
        self.run, self.now, self.job = db.execute, now, job
        row = db.execute(f"SELECT {_FIELDS} FROM jobs WHERE id = ?", (job,)).fetchone()
        self.state, self.seeder, self.seeded, self.hold, self.version, self.serial = row[:6]
        self.pending, self.done, self.failed, self.items, self.log_bytes = row[6:]
        self._filled: dict[str, None] = {}
        self._lines: list[bytes] = []
        self._duplicates: Counter[str] = Counter()

    @property
    def open(self) -> bool:
        return self.state in ("running", "paused")

    def save(self) -> None:
        for lane in self._filled:
            if self._holds(lane):
                row = (self.job, lane, self.version + 1)
                self.version += self.run("INSERT OR IGNORE INTO lanes VALUES (?, ?, ?)", row).rowcount
        if self._lines:
            text = b"\n".join(self._lines)
            self.log_bytes += len(text)
            self.run("INSERT INTO log VALUES (?, ?, ?)", (self.job, self.items, text))
        head = (self.state, self.seeder, self.seeded, self.hold, self.version, self.serial)
        self.run(_SAVE, (*head, self.pending, self.done, self.failed, self.items, self.log_bytes, self.job))

    def set_state(self, state: State, reason: str) -> None:
        self.state = state
        self.version += 1
        row = (reason, 0 if self.open else self.now, self.job)
        self.run("UPDATE jobs SET reason = ?, finished = ?, expires = 0 WHERE id = ?", row)

    def exchange(self, batch: JobBatch) -> JobReply:
        receipts = [Receipt.REFUSED] * len(batch.commits)
        if self.open:
            for member in batch.dead:
                self._dismiss(member, crashed=True)
            self._do_chores(batch.session_ttl)
            receipts = [self._commit(commit, batch) for commit in batch.commits]
            self._add_entries(batch.entries)
            self._add_items(batch.items, batch.max_items)
            self.seeded |= batch.seeded
            if batch.hold:
                self.hold = max(self.hold, self.now + batch.hold)
            self._finish_if_over(batch)
        if batch.leave:
            self._dismiss(batch.member, crashed=False)
        claims: list[Claim] = []
        drained: list[str] = []
        seeder = False
        present = "SELECT 1 FROM workers WHERE job = ? AND member = ?"
        if self.state == "running" and self.run(present, (self.job, batch.member)).fetchone():
            claims, drained = self._claim(batch)
            if batch.seed and not self.seeded:
                self.seeder = self.seeder or batch.member
                seeder = self.seeder == batch.member
        self._record(batch)
        self.save()
        lanes = self.run(
            "SELECT lane, version FROM lanes WHERE job = ? AND version > ? ORDER BY version LIMIT ?",
            (self.job, batch.since, _LANES_PER_REPLY),
        ).fetchall()
        due = self.run("SELECT min(due) FROM requests WHERE job = ? AND place = 'delayed'", (self.job,))
        return JobReply(
            now=self.now,
            state=self.state,
            rolled_back=False,
            receipts=receipts,
            claims=claims,
            drained=drained,
            lanes=[lane for lane, _ in lanes],
            version=lanes[-1][1] if len(lanes) == _LANES_PER_REPLY else self.version,
            next_due=due.fetchone()[0] or 0,
            seeder=seeder,
            seeded=bool(self.seeded),
            pending=self.pending,
            ended=self.done + self.failed,
        )

    def retry(self) -> int:
        failed = self.run(
            "SELECT rowid, lane, session FROM requests WHERE job = ? AND place = 'failed' ORDER BY score",
            (self.job,),
        ).fetchall()
        for row, lane, session in failed:
            # An idle session starts afresh: its state may be the very reason for the failure.
            self.run("DELETE FROM sessions WHERE job = ? AND name = ? AND idle NOTNULL", (self.job, session))
            place, queue = self._seat(lane, session)
            self.run(
                "UPDATE requests SET place = ?, queue = ?, memo = x'', crashes = 0 WHERE rowid = ?",
                (place, queue, row),
            )
        if failed:
            self.failed -= len(failed)
            self.pending += len(failed)
            self.run("UPDATE jobs SET worked = ? WHERE id = ?", (self.now, self.job))
            if self.state != "paused":
                self.set_state("running", "")
            self.save()
        return len(failed)

    def _finish_if_over(self, batch: JobBatch) -> None:
        if not self.pending and self.seeded and self.hold <= self.now:
            self.set_state("done", "")
        elif 0 < batch.max_pages <= self.done + self.failed:
            self.set_state("done", "job.max_pages")
        elif 0 < batch.max_items <= self.items:
            self.set_state("done", "job.max_items")

    def _record(self, batch: JobBatch) -> None:
        for name, amount in (*batch.counters, *self._duplicates.items()):
            self.run(
                "INSERT INTO counters VALUES (?, ?, ?) "
                "ON CONFLICT (job, name) DO UPDATE SET value = value + excluded.value",
                (self.job, name, amount),
            )
        for note in batch.notes:
            self.run("REPLACE INTO job_notes VALUES (?, ?, ?, ?)", (self.job, *note))

    def _session_state(self, name: str) -> bytes:
        if not name:
            return b""
        row = self.run("SELECT state FROM sessions WHERE job = ? AND name = ?", (self.job, name)).fetchone()
        return bytes(row[0])

    def _queue_of(self, lane: str, session: str) -> str:
        queue = lane + BOUND if self._session_state(session) else lane
        self._filled[queue] = None
        return queue

    def _push(self, row: int, lane: str, session: str) -> None:
        queue = self._queue_of(lane, session)
        self.run("UPDATE requests SET place = 'queued', queue = ? WHERE rowid = ?", (queue, row))

    def _seat(self, lane: str, session: str) -> tuple[str, str]:
        """Where a new request goes. Only one request of a session is ever outside its backlog."""
        wake = (
            "INSERT INTO sessions VALUES (?, ?, x'', NULL) "
            "ON CONFLICT (job, name) DO UPDATE SET idle = NULL WHERE idle NOTNULL"
        )
        if session and not self.run(wake, (self.job, session)).rowcount:
            return "backlog", ""
        return "queued", self._queue_of(lane, session)

    def _advance(self, session: str) -> bool:
        following = self.run(
            "SELECT rowid, lane FROM requests WHERE job = ? AND session = ? AND place = 'backlog' "
            "ORDER BY score LIMIT 1",
            (self.job, session),
        ).fetchone()
        if following:
            self._push(following[0], following[1], session)
        else:
            self.run("UPDATE sessions SET idle = ? WHERE job = ? AND name = ?", (self.now, self.job, session))
        return following is not None

    def _first_sight(self, id: bytes) -> bool:
        return self.run("INSERT OR IGNORE INTO seen VALUES (?, ?)", (self.job, id)).rowcount == 1

    def _present(self, id: bytes) -> bool:
        return self.run("SELECT 1 FROM requests WHERE job = ? AND id = ?", (self.job, id)).fetchone() is not None

    def _add_entries(self, entries: list[Entry]) -> None:
        for id, lane, priority, session, payload, dedupe in entries:
            if (not dedupe or self._first_sight(id)) and not self._present(id):
                self.serial += 1
                self.pending += 1
                score = self.serial - priority * PRIORITY_STEP
                self.run(
                    "INSERT INTO requests (job, id, lane, score, session, payload, place, queue) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (self.job, id, lane, score, session, payload, *self._seat(lane, session)),
                )
            else:
                self._duplicates[DUPLICATE_REQUESTS] += 1

    def _add_items(self, items: list[tuple[bytes, bytes]], limit: int) -> None:
        for key, line in items:
            if 0 < limit <= self.items:
                return
            if not key or self._first_sight(key):
                self.items += 1
                self._lines.append(line)
            else:
                self._duplicates[DUPLICATE_ITEMS] += 1

    def _commit(self, commit: Commit, batch: JobBatch) -> Receipt:
        found = self.run(
            "SELECT rowid, place, lane, session, member, token FROM requests WHERE job = ? AND id = ?",
            (self.job, commit.id),
        ).fetchone()
        if not found or found[1] == "failed":
            return Receipt.REFUSED
        row, place, lane, session, member, token = found
        held = (place, member, token) == ("claimed", batch.member, commit.token)
        if not held and (commit.token or session):
            return Receipt.REFUSED
        if session and commit.session_state:
            state = (commit.session_state, self.job, session)
            self.run("UPDATE sessions SET state = ? WHERE job = ? AND name = ?", state)
        if commit.end == End.AGAIN:
            if commit.to_back:
                self.serial += 1
                place_in_turn = (-PRIORITY_STEP, self.serial, row)
                self.run("UPDATE requests SET score = (score & ?) + ? WHERE rowid = ?", place_in_turn)
            self.run(
                "UPDATE requests SET place = 'delayed', due = ?, lane = ?, memo = ? WHERE rowid = ?",
                (self.now + commit.delay, commit.lane or lane, commit.memo, row),
            )
            if place == "queued":
                self._unlist_if_empty(lane)
            if commit.delay <= 0:
                self._push(row, commit.lane or lane, session)
            return Receipt.ACCEPTED
        if commit.end == End.FAILED:
            self.run("UPDATE requests SET place = 'failed', memo = ? WHERE rowid = ?", (commit.memo, row))
            self.failed += 1
        else:
            self.run("DELETE FROM requests WHERE rowid = ?", (row,))
            self.done += 1
        self.pending -= 1
        if place == "queued":
            self._unlist_if_empty(lane)
        self._add_entries(commit.entries)
        self._add_items(commit.items, batch.max_items)
        return Receipt.ACCEPTED if not session or self._advance(session) else Receipt.SESSION_IDLE

    def _dismiss(self, member: str, *, crashed: bool) -> None:
        held = "job = ? AND member = ? AND place = 'claimed'"
        self.run(f"UPDATE requests SET crashes = crashes + ? WHERE {held}", (crashed, self.job, member))
        for row in self.run(f"SELECT rowid, lane, session FROM requests WHERE {held}", (self.job, member)).fetchall():
            self._push(*row)
        self.run("DELETE FROM workers WHERE job = ? AND member = ?", (self.job, member))
        if self.seeder == member:
            self.seeder = ""

    def _do_chores(self, session_ttl: int) -> None:
        silent = self.run("SELECT member FROM workers WHERE job = ? AND until <= ?", (self.job, self.now))
        for (member,) in silent.fetchall():
            self._dismiss(member, crashed=True)
        for row in self.run(
            "SELECT rowid, lane, session FROM requests WHERE job = ? AND place = 'delayed' AND due <= ? LIMIT ?",
            (self.job, self.now, _CHORES),
        ).fetchall():
            self._push(*row)
        self.run("DELETE FROM sessions WHERE job = ? AND idle <= ?", (self.job, self.now - session_ttl))

    def _holds(self, lane: str) -> bool:
        query = "SELECT 1 FROM requests WHERE job = ? AND queue = ? AND place = 'queued' LIMIT 1"
        return self.run(query, (self.job, lane)).fetchone() is not None

    def _unlist_if_empty(self, lane: str) -> bool:
        if self._holds(lane):
            return False
        self.run("DELETE FROM lanes WHERE job = ? AND lane = ?", (self.job, lane))
        return True

    def _claim(self, batch: JobBatch) -> tuple[list[Claim], list[str]]:
        claims: list[Claim] = []
        drained: list[str] = []
        room = self.pending
        if batch.max_pages:
            out = self.run("SELECT count(*) FROM requests WHERE job = ? AND place = 'claimed'", (self.job,))
            room = batch.max_pages - self.done - self.failed - out.fetchone()[0]
        for lane, count in batch.asks:
            for row, id, session, payload, memo, crashes in self.run(
                "SELECT rowid, id, session, payload, memo, crashes FROM requests "
                "WHERE job = ? AND queue = ? AND place = 'queued' ORDER BY score LIMIT ?",
                (self.job, lane, max(0, min(count, room - len(claims)))),
            ).fetchall():
                holder = (batch.member, batch.seq, row)
                self.run("UPDATE requests SET place = 'claimed', member = ?, token = ? WHERE rowid = ?", holder)
                state = self._session_state(session)
                claims.append(Claim(id, batch.seq, lane, session, payload, memo, crashes, state))
            if self._unlist_if_empty(lane):
                drained.append(lane)
        return claims, drained
