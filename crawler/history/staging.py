"""Receiving a run's items, without touching the items' state.

Whether a run counts is known only at its end, so until then its items are staged. Most are as they were
last time. Those cost one look into an index, and only their ids are kept.
"""

from collections.abc import Iterator
from hashlib import blake2b

from msgspec import Raw, json, msgpack

from crawler.base.errors import OutputError
from crawler.base.tracebacks import describe_error
from crawler.history.database import Database
from crawler.history.records import Run, Watch
from crawler.history.values import decode, encode, is_compared

_NULL = Raw(b"null")
_decode_item = json.Decoder(dict[str, Raw]).decode
_encode = json.Encoder().encode


def fingerprint_of(watch: str, key: bytes) -> bytes:
    return blake2b(b"%s\n%s" % (watch.encode(), key), digest_size=12).digest()


def stage(database: Database, watch: Watch, run: Run, batch: int, items: list[bytes]) -> int:
    """Returns how many items had no key, and so cannot be followed."""
    volatile = [name for name in watch.settings.ignore if not is_compared(name, watch.settings)]
    found, keyless = {}, 0
    for item in items:
        fields = _decode_item(item)
        if not (key := _key_of(watch, item, fields)):
            keyless += 1
            continue
        for name in volatile:
            fields.pop(name, None)
        found[fingerprint_of(run.watch, key)] = key, blake2b(_encode(fields), digest_size=8).digest(), item

    unchanged = []
    query = "SELECT fingerprint, digest, id FROM history_items WHERE fingerprint IN (...)"
    for fingerprint, digest, id in database.among(query, sorted(found)):
        if found[fingerprint][1] == digest:
            unchanged.append(id)
            del found[fingerprint]

    numbered = enumerate(found.items(), database.last_id("history_staged") + 1)
    rows = [
        (n, run.id, batch, key.decode(), mark, digest, item.decode()) for n, (mark, (key, digest, item)) in numbered
    ]
    database.insert("history_staged", rows)
    database.insert("history_batches", [(run.id, batch, len(items), msgpack.encode(unchanged))])
    return keyless


def received(database: Database, run: Run) -> int:
    return int(database.value("SELECT sum(items) FROM history_batches WHERE run = ?", run.id) or 0)


def unchanged_ids(database: Database, run: Run) -> Iterator[int]:
    for (batch,) in database.rows("SELECT batch FROM history_batches WHERE run = ?", run.id):
        query = "SELECT unchanged FROM history_batches WHERE run = ? AND batch = ?"
        yield from msgpack.decode(database.value(query, run.id, batch))


def discard(database: Database, run: int, batch: int | None = None) -> None:
    """Forget what a run has received, or one batch of it."""
    for table in ("history_staged", "history_batches"):
        database.rows(f"DELETE FROM {table} WHERE run = ? AND batch = coalesce(?, batch)", run, batch)


def _key_of(watch: Watch, item: bytes, fields: dict[str, Raw]) -> bytes:
    """The key as JSON: one field's value, or an array for several. Empty if the item has none."""
    if callable(watch.key):
        try:
            return (encode(watch.key(decode(item))) or "").encode()
        except Exception as error:
            raise OutputError(
                f"The item_key of {watch.spider} failed on a stored item: {describe_error(error)}."
                " A history gives it the item's fields as they are in JSON; use only those, or name them in item_key."
            ) from None
    parts = [fields.get(name, _NULL) for name in watch.key]
    if parts.count(_NULL) == len(parts):
        return b""
    return bytes(parts[0]) if len(parts) == 1 else _encode(parts)
