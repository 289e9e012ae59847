"""A job's item log inside one SQLite transaction. An entry's position is the count of items up to its end."""

import sys

from crawler.store.job import ItemBatch
from crawler.store.sqlite.database import Connection

_SEAT = "job = ? AND output = ? AND reader = ?"


def read(db: Connection, job: int, after: int, size: int, last: int = sys.maxsize) -> tuple[int, list[bytes]]:
    lines: list[bytes] = []
    query = "SELECT position, items FROM log WHERE job = ? AND position > ? AND position <= ? ORDER BY position"
    for position, text in db.execute(query, (job, after, last)):
        if size <= 0:
            break
        lines += text.split(b"\n")
        after, size = position, size - len(text)
    return after, lines


def take(db: Connection, now: int, job: int, output: str, reader: str, size: int, steal_after: int) -> ItemBatch:
    seat = (job, output, reader)
    db.execute("INSERT OR IGNORE INTO cursors SELECT id, ?, trimmed FROM jobs WHERE id = ?", (output, job))
    (lost,) = db.execute(f"SELECT batch FROM lost WHERE {_SEAT}", seat).fetchone() or (0,)
    parcel = db.execute(f"SELECT batch, after, last FROM parcels WHERE {_SEAT}", seat).fetchone()
    if not parcel and steal_after >= 0:
        parcel = _steal(db, job, output, now - steal_after)
    if parcel:
        batch, after, last = parcel
        _, items = read(db, job, after, sys.maxsize, last)
    else:
        (after,) = db.execute("SELECT position FROM cursors WHERE job = ? AND output = ?", seat[:2]).fetchone()
        last, items = read(db, job, after, size)
        if not items:
            return ItemBatch(0, [], lost)
        db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", (job, output, last))
        batch = _new_batch(db, job)
    db.execute("REPLACE INTO parcels VALUES (?, ?, ?, ?, ?, ?, ?)", (*seat, batch, after, last, now))
    return ItemBatch(batch, items, lost)


def _new_batch(db: Connection, job: int) -> int:
    db.execute("UPDATE jobs SET serial = serial + 1 WHERE id = ?", (job,))
    return int(db.execute("SELECT serial FROM jobs WHERE id = ?", (job,)).fetchone()[0])


def _steal(db: Connection, job: int, output: str, before: int) -> tuple[int, int, int] | None:
    found = db.execute(
        "SELECT reader, batch, after, last FROM parcels WHERE job = ? AND output = ? AND taken <= ? ORDER BY after",
        (job, output, before),
    ).fetchone()
    if not found:
        return None
    reader, batch, after, last = found
    db.execute(f"DELETE FROM parcels WHERE {_SEAT}", (job, output, reader))
    db.execute("REPLACE INTO lost VALUES (?, ?, ?, ?)", (job, output, reader, batch))
    return _new_batch(db, job), after, last


def acknowledge(db: Connection, job: int, output: str, reader: str, batch: int, keep: int) -> None:
    seat = (job, output, reader)
    if db.execute(f"DELETE FROM parcels WHERE {_SEAT} AND batch = ?", (*seat, batch)).rowcount:
        db.execute(f"DELETE FROM lost WHERE {_SEAT}", seat)
    size, trimmed = db.execute("SELECT log_bytes, trimmed FROM jobs WHERE id = ?", (job,)).fetchone()
    if size <= keep:
        return
    (delivered,) = db.execute(
        "SELECT min(position) FROM "
        "(SELECT position FROM cursors WHERE job = :job UNION SELECT after FROM parcels WHERE job = :job)",
        {"job": job},
    ).fetchone()
    query = "SELECT position, length(items) FROM log WHERE job = ? AND position <= ? ORDER BY position"
    for position, length in db.execute(query, (job, delivered or 0)):
        if size <= keep:
            break
        size, trimmed = size - length, position
    db.execute("DELETE FROM log WHERE job = ? AND position <= ?", (job, trimmed))
    db.execute("UPDATE jobs SET log_bytes = ?, trimmed = ? WHERE id = ?", (size, trimmed, job))


def undelivered(db: Connection, job: int, items: int) -> dict[str, int]:
    left = dict(db.execute("SELECT output, ? - position FROM cursors WHERE job = ?", (items, job)))
    for output, count in db.execute("SELECT output, last - after FROM parcels WHERE job = ?", (job,)):
        left[output] += count
    return left
