"""This process's copy of a pool's notes (bans, sessions, members, pace), and the changes that it has yet to send."""

import asyncio
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, Generic, TypeVar

from msgspec import Struct, msgpack

from crawler.broker.clock import StoreClock
from crawler.broker.notes import Binding, Block, Cooldown, Health, Member, Pace
from crawler.store.pool import Note, Pool, PoolBatch, PoolReply, Write

T = TypeVar("T")

DAY = 86_400_000
FOREVER = 3650 * DAY
_WRITES_PER_BATCH = 100


class NamedSession(Struct, frozen=True, gc=False):
    """The exit of a session that a client has named. Part of the stored format."""

    exit: str
    since: int
    used: int
    token: str = ""
    """What stood for `{session}` in the exit's slot. Another means another IP."""
    own_token: str = ""
    """Used in its place, if the vendor keeps an IP only for a time."""
    begun: bool = False
    """A site has seen the session."""


async def write_notes(pool: Pool, writes: list[Write]) -> None:
    """Write notes without reading the replica."""
    for start in range(0, len(writes), _WRITES_PER_BATCH):
        await pool.exchange(PoolBatch("", 0, since=2**52, writes=writes[start : start + _WRITES_PER_BATCH]))


class _Edit(Generic[T]):
    """One change to a note that the store has not accepted yet. A `blind` one overwrites whatever is there."""

    __slots__ = ("blind", "change", "ttl")

    def __init__(self, change: Callable[[T | None], T | None], ttl: int, blind: bool) -> None:
        self.change, self.ttl, self.blind = change, ttl, blind


class Table(Generic[T]):
    """The notes of one kind. Reads see this process's own edits at once."""

    def __init__(self, replica: "PoolReplica", name: str, kind: type[T]) -> None:
        self.name = name
        self._listeners: list[Callable[[str], None]] = []
        self._replica = replica
        self._decode = msgpack.Decoder(kind).decode
        self._stored: dict[str, tuple[int, int, T]] = {}
        """Each note's version, expiry and value."""
        self._edits: dict[str, list[_Edit[T]]] = {}
        """Those that the store has not taken yet."""
        self._edited: dict[str, T | None] = {}
        """What they make of each note."""
        self._answered = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._stored or self._edited)

    def subscribe(self, listener: Callable[[str], None]) -> None:
        """Call `listener` with the key of each note that changes, here or in the store."""
        self._listeners.append(listener)

    def get(self, key: str) -> T | None:
        return self._edited[key] if key in self._edited else self.confirmed(key)

    def confirmed(self, key: str) -> T | None:
        """The note as the store last had it."""
        found = self._stored.get(key)
        return found[2] if found and found[1] > self._replica.clock.now() else None

    def items(self) -> Iterator[tuple[str, T]]:
        for key in list(self._stored | self._edited):
            if (value := self.get(key)) is not None:
                yield key, value

    def put(self, key: str, value: T | None, ttl: int = DAY) -> None:
        """Write the note whatever it holds; None deletes it."""
        self._edit(key, _Edit(lambda _: value, ttl, blind=True))

    def update(self, key: str, change: Callable[[T | None], T | None], ttl: int = DAY) -> None:
        """Change the note atomically. `change` runs again if another member got there first."""
        self._edit(key, _Edit(change, ttl, blind=False))

    async def settled(self, key: str) -> None:
        """Wait until the store has taken this process's edits of the note."""
        while key in self._edits:
            self._answered.clear()
            await self._answered.wait()

    def _edit(self, key: str, edit: _Edit[T]) -> None:
        self._edited[key] = edit.change(self.get(key))
        self._edits.setdefault(key, []).append(edit)
        self._replica.on_edit()
        self._changed(key)

    def _changed(self, key: str) -> None:
        for listener in self._listeners:
            listener(key)

    # What follows is the replica's side: keeping the table in step with the store.

    @property
    def dirty(self) -> bool:
        return bool(self._edits)

    def writes(self) -> Iterator[tuple[Write, str, int]]:
        """For each edited note: its write, its key, and how many edits the write stands for."""
        for key, edits in self._edits.items():
            value = self._edited[key]
            version = self._stored[key][0] if self.confirmed(key) is not None else 0
            expect = -1 if any(edit.blind for edit in edits) else version
            packed = b"" if value is None else msgpack.encode(value)
            yield Write(f"{self.name} {key}", packed, edits[-1].ttl, expect), key, len(edits)

    def receive(self, key: str, note: Note) -> None:
        if note.value:
            self._stored[key] = (note.version, note.expires, self._decode(note.value))
        else:
            self._stored.pop(key, None)

    def replay(self, key: str, written: int) -> None:
        """Drop the edits that the store took, and apply the others to what it now holds."""
        edits = self._edits.get(key, [])[written:]
        if edits:
            value = self.confirmed(key)
            for edit in edits:
                value = edit.change(value)
            self._edits[key], self._edited[key] = edits, value
        else:
            self._edits.pop(key, None)
            self._edited.pop(key, None)
            self._answered.set()
        self._changed(key)

    def forget_expired(self, now: int) -> None:
        for key in [key for key, (_, expires, _) in self._stored.items() if expires <= now]:
            del self._stored[key]

    def copy_to(self, other: "Table[T]", now: int) -> None:
        for key, value in self.items():
            other.put(key, value, self._stored[key][1] - now if key in self._stored else DAY)


