"""A pool in Redis."""

from crawler.store.pool import (
    DEPARTED,
    DIBS,
    LEAD,
    NOTES_PER_REPLY,
    SAMPLE_BYTES,
    Answer,
    Note,
    PoolBatch,
    PoolReply,
    PoolState,
)
from crawler.store.redis.keys import Keys
from crawler.store.redis.link import Link, pairs, unpack

_KEYS = ("members", "departed", "seqs", "replies", "leases", "dibs", "rests", "samples", "notes", "changes", "expiry")
_SLICE = 1000
_CONSTANTS = {
    "lead": LEAD,
    "dibs": DIBS,
    "notes_per_reply": NOTES_PER_REPLY,
    "sample_bytes": SAMPLE_BYTES,
    "departed": DEPARTED,
}


def _timed(rows: list[tuple[bytes, int]]) -> list[tuple[str, int]]:
    return [(exit.decode(), time) for exit, time in rows]


class RedisPool:
    """A `Pool` in Redis. Its transitions are the scripts in `lua/`."""

    def __init__(self, link: Link, namespace: str, name: str) -> None:
        self.name = name
        self._link = link
        self._redis = link.client
        self._index = f"{namespace}:pools"
        self._keys = Keys(f"{namespace}:{{pool:{name}}}", _KEYS)

    async def beat(self, member: str, until: int) -> int:
        return int(await self._link.run("pool_beat", self._keys.declared(), (member, until)))

    async def exchange(self, batch: PoolBatch) -> PoolReply:
        argument = {name: getattr(batch, name) for name in batch.__slots__} | _CONSTANTS
        gates = {f"gate:{each.site}" for group in (batch.wants, batch.bookings) for each in group}
        reply = await self._link.run("pool_exchange", self._keys.declared(gates), argument)
        now, rolled_back, written, answers, booked, notes, version, more, silent = reply
        return PoolReply(
            now,
            rolled_back,
            written,
            [Answer(_timed(granted), _timed(refused), admit) for granted, refused, admit in answers],
            booked,
            [Note(key.decode(), *rest) for key, *rest in notes],
            version,
            more,
            [(member, int(until)) for member, until in pairs(silent).items()],
        )

    async def read(self) -> PoolState:
        now = await self.beat("", 0)
        rows = await self._link.call(self._redis.zrange(self._keys.of("members"), 0, -1, withscores=True))
        members = {member.decode(): int(until) for member, until in rows}
        leases = {}
        for exit, record in (await self._link.scan_hash(self._keys.of("leases"))).items():
            member, _, site, _ = unpack(record)
            if members.get(member.decode(), 0) > now:
                leases[exit.decode()] = (member.decode(), site.decode())
        samples = await self._link.scan_hash(self._keys.of("samples"))
        return PoolState(now, members, leases, {exit.decode(): kept for exit, kept in samples.items()})

    async def forget(self, exits: list[str]) -> None:
        await self._link.call(self._redis.unlink(self._keys.of("dibs")))
        for start in range(0, len(exits), _SLICE):
            await self._link.call(self._redis.hdel(self._keys.of("samples"), *exits[start : start + _SLICE]))

    async def sources(self) -> dict[str, bytes]:
        found = await self._link.scan_hash(self._keys.of("sources"))
        return {name.decode(): listing for name, listing in found.items()}

    async def has_sources(self) -> bool:
        return bool(await self._link.call(self._redis.exists(self._keys.of("sources"))))

    async def put_source(self, name: str, listing: bytes | None) -> None:
        if listing is None:
            await self._link.call(self._redis.hdel(self._keys.of("sources"), name))
        else:
            await self._link.call(self._redis.sadd(self._index, self.name))
            await self._link.call(self._redis.hset(self._keys.of("sources"), name, listing))
