"""What the policy is told: one failed attempt, and what is known of its exit and its site."""

from typing import Literal, NamedTuple

from crawler.broker import Cooldown, Health

Kind = Literal[
    "ban", "outage", "limit", "vendor", "error", "network", "overdue", "gateway", "proxy", "stale", "certificate"
]
"""The first three are a `Verdict`'s kinds, and most of the others a `FetchError`'s faults.

"vendor" is an answer that looks like the proxy vendor's own, "error" a status such as 500, and "overdue" the short
timeout of an unproven exit.
"""
Route = Literal["direct", "proxy", "sticky", "rotating"]
"""The last two are gateways. A sticky one changes its IP when asked to, and a rotating one all the time."""

REFUSALS = ("ban", "outage")
NO_ANSWER = ("network", "overdue", "gateway", "vendor")


class Setback(NamedTuple):
    """One attempt that failed."""

    kind: Kind
    reason: str
    at: int
    """When it ended, in milliseconds on the store's clock."""
    sent: int = 0
    route: Route = "proxy"
    exit: str = ""
    bound: bool = False
    """Its session has begun, so the request cannot change exits."""
    retry_after: float | None = None
    harmless: bool = True
    """Sending it again cannot make the site act twice."""
    control: bool = False
    """It was a control: a request that has been served before."""
    left_tier: str = ""
    """Its tier, if the request now moves up to its next."""


class Known(NamedTuple):
    """What is known of the exit and the site at that moment."""

    health: Health
    cooldown: Cooldown | None = None
    """The exit's strikes at this site."""
    warm: bool = False
    """The site served the exit's previous request."""
    working: bool = False
    """The proxy has carried some answer, and has not been rested since."""
    usable: int = 0
    """How many suitable exits are neither quarantined nor dead."""
    last_success: int = 0
    cycle: float = 0
    """Seconds from one request of an exit to its next."""
    has_control: bool = False
    """There is a request that worked, to send again for comparison."""
    queued: int = 0
    outlives: bool = False
    """The job has work beyond this site, and must not wait for a site that has never worked."""
