"""What a pool's notes hold. These are part of the stored format: add fields, rename none.

Times and periods are milliseconds, on the store's clock.
"""

from typing import Literal, NamedTuple

from msgspec import Struct, field

Trouble = Literal["ban", "limit", "outage", "proxy", "error"]
"""As a cooldown's kind, "ban" is a quarantine, and "outage" the short cooldown after a strike."""


class Cooldown(Struct, frozen=True, gc=False):
    """An exit kept from one site, or from all. The note outlasts `until`, to remember the strikes."""

    kind: Trouble
    reason: str
    since: int
    until: int
    strikes: int = 1
    """Of the kind "outage", refusals in a row. Of the others, how many such cooldowns in a row."""
    doubts: int = 0
    """How many of those refusals were for URLs that no exit has been served since."""
    warm: bool = False
    """The site had been serving the exit until the first of them."""


class Binding(Struct, frozen=True, gc=False):
    """An exit that a session keeps from all other sessions, and from all other use on its sites."""

    session: str
    sites: tuple[str, ...]
    until: int


class Pace(Struct, frozen=True):
    """What each job asks of a site's pace, and how much slower the site has taught them all to go."""

    demands: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By `Member.scope`: the interval per exit, and the spacing for the whole site."""
    slowdown: float = 1.0
    slowed: int = 0
    on_trial: float = 1.0
    """The factor of `slowdown` that is taken back if the refusals prove to come by chance."""


class Member(Struct, frozen=True):
    """One process of the pool, with what the others must know to keep out of its share if it falls silent."""

    node: str
    realm: str
    """Members of one realm see the same lock files."""
    job: str
    scope: str
    """The same for members of one job whose pace settings are the same."""
    strategy: str
    shard: str | None
    ttl: int
    window: int
    view: tuple[str, ...] = ()
    """The members with which it will divide the exits if it falls silent."""
    parts: int = 1
    """Into how many parts it will then divide each site's rate."""


class PaceTrial(Struct, frozen=True):
    """A spell at a slower pace, to see whether a site's refusals depend on it."""

    since: int
    share: float
    """That of the refusals before it."""
    slower: float
    answers: int = 0
    refused: int = 0


class Odds(Struct, frozen=True):
    """Counts of a site's recent answers."""

    answers: int = 0
    recovered: int = 0
    """Refusals whose URL was served afterwards."""
    chance: int = 0
    """Those of them whose exit was served afterwards too."""
    trial: PaceTrial | None = None
    trials: int = 0
    since: int = 0
    """The first refusal by chance, or the end of the last trial."""
    cured: float = 0
    """The share of refusals that the last trial put an end to, if it did."""


class Misses(NamedTuple):
    """Pages in a row that lacked one `expect`, and the times of the first and the last."""

    pages: int
    since: int
    last: int


class Health(Struct, frozen=True, omit_defaults=True):
    """How one site treats one job."""

    proven: bool = False
    """It has served a page."""
    canary: bytes = b""
    """A request that worked."""
    streak: int = 0
    """Failures since the last success that have no other explanation than the site."""
    sampled: int = 0
    """Refusals, while it has served nothing."""
    limited: int = 0
    """429s since the last success."""
    left: int = 0
    left_tier: str = ""
    """How many requests have moved up a tier since then, and from which."""
    since: int = 0
    last: int = 0
    reason: str = ""
    """When the first and the last of all those came, and the last one's reason."""
    paused: int = 0
    """Since when only one request at a time may try it."""
    hold: int = 0
    """Nothing is sent before this time."""
    resumed: int = 0
    """When its last pause ended."""
    verdict: str = ""
    """Why it is no use going on, as the rest of a sentence that begins with the site's name."""
    misses: dict[str, Misses] = field(default_factory=dict)
    """By selector."""
    odds: Odds = Odds()


class Block(NamedTuple):
    """A kind of page that some exits got in place of a site's real one."""

    shape: tuple[str, int, bytes, bytes, bytes | None]
    urls: tuple[int, ...]
    """Digests of up to two URLs for which that happened."""
    until: int
