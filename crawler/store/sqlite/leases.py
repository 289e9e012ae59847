"""A pool's transitions inside one SQLite transaction."""

from math import ceil

from crawler.store.pool import (
    DEPARTED,
    DIBS,
    LEAD,
    NOTES_PER_REPLY,
    SAMPLE_BYTES,
    Answer,
    Booking,
    Note,
    PoolBatch,
    PoolReply,
    Release,
    Want,
    Write,
)
from crawler.store.sqlite.database import Connection


class Exchange:
    """Applies one `PoolBatch` to the tables, and builds its reply."""

    def __init__(self, db: Connection, now: int, pool: str, batch: PoolBatch) -> None:
        self.run, self.now, self.pool, self.batch = db.execute, now, pool, batch
        self._lifetimes: dict[str, int] = {}

    def apply(self) -> PoolReply:
        batch = self.batch
        written = [self._write(write) for write in batch.writes]
        for release in batch.releases:
            self._release(release)
        for member in batch.dead:
            self.run(
                "UPDATE members SET departed = 1, until = min(until, ?) WHERE pool = ? AND member = ?",
                (self.now, self.pool, member),
            )
        alive = self._alive_until(batch.member) > self.now
        answers = [self._answer(want) if alive else Answer([], [], 0) for want in batch.wants]
        booked = [self._book(booking) for booking in batch.bookings]
        for exit, sample in batch.samples:
            row = self.run("SELECT kept FROM samples WHERE pool = ? AND exit = ?", (self.pool, exit)).fetchone()
            kept = (row[0] if row else b"") + sample
            self.run("REPLACE INTO samples VALUES (?, ?, ?)", (self.pool, exit, kept[-SAMPLE_BYTES:]))
        changed = self.run(
            "SELECT key, version, expires, value FROM notes "
            "WHERE +pool = ? AND version > ? AND +kept > ? ORDER BY version LIMIT ?",
            (self.pool, batch.since, self.now, NOTES_PER_REPLY),
        )
        notes = [Note(*row) for row in changed]
        version, more = notes[-1].version if notes else batch.since, len(notes) == NOTES_PER_REPLY
        notes += [self._note(write.key)[0] for write, done in zip(batch.writes, written, strict=True) if not done]
        silent = self.run(
            "SELECT member, until FROM members WHERE pool = ? AND departed = 0 AND until <= ? ORDER BY until, member",
            (self.pool, self.now),
        )
        return PoolReply(self.now, False, written, answers, booked, notes, version, more, silent.fetchall())

    def _note(self, key: str) -> tuple[Note, int]:
        query = "SELECT version, expires, value, kept FROM notes WHERE pool = ? AND key = ? AND kept > ?"
        version, expires, value, kept = self.run(query, (self.pool, key, self.now)).fetchone() or (0, 0, b"", 0)
        return Note(key, version, expires, value), kept

    def _write(self, write: Write) -> bool:
        old, kept = self._note(write.key)
        if write.expect not in (-1, old.version if old.value and old.expires > self.now else 0):
            return False
        # A note stays until the latest expiry that it ever had, so no copy outlives the news of its end.
        expires = self.now + write.ttl
        row = (self.pool, write.key, expires, max(kept, expires), write.value)
        self.run("REPLACE INTO notes VALUES (NULL, ?, ?, ?, ?, ?)", row)
        return True

    def _alive_until(self, member: str) -> int:
        if member not in self._lifetimes:
            row = self.run("SELECT until FROM members WHERE pool = ? AND member = ?", (self.pool, member)).fetchone()
            self._lifetimes[member] = row[0] if row else 0
        return self._lifetimes[member]

    def _release(self, release: Release) -> None:
        ended = self.run(
            "DELETE FROM leases WHERE pool = ? AND exit = ? AND member = ? AND token = ?",
            (self.pool, release.exit, self.batch.member, release.token),
        )
        if ended.rowcount and release.rest > 0:
            self.run(
                "INSERT INTO rests VALUES (?, ?, ?, ?) "
                "ON CONFLICT (pool, site, exit) DO UPDATE SET until = max(until, excluded.until)",
                (self.pool, release.site, release.exit, self.now + release.rest),
            )

    def _standing(self, exit: str, want: Want) -> tuple[bool, int]:
        """Whether the exit is free, and when it is due."""
        due = self.now
        query = "SELECT member, site, start FROM leases WHERE pool = ? AND exit = ?"
        if lease := self.run(query, (self.pool, exit)).fetchone():
            member, site, start = lease
            if self._alive_until(member) > self.now:
                due = start + want.interval if site == want.site else 0
                return False, due if due > self.now + LEAD else 0
            # A member that fell silent may have sent at its last moment.
            due = max(due, self._alive_until(member) + want.interval)
        query = "SELECT until FROM rests WHERE pool = ? AND site = ? AND exit = ?"
        if rest := self.run(query, (self.pool, want.site, exit)).fetchone():
            due = max(due, rest[0])
        return due <= self.now + LEAD, due

    def _try(self, exit: str, want: Want, queue: bool) -> tuple[bool, int, bool]:
        """Whether it was granted, when it is due, and whether the member is now next in line."""
        free, due = self._standing(exit, want)
        me, place = self.batch.member, (self.pool, exit)
        dibs = self.run("SELECT member, start, until FROM dibs WHERE pool = ? AND exit = ?", place).fetchone()
        taken = dibs and dibs[2] > self.now and dibs[0] != me
        if free and taken and dibs[1] <= self.now + LEAD:
            return False, 0, False
        if free:
            self.run("REPLACE INTO leases VALUES (?, ?, ?, ?, ?, ?)", (*place, me, self.batch.seq, want.site, due))
            if dibs and not taken:
                self.run("DELETE FROM dibs WHERE pool = ? AND exit = ?", place)
        elif queue and not taken:
            self.run("REPLACE INTO dibs VALUES (?, ?, ?, ?, ?)", (*place, me, due, max(due, self.now) + DIBS))
            return False, due, True
        return free, due, False

    def _gate(self, site: str) -> tuple[float, float]:
        """The site's next admission, and its next moment to send."""
        query = "SELECT admit, send FROM gates WHERE pool = ? AND site = ?"
        return self.run(query, (self.pool, site)).fetchone() or (0, 0)

    def _put_gate(self, site: str, admit: float, send: float) -> None:
        self.run("REPLACE INTO gates VALUES (?, ?, ?, ?)", (self.pool, site, admit, send))

    def _answer(self, want: Want) -> Answer:
        granted: list[tuple[str, int]] = []
        refused: list[tuple[str, int]] = []
        admit, send = self._gate(want.site) if want.spacing else (0, 0)
        again, dibs = 0, want.dibs
        for exit in want.exits or [""] * want.limit:
            if len(granted) == want.limit:
                break
            if max(admit, send) > self.now + LEAD:
                again = ceil(max(admit, send))
                break
            free, due, queued = self._try(exit, want, dibs > 0) if exit else (True, self.now, False)
            dibs -= queued
            (granted if free else refused).append((exit, due))
            if free and want.spacing:
                admit = max(admit, self.now) + want.spacing
        if want.spacing and granted:
            self._put_gate(want.site, admit, send)
        return Answer(granted, refused, again)

    def _book(self, booking: Booking) -> int:
        admit, send = self._gate(booking.site)
        first = max(send, self.now)
        self._put_gate(booking.site, admit, first + booking.slots * booking.spacing)
        return ceil(first)


def sweep(db: Connection, now: int) -> None:
    """Drop what has run out. Nothing depends on this but the file's size."""
    db.execute("DELETE FROM notes WHERE kept <= ?", (now,))
    db.execute("DELETE FROM rests WHERE until <= ?", (now,))
    db.execute("DELETE FROM gates WHERE max(admit, send) <= ?", (now,))
    db.execute("DELETE FROM members WHERE departed AND until <= ?", (now - DEPARTED,))
