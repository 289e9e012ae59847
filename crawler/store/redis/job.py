"""A job in Redis."""

from typing import Any, cast

from crawler.store.job import (
    LASTING_NOTES,
    NOTE_GROUPS,
    PRIORITY_STEP,
    Claim,
    Entry,
    ItemBatch,
    JobBatch,
    JobReply,
    JobState,
    NoteGroup,
    Receipt,
    State,
)
from crawler.store.redis.keys import Keys
from crawler.store.redis.link import Link, pairs, unpack

# They expire one after another, so those that lead to the others go first.
_EXPIRING = (
    *("claims", "failed", "requests", "lanes", "delayed", "sessions", "idle", "seen"),
    *("wake", "seqs", "replies", "members", "departed"),
    *(f"notes:{group}" for group in NOTE_GROUPS if group != LASTING_NOTES),
)
_LASTING = ("log", "cursors", "parcels", "lost", "counters", "replicated", f"notes:{LASTING_NOTES}")
_CHUNK = 500


def _lines(texts: list[bytes]) -> list[bytes]:
    return [line for text in texts for line in text.split(b"\n")]


class RedisJob:
    """A `Job` in Redis. Its transitions are the scripts in `lua/`."""

    def __init__(self, link: Link, namespace: str, name: str) -> None:
        self.name = name
        self._link = link
        self._redis = link.client
        self._index = f"{namespace}:jobs"
        self._keys = Keys(f"{namespace}:{{job:{name}}}", _EXPIRING + _LASTING)

    async def _run(self, script: str, argument: object = 0) -> Any:
        return await self._link.run(script, self._keys.declared(), argument)

    async def create(self, uid: str, info: bytes) -> bool:
        await self._link.call(self._redis.sadd(self._index, self.name))
        while (ours := await self._run("job_create", (uid, info))) is None:
            await self._delete_some(begin=False)
        return bool(ours)

    async def read(self) -> JobState | None:
        now, pending, claimed, delayed, *flat, parcels = await self._run("job_read")
        meta, counters, members, cursors = map(pairs, flat)
        if "uid" not in meta:
            return None
        undelivered = {output: int(meta["items"]) - int(cursor) for output, cursor in cursors.items()}
        for output, _, _, after, last, _ in map(unpack, parcels):
            undelivered[output.decode()] += last - after
        return JobState(
            name=self.name,
            uid=meta["uid"].decode(),
            info=meta["info"],
            state=cast(State, meta["state"].decode()),
            reason=meta["reason"].decode(),
            now=now,
            created=int(meta["created"]),
            worked=int(meta["worked"]),
            finished=int(meta.get("finished", 0)),
            seeded=meta["seeded"] == b"1",
            pending=pending,
            claimed=claimed,
            delayed=delayed,
            done=int(meta["done"]),
            failed=int(meta["failed"]),
            items=int(meta["items"]),
            trimmed=int(meta.get("trimmed", 0)),
            counters={name: int(value) for name, value in counters.items()},
            members={name: int(until) for name, until in members.items()},
            undelivered=undelivered,
        )

    async def beat(self, uid: str, member: str, until: int) -> int:
        return int(await self._run("job_beat", (uid, member, until)))

    async def exchange(self, batch: JobBatch) -> JobReply:
        reply = await self._run("job_exchange", {name: getattr(batch, name) for name in batch.__slots__})
        if reply is None:
            return JobReply.gone()
        now, state, rolled_back, receipts, claims, drained, lanes, *rest = reply
        return JobReply(
            now,
            state.decode(),
            rolled_back,
            [Receipt(receipt) for receipt in receipts],
            [Claim(id, batch.seq, lane.decode(), session.decode(), *more) for id, lane, session, *more in claims],
            [lane.decode() for lane in drained],
            [lane.decode() for lane in lanes],
            *rest,
        )

    async def wait(self, version: int, timeout: float) -> None:
        streams = {self._keys.of("wake"): version}
        await self._link.call(self._redis.xread(streams, block=max(1, int(timeout * 1000))), blocks=timeout)

    async def set_state(self, state: State, reason: str = "") -> bool:
        return bool(await self._run("job_set_state", (state, reason)))

    async def tail(self, lane: str, count: int) -> list[bytes]:
        if count <= 0:
            return []
        return list(await self._link.call(self._redis.zrange(self._keys.of(f"lane:{lane}"), -count, -1)))

    async def peek(self, ids: list[bytes]) -> list[Entry]:
        entries = []
        for start in range(0, len(ids), _CHUNK):
            chunk = ids[start : start + _CHUNK]
            records = await self._link.call(self._redis.hmget(self._keys.of("requests"), chunk))
            for id, record in zip(chunk, records, strict=True):
                if record:
                    lane, score, session, payload, *_ = unpack(record)
                    entries.append(Entry(id, lane.decode(), -(score // PRIORITY_STEP), session.decode(), payload))
        return entries

    async def failures(self) -> list[bytes]:
        records = map(unpack, (await self._link.scan_hash(self._keys.of("failed"))).values())
        return [record[4] for record in sorted(records, key=lambda record: record[1])]

    async def retry(self) -> int:
        failed = await self._link.scan_hash(self._keys.of("failed"))
        ids = sorted(failed, key=lambda id: unpack(failed[id])[1])
        if not ids:
            return 0
        await self._for_each_key("PERSIST")
        count: int = sum([await self._run("job_retry", ids[at : at + _CHUNK]) for at in range(0, len(ids), _CHUNK)])
        await self._persist_if_open()
        return count

    async def note(self, group: NoteGroup, key: str) -> bytes:
        return await self._link.call(self._redis.hget(self._keys.of(f"notes:{group}"), key)) or b""

    async def notes(self, group: NoteGroup) -> dict[str, bytes]:
        found = await self._link.scan_hash(self._keys.of(f"notes:{group}"))
        return {key.decode(): value for key, value in found.items()}

    async def swap_note(self, group: NoteGroup, key: str, old: bytes, new: bytes) -> bool:
        return bool(await self._run("job_swap_note", (group, key, old, new)))

    async def take(self, output: str, reader: str, size: int, steal_after: int = -1) -> ItemBatch:
        replicated = 0
        while True:
            batch, texts, lost = await self._run("log_take", (output, reader, size, steal_after))
            if batch in (0, replicated) or not self._link.fails_over:
                return ItemBatch(batch, _lines(texts), lost)
            # Items written out and then lost in a failover would be scraped, and written, again.
            await self._link.await_replica(self._keys.of("replicated"))
            replicated = batch

    async def acknowledge(self, output: str, reader: str, batch: int, keep: int) -> None:
        while await self._run("log_acknowledge", (output, reader, batch, keep)):
            pass

    async def items(self, after: int, size: int) -> tuple[int, list[bytes]]:
        position, texts = await self._run("log_read", (after, size))
        return position, _lines(texts)

    async def retire(self, ttl: int) -> None:
        state = await self.read()
        if state and state.over:
            await self._for_each_key("PEXPIRE", ttl)
            await self._persist_if_open()

    async def _persist_if_open(self) -> None:
        """`retire` and `retry` take several steps each. Whichever ends last leaves an open job's keys lasting."""
        state = await self.read()
        if state and not state.over:
            await self._for_each_key("PERSIST")

    async def delete(self) -> None:
        more = await self._delete_some(begin=True)
        while more:
            more = await self._delete_some(begin=False)
        await self._link.call(self._redis.srem(self._index, self.name))
        # Another process may have made a new job of this name meanwhile.
        if await self._link.call(self._redis.hexists(self._keys.root, "uid")):
            await self._link.call(self._redis.sadd(self._index, self.name))

    async def _delete_some(self, *, begin: bool) -> bool:
        return bool(await self._run("job_delete", (begin, _EXPIRING + _LASTING)))

    async def _for_each_key(self, command: str, *arguments: int) -> None:
        lanes = await self._link.call(self._redis.zrange(self._keys.of("lanes"), 0, -1))
        sessions = await self._link.scan_hash(self._keys.of("sessions"))
        names = [f"lane:{lane.decode()}" for lane in lanes]
        names += [f"backlog:{name.decode()}" for name, record in sessions.items() if unpack(record)[0]]
        names += _EXPIRING
        for start in range(0, len(names), _CHUNK):
            pipeline = self._redis.pipeline(transaction=False)
            for name in names[start : start + _CHUNK]:
                pipeline.execute_command(command, self._keys.of(name), *arguments)
            await self._link.call(pipeline.execute())
