"""The trip of a fetch that nothing paces: a program's own, or one that a user's transport hands on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from crawler.transport.base import Trip


@dataclass
class Unpaced:
    """A trip that leaves at once. By default it is for a URL that the user gave, which may be private."""

    allow_private: bool = True
    timeout: float | None = None

    async def clear(self) -> None:
        pass

    def count(self, size: int) -> None:
        pass


_outer: ContextVar[Unpaced | None] = ContextVar("outer_trip", default=None)


@contextmanager
def handing_on(trip: Trip) -> Iterator[None]:
    """While a user's transport runs, what it hands on to `HttpTransport` keeps this trip's rules."""
    rules = Unpaced(trip.allow_private, getattr(trip, "timeout", None))
    token = _outer.set(rules)
    try:
        yield
    finally:
        # A task that the transport started keeps this context, and may serve other requests later.
        rules.allow_private, rules.timeout = False, None
        _outer.reset(token)


def unpaced_trip(allow_private: bool) -> Unpaced:
    outer = _outer.get() or Unpaced()
    return Unpaced(allow_private or outer.allow_private, outer.timeout)
