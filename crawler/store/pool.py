"""The contract for one pool: leases, pace, members, and the notes that every member copies.

The store knows nothing of bans, tiers or sessions. They are notes; each reply carries the notes that changed, so a
member judges the leases in that reply by what was true when they were granted.

Times are whole milliseconds on the store's clock.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

LEAD = 25
"""A lease may be granted this long before its exit is due, which hides the round trip."""

DIBS = 300
"""How long an exit is kept for the member that is next in line for it."""

NOTES_PER_REPLY = 500
SAMPLE_BYTES = 100
"""How much of each exit's latest samples is kept."""

DEPARTED = 86_400_000
"""How long a dead member's time of death is remembered."""


class Note(NamedTuple):
    """A small record that a pool's members share. The store does not look into its value."""

    key: str
    version: int
    expires: int
    value: bytes
    """Empty once deleted."""


class Write(NamedTuple):
    """A request to set a note for `ttl`, or with an empty value to delete it."""

    key: str
    value: bytes
    ttl: int
    expect: int = -1
    """The version that the note must have; 0 for none, -1 for any."""


class Want(NamedTuple):
    """A request for up to `limit` of `exits`, in order. With no exits, it asks only for admission to the site."""

    site: str
    limit: int
    exits: list[str]
    interval: int
    spacing: float
    """Between admissions to the site, from its rate; 0 for no cap."""
    dibs: int = 0
    """Be next in line for up to this many of the exits that are refused."""


class Answer(NamedTuple):
    """The store's answer to one `Want`."""

    granted: list[tuple[str, int]]
    """Each exit, and when it may send."""
    refused: list[tuple[str, int]]
    """Each exit, and the earliest that it can be due; 0 when that depends on a release."""
    admit: int
    """If the site's rate cut the answer short, when to ask again; else 0."""


class Release(NamedTuple):
    """The end of a lease. The exit may not send to `site` again for `rest` milliseconds."""

    exit: str
    token: int
    """The `seq` of the batch that was granted the lease."""
    site: str
    rest: int


class Booking(NamedTuple):
    """A request for consecutive moments at which to send to a site."""

    site: str
    slots: int
    spacing: float


@dataclass(slots=True)
class PoolBatch:
    """What a member sends its pool in one round trip. The same `seq` again changes nothing, and gets the same reply."""

    member: str
    seq: int
    since: int = 0
    writes: list[Write] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    wants: list[Want] = field(default_factory=list)
    bookings: list[Booking] = field(default_factory=list)
    samples: list[tuple[str, bytes]] = field(default_factory=list)
    dead: list[str] = field(default_factory=list)
    """Members that are gone for good. A member that leaves names itself."""


class PoolReply(NamedTuple):
    """The store's answer to a `PoolBatch`: a result for each write, want and booking, and the changed notes."""

    now: int
    rolled_back: bool
    """The store has forgotten earlier batches of this member, and has ended its leases."""
    written: list[bool]
    answers: list[Answer]
    booked: list[int]
    """The first moment of each booking."""
    notes: list[Note]
    """Those changed after `since`, and the present state of each whose write was refused."""
    version: int
    more: bool
    silent: list[tuple[str, int]]
    """The members whose time has run out, and when."""


class PoolState(NamedTuple):
    """A pool at one moment: its members, its leases, and each exit's latest results."""

    now: int
    members: dict[str, int]
    leases: dict[str, tuple[str, str]]
    """For each exit that a live member holds: that member, and the site."""
    samples: dict[str, bytes]


class Pool(Protocol):
    """One pool in a store. A broker mostly calls `exchange` and `beat`."""

    name: str

    async def beat(self, member: str, until: int) -> int:
        """Keep the member, and so its leases, alive until then; 0 only reads. Return the time."""

    async def exchange(self, batch: PoolBatch) -> PoolReply:
        """Apply a batch. A member named "" is a visitor: it reads and writes notes, and leaves no trace."""

    async def read(self) -> PoolState: ...

    async def forget(self, exits: list[str]) -> None:
        """Drop the samples of exits that are gone, and all dibs, which those who still want them place again."""

    async def sources(self) -> dict[str, bytes]: ...

    async def put_source(self, name: str, listing: bytes | None) -> None: ...
