"""What may come of one attempt at a request, and what the request remembers for the next."""

from random import uniform
from typing import Any, NamedTuple

from msgspec import Struct, field, msgpack

from crawler.settings.schema import EngineSettings
from crawler.web import Response

MISSING = (404, 410)
_LONGEST_BACKOFF = 60.0


class Done(NamedTuple):
    """The site has answered, with any status that is neither a refusal nor worth a retry."""

    response: Response
    result: Any = None
    """What the caller's handler returned."""


class Again(NamedTuple):
    """The attempt failed. Make another after `delay` seconds."""

    delay: float = 0
    to_back: bool = False
    """Let other requests go first."""
    moved_up: bool = False
    """The next attempt needs an exit of the request's next tier."""


class Fail(NamedTuple):
    """The request has failed for good."""

    reason: str


class Postponed(Exception):
    """The request cannot go now, through no fault of its own."""

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds
        """For how long that is known to last."""


class Skipped(Exception):
    """The request must not be sent. `why` is "robots" or "offsite"."""

    def __init__(self, why: str) -> None:
        self.why = why


class SessionLost(Exception):
    """The request's session cannot go on as the site knew it."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


Outcome = Done | Again | Fail | Postponed | Skipped | SessionLost
"""The last three are exceptions inside this package, and reach the caller as values like the others."""


class RetryState(Struct, omit_defaults=True):
    """What a request remembers of its earlier attempts. The engine stores it: add fields, rename none."""

    tries: int = 0
    """Retries spent."""
    step: int = 0
    """How often it was escalated to its next tier."""
    failures: int = 0
    """Attempts that failed, whether or not they cost a retry."""
    refusals: int = 0
    first_refused: int = 0
    confirmed: int = 0
    """Refusals through an exit that then passed a probe, less those where it did not."""
    faults: int = 0
    """Failures that were put down to a proxy."""
    stale: int = 0
    """Kept-alive connections that were closed under it."""
    forgeries: int = 0
    """Bad certificates that were put down to a proxy."""
    overdue: bool = False
    """It has had a short timeout. It may just be a slow page, so it gets no other."""
    missed: bool = False
    """Its page has lacked its `expect`."""
    doubted: bool = False
    """It has been begun again, because its page gave the handler nothing or no other exit could confirm it."""
    blamed: list[str] = field(default_factory=list)
    """The exits through which it failed, to be pardoned if the fault proves its own."""
    struck: list[str] = field(default_factory=list)
    """The exit of each refusal, to be told if the URL is served after all. Empty where no strike was recorded."""
    pushback: int = 0
    """When it was first refused, if through an exit that had been working."""

    @classmethod
    def load(cls, memo: bytes) -> "RetryState":
        return msgpack.decode(memo, type=cls) if memo else cls()


def backoff(engine: EngineSettings, tries: int) -> float:
    return min(_LONGEST_BACKOFF, engine.backoff * 2.0 ** min(tries - 1, 20)) * uniform(1, 1.25)
