"""The contract for one job: its frontier, its members, its notes and its item log.

Times are whole milliseconds on the store's clock.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol, get_args

State = Literal["running", "paused", "done", "cancelled"]
NoteGroup = Literal["robots", "strikes", "pages", "nodes", "events", "pulse", "stats", "ending"]
NOTE_GROUPS: tuple[NoteGroup, ...] = get_args(NoteGroup)
LASTING_NOTES: NoteGroup = "ending"
"""These last as long as the job, or a later run of it would send its message again."""

DUPLICATE_REQUESTS, DUPLICATE_ITEMS = "duplicate:request", "duplicate:item"
"""The counters in which a store adds up the requests and items that it has already seen."""

PRIORITY_STEP = 2**36
MAX_PRIORITY = 65535
"""Priority and arrival order share one score, which must fit a double."""

BOUND = "+"
"""Ends the lane of a session that has a state, so that it never queues behind one that needs an exit."""


class End(IntEnum):
    """How a claim ends: its request is done, has failed for good, or goes back in the queue."""

    DONE = 0
    FAILED = 1
    AGAIN = 2


class Receipt(IntEnum):
    """The store's answer to one commit. It refuses one whose claim is no longer held."""

    REFUSED = 0
    ACCEPTED = 1
    SESSION_IDLE = 2
    """Accepted, and the request's session has nothing left to do."""


class Entry(NamedTuple):
    """A request on its way in. A lane is a queue of requests that need the same kind of exit."""

    id: bytes
    lane: str
    priority: int
    session: str
    payload: bytes
    dedupe: bool = True


class Claim(NamedTuple):
    """A request in one member's hands, until it commits it or falls silent."""

    id: bytes
    token: int
    lane: str
    session: str
    payload: bytes
    memo: bytes
    crashes: int
    session_state: bytes


class Commit(NamedTuple):
    """All that comes of one claim, applied as a whole or not at all."""

    id: bytes
    token: int
    """The claim's. 0 merges work done without the store: it holds if nobody has ended the request."""
    end: End
    entries: list[Entry]
    items: list[tuple[bytes, bytes]]
    """A dedupe key, which may be empty, and a line of JSON."""
    memo: bytes = b""
    """Kept with the request: its history for AGAIN, its reason for FAILED."""
    delay: int = 0
    lane: str = ""
    session_state: bytes = b""
    """Replaces the session's state unless it is empty."""
    to_back: bool = False
    """For AGAIN: queue behind the others of its priority, not where it was."""


@dataclass(slots=True)
class JobBatch:
    """What a member sends its job in one round trip. The same `seq` again changes nothing, and gets the same reply."""

    uid: str
    member: str
    seq: int
    commits: list[Commit] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    items: list[tuple[bytes, bytes]] = field(default_factory=list)
    asks: list[tuple[str, int]] = field(default_factory=list)
    since: int = 0
    seed: bool = False
    """Ask to be the seeder."""
    seeded: bool = False
    hold: int = 0
    """Keep the job open for this long, even if it is empty."""
    dead: list[str] = field(default_factory=list)
    """Members known to have died, whose claims need not wait out their time."""
    leave: bool = False
    counters: list[tuple[str, int]] = field(default_factory=list)
    notes: list[tuple[NoteGroup, str, bytes]] = field(default_factory=list)
    max_pages: int = 0
    max_items: int = 0
    session_ttl: int = 600_000


class JobReply(NamedTuple):
    """The store's answer to a `JobBatch`: a receipt for each commit, new claims, and how the job stands."""

    now: int
    state: State | Literal["gone"]
    rolled_back: bool
    """The store has forgotten earlier batches of this member, and has taken back its claims."""
    receipts: list[Receipt]
    claims: list[Claim]
    drained: list[str]
    """The lanes asked for that are now empty."""
    lanes: list[str]
    """The lanes that have filled after `since`."""
    version: int
    """The next `since`, and the mark for `Job.wait`."""
    next_due: int
    """When the first delayed request is due, or 0."""
    seeder: bool
    seeded: bool
    pending: int
    ended: int

    @classmethod
    def gone(cls) -> "JobReply":
        return cls(0, "gone", False, [], [], [], [], 0, 0, False, False, 0, 0)


class JobState(NamedTuple):
    """A job at one moment: its state, times, counts and members."""

    name: str
    uid: str
    info: bytes
    state: State
    reason: str
    now: int
    created: int
    worked: int
    finished: int
    seeded: bool
    pending: int
    claimed: int
    delayed: int
    done: int
    failed: int
    items: int
    trimmed: int
    """How many delivered items the log no longer holds."""
    counters: dict[str, int]
    members: dict[str, int]
    """Each member, and the time until which it counts as alive."""
    undelivered: dict[str, int]

    @property
    def over(self) -> bool:
        return self.state in ("done", "cancelled")

    @property
    def live_members(self) -> int:
        return sum(until > self.now for until in self.members.values())


class ItemBatch(NamedTuple):
    """A stretch of the item log that one reader is to write. The stores call it a parcel."""

    batch: int
    """0 when there is nothing to write."""
    items: list[bytes]
    lost: int
    """A batch that this reader never acknowledged and another has taken over, or 0."""


class Job(Protocol):
    """One job in a store. A working process mostly calls `exchange` and `beat`, and an exporter `take`."""

    name: str

    async def create(self, uid: str, info: bytes) -> bool:
        """Create the job, unless it exists. True if the job has this `uid`."""

    async def read(self) -> JobState | None: ...

    async def beat(self, uid: str, member: str, until: int) -> int:
        """Keep the member alive until then, and return the time."""

    async def exchange(self, batch: JobBatch) -> JobReply: ...

    async def wait(self, version: int, timeout: float) -> None:
        """Return when a lane fills or the state changes after `version`, or after `timeout` seconds."""

    async def set_state(self, state: State, reason: str = "") -> bool:
        """Change the state of a job that is not over."""

    async def tail(self, lane: str, count: int) -> list[bytes]:
        """The ids of the requests that a lane will hand out last."""

    async def peek(self, ids: list[bytes]) -> list[Entry]:
        """Copies of those requests that have not ended."""

    async def failures(self) -> list[bytes]:
        """The memo of each failed request."""

    async def retry(self) -> int:
        """Queue the failed requests again, reopen the job if there are any, and count them."""

    async def note(self, group: NoteGroup, key: str) -> bytes: ...

    async def notes(self, group: NoteGroup) -> dict[str, bytes]: ...

    async def swap_note(self, group: NoteGroup, key: str, old: bytes, new: bytes) -> bool:
        """Write `new` if the note is `old` (empty: absent). True if it is `new` afterwards."""

    async def take(self, output: str, reader: str, size: int, steal_after: int = -1) -> ItemBatch:
        """The reader's unacknowledged batch; else one left for `steal_after`; else the next `size` bytes."""

    async def acknowledge(self, output: str, reader: str, batch: int, keep: int) -> None:
        """End a batch, and drop delivered items while the log is over `keep` bytes."""

    async def items(self, after: int, size: int) -> tuple[int, list[bytes]]:
        """About `size` bytes of the log from a position on, and the position after them."""

    async def retire(self, ttl: int) -> None:
        """Let the requests, fingerprints and notes of a job that is over expire. Items and `LASTING_NOTES` stay."""

    async def delete(self) -> None: ...