class PoolReplica:
    """All of a pool's notes, one table for each kind. Every reply from the store brings it up to date."""

    def __init__(
        self,
        clock: StoreClock | None = None,
        on_edit: Callable[[], None] = lambda: None,
        on_write: Callable[[Write], None] = lambda write: None,
    ) -> None:
        """`on_edit` is called when this process changes a note, and `on_write` when the change is sent."""
        self.clock = clock or StoreClock()
        self.on_edit, self._on_write = on_edit, on_write
        self.version = 0
        self.behind = True
        """There are notes still to be read, so leases cannot be judged."""
        self.silent: dict[str, int] = {}
        self._tables: dict[str, Table[Any]] = {}
        self._sent: list[tuple[Table[Any], str, int]] = []

        self.bans = self._table("ban", Cooldown)
        """By "KEY SITE", where KEY is an exit's `key`."""
        self.dead = self._table("dead", Cooldown)
        """By the exit's `id`."""
        self.bindings = self._table("bound", Binding)
        """By the exit's `key`."""
        self.named = self._table("named", NamedSession)
        """By the session's name."""
        self.tokens = self._table("token", str)
        """What a gateway's slot puts for `{session}`, by its `id`, once the first has been replaced."""
        self.paces = self._table("pace", Pace)
        """By site."""
        self.health = self._table("health", Health)
        """By "JOB SITE", where JOB is the job's uid."""
        self.blocks = self._table("block", tuple[Block, ...])
        """By site."""
        self.refusals = self._table("refused", tuple[str, ...])
        """By a digest of a URL: the ids of the exits that sessions have lost to it since it was last served."""
        self.shortages = self._table("short", tuple[str, ...])
        """By the uid of a job that has less than its share of the exits: the keys of some that others hold."""
        self.members = self._table("member", Member)
        self.signals = self._table("signal", str)
        """The note "sources" changes whenever the pool's lists do."""

    def _table(self, name: str, kind: type[T]) -> Table[T]:
        table = self._tables[name] = Table(self, name, kind)
        return table

    @property
    def dirty(self) -> bool:
        return any(table.dirty for table in self._tables.values())

    def fill(self, batch: PoolBatch) -> None:
        """Put the pending edits in a batch, whose reply must go to `absorb`."""
        batch.since = self.version
        self._sent = []
        for table in self._tables.values():
            if not table.dirty:
                continue
            for write, key, edits in table.writes():
                if len(self._sent) == _WRITES_PER_BATCH:
                    return
                self._on_write(write)
                batch.writes.append(write)
                self._sent.append((table, key, edits))

    def absorb(self, reply: PoolReply) -> None:
        self.version, self.behind, self.silent = reply.version, reply.more, dict(reply.silent)
        touched = {}
        for note in reply.notes:
            name, _, key = note.key.partition(" ")
            if (table := self._tables.get(name)) is not None:
                table.receive(key, note)
                touched[table, key] = 0
        for (table, key, edits), written in zip(self._sent, reply.written, strict=True):
            touched[table, key] = edits if written else 0
        self._sent = []
        for (table, key), edits in touched.items():
            table.replay(key, edits)

    async def sync(self, pool: Pool) -> None:
        """Send every edit and read every change, without joining the pool."""
        self.behind = True
        while self.behind or self.dirty:
            batch, asked = PoolBatch("", 0), monotonic()
            self.fill(batch)
            reply = await pool.exchange(batch)
            self.clock.observe(reply.now, asked)
            self.absorb(reply)

    def forget_expired(self) -> None:
        now = self.clock.now()
        for table in self._tables.values():
            table.forget_expired(now)

    def copy_to(self, other: "PoolReplica") -> None:
        """Give another pool's replica what this one knows of exits and sites."""
        now = self.clock.now()
        for name, table in self._tables.items():
            if table is not self.members:
                table.copy_to(other._tables[name], now)
