"""A killed crawl on disk: its folder's files, its Redis keys, and what the shop had served.

A store is full of absolute times, so restoring one moves them all, as if the crawl had been killed `age` seconds ago.
It also makes the killed process one of this host's, since another host's would be waited for.
"""

import gzip
import json
import re
import sqlite3
import struct
import time
from contextlib import ExitStack, closing
from pathlib import Path

from crawler.broker.node import Node

FOLDER = Path(__file__).with_name("release-0.1.0")
# Any number this near to the kill, in seconds, milliseconds or microseconds, is taken for a time.
_NEAR = 3 * 24 * 3600
_MSGPACK_NUMBERS = {b"\xcf": ">Q", b"\xd3": ">q", b"\xcb": ">d"}
_NUMBER = re.compile(rb"([\xcf\xd3]\x00.{7}|\xcb[\x41-\x43].{7})|(?<![\da-f])(\d{16}|\d{13})(?![\da-f])", re.DOTALL)
_REALM = re.compile(rb"(?<=\xa5realm\xb0)[\da-f]{16}")
# No recorded process had a higher slot.
_LAST_SLOT = 9


def dump_redis(client):
    """Every key by its content, since the format of DUMP depends on the server's version."""
    read = {
        b"string": client.get,
        b"hash": lambda key: sorted(client.hgetall(key).items()),
        b"set": lambda key: sorted(client.smembers(key)),
        b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        b"list": lambda key: client.lrange(key, 0, -1),
        b"stream": lambda key: [(id, list(fields.items())) for id, fields in client.xrange(key)],
    }
    return [[key, client.type(key), client.pttl(key), read[client.type(key)](key)] for key in sorted(client.keys())]


def _load_redis(client, keys, age):
    write = {
        b"string": client.set,
        b"hash": lambda key, pairs: client.hset(key, mapping=dict(pairs)),
        b"set": lambda key, members: client.sadd(key, *members),
        b"zset": lambda key, pairs: client.zadd(key, dict(pairs)),
        b"list": lambda key, values: client.rpush(key, *values),
        b"stream": lambda key, entries: [client.xadd(key, dict(fields), id) for id, fields in entries],
    }
    for key, kind, ttl, value in keys:
        write[kind](key, value)
        if ttl >= 0:
            client.pexpire(key, ttl - age * 1000)


def each_value(value, change):
    return [each_value(part, change) for part in value] if isinstance(value, list | tuple) else change(value)


def each_cell(path, change):
    """Change every value in a SQLite file."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.create_function("change", 1, change)
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            database.execute(f"UPDATE {table} SET " + ", ".join(f'"{name}" = change("{name}")' for name in columns))
        database.execute("VACUUM")


def _own_realm():
    """This host's id. A process is seen to be dead by its slot's lock file, so those are made too."""
    with ExitStack() as nodes:
        while (node := nodes.enter_context(closing(Node()))).slot < _LAST_SLOT:
            pass
        return node.realm.encode()


def _mover(killed, seconds):
    """A function that adds `seconds` to each time in a value, be it a number, digits or msgpack."""
    realm = _own_realm()

    def in_bytes(match):
        if match[2]:
            return b"%d" % move(int(match[2]))
        marker, layout = match[1][:1], _MSGPACK_NUMBERS[match[1][:1]]
        return marker + struct.pack(layout, move(struct.unpack(layout, match[1][1:])[0]))

    def move(value):
        if isinstance(value, bytes):
            return _REALM.sub(realm, _NUMBER.sub(in_bytes, value))
        if isinstance(value, int | float):
            return value + seconds * sum(unit for unit in (1, 1000, 10**6) if abs(value / unit - killed) < _NEAR)
        return value

    return move


def save(name, files, keys, **facts):
    """`files` maps paths in the crawl's folder to their bytes."""
    folder = FOLDER / name
    folder.mkdir(parents=True)
    places = {f"{number}-{Path(path).name}.gz": path for number, path in enumerate(sorted(files))}
    for stored, path in places.items():
        (folder / stored).write_bytes(gzip.compress(files[path], mtime=0))
    (folder / "crawl.json").write_text(json.dumps(facts | {"files": places}, indent=1) + "\n")
    if keys:
        # Latin-1 gives each byte a character of its own.
        rows = each_value(keys, lambda value: value.decode("latin-1") if isinstance(value, bytes) else value)
        (folder / "redis.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def facts_of(name):
    return json.loads((FOLDER / name / "crawl.json").read_text())


def restore(name, target, client, age):
    """Unpack a recording into a folder and a Redis, and return its facts."""
    folder, facts = FOLDER / name, facts_of(name)
    move = _mover(facts["killed"], int(time.time()) - age - facts["killed"])
    for stored, place in facts["files"].items():
        path, data = target / place, gzip.decompress((folder / stored).read_bytes())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(move(data) if path.suffix == ".journal" else data)
        if data.startswith(b"SQLite format"):
            each_cell(path, move)
    if (folder / "redis.jsonl").exists():
        rows = [json.loads(line) for line in (folder / "redis.jsonl").read_text().splitlines()]
        keys = each_value(rows, lambda value: move(value.encode("latin-1") if isinstance(value, str) else value))
        _load_redis(client, keys, age)
    return facts
