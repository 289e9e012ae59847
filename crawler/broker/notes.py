"""What a pool's notes hold. These are part of the stored format: add fields, rename none.

Times and periods are milliseconds, on the store's clock.
"""

from typing import Literal

from msgspec import Struct, field

Trouble = Literal["ban", "limit", "outage", "proxy", "error"]


class Cooldown(Struct, frozen=True, gc=False):
    """An exit kept from one site, or from all. The note outlasts `until`, to remember the strikes."""

    kind: Trouble
    reason: str
    since: int
    until: int
    strikes: int = 1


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


class Suspect(Struct, frozen=True, gc=False):
    """One refusal or error since the site's last success."""

    kind: Trouble
    reason: str
    at: int
    exit: str = ""
    """Empty when the exit was not rested for it."""
    warm: bool = False
    """The exit had been serving the site."""
    left_tier: str = ""
    """The tier, if the request moved up from it. A site may refuse one whole tier and be well."""


class Health(Struct, frozen=True):
    """How one site treats one job."""

    proven: bool = False
    canary: bytes = b""
    """A request that worked."""
    suspects: dict[str, Suspect] = field(default_factory=dict)
    """The refusals and errors since the last success."""
    reason: str = ""
    hold: int = 0
    """Nothing is sent before this time."""
    paused: int = 0
    """Since when most exits have been failing."""
    prober: str = ""
    """The member that looks into the pause. While there is one, nothing else is sent."""
    rounds: int = 0
    """How often the pause has been lifted to let one request through."""
    calm: int = 0
    """Until when errors do not count, since the site has just been found to work."""

    @property
    def final(self) -> list[Suspect]:
        """The suspects whose requests had no further tier to try."""
        return [suspect for suspect in self.suspects.values() if not suspect.left_tier]
