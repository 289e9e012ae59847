"""What the policy is told: one failed attempt, and what is known of its request, its exit and its site."""

from typing import Literal

from msgspec import Struct

from crawler.broker import Cooldown, Health
from crawler.download.outcomes import RetryState
from crawler.settings import Settings

Kind = Literal[
    "ban", "outage", "limit", "error", "network", "overdue", "gateway", "vendor", "proxy", "stale", "certificate",
    "request", "login", "retry",
]  # fmt: skip
"""A `Verdict`'s kind, a `FetchError`'s fault, "error" for a status such as 500, or one of those below."""
REFUSALS = ("ban", "outage")
"""A 403 or a block page; a bare 503."""
NO_ANSWER = ("network", "overdue", "gateway", "vendor")
"""A timeout or a reset; an unproven exit's short timeout; a proxy that cannot reach the site; a vendor's error."""
BLAMELESS = ("request", "login", "retry")
"""A request that can never work; a session that was sent to the login page; the browser's fault, or a `Retry`."""


class Setback(Struct, frozen=True):
    """How one attempt failed."""

    kind: Kind
    reason: str
    retry_after: float | None = None
    harmless: bool = True
    """Sending it again cannot make the site act twice."""
    probe: bool = False
    """It was a probe: a request that has been served before."""
    tier: str = ""
    """Its exit's tier, if the request has a next one to move up to."""


class Case(Setback, frozen=True, kw_only=True):
    """A setback, with all that is known at one moment. Times are in milliseconds, on the store's clock."""

    now: int
    settings: Settings
    state: RetryState
    health: Health
    route: Literal["direct", "proxy", "sticky", "rotating"] = "proxy"
    """The last two are gateways. A sticky one changes its IP when asked to, and a rotating one all the time."""
    exit: str = ""
    label: str = ""
    sent: int = 0
    bound: bool = False
    """Its session has begun, so the request cannot change exits."""
    ip_changed: bool = False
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
    can_probe: bool = False
    queued: int = 0
    outlives: bool = False
    """The job has work beyond this site, and must not wait for a site that has never worked."""

    @property
    def quarantined(self) -> bool:
        return bool(self.cooldown and self.cooldown.kind == "ban" and self.cooldown.until > self.now)

    @property
    def is_last_exit(self) -> bool:
        """No other exit is left, and nothing shows that this one is broken: it works, or none ever has."""
        return self.usable <= 1 and (self.working or self.route != "proxy" or not self.health.proven)

    @property
    def leaves_tier(self) -> bool:
        """A refusal moves a request up to its next tier at once, unless the site is refusing everyone."""
        return bool(self.tier) and self.kind in (*REFUSALS, "limit") and not self.health.paused
