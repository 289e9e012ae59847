"""What every transport checks before a trip, and the trip of a fetch that no engine paces."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from crawler.settings.schema import LimitSettings
from crawler.transport.addresses import private_address_error
from crawler.transport.base import FetchError, Trip
from crawler.transport.messages import Origin


def check_url(url: str, origin: Origin, limits: LimitSettings, trip: Trip) -> None:
    if len(url) > limits.url:
        raise FetchError(f"the URL is longer than limits.url ({limits.url} characters)", "request")
    if origin.private and not trip.allow_private:
        raise private_address_error(origin.host)


class Unpaced:
    """For a URL that the user gave: it leaves at once, and may be private."""

    allow_private = True

    async def clear(self) -> None:
        pass

    def count(self, size: int) -> None:
        pass


_handed_on: ContextVar[Unpaced | None] = ContextVar("handed_on", default=None)


@contextmanager
def handing_on(trip: Trip) -> Iterator[None]:
    """While a user's transport runs, what it hands on to `HttpTransport` keeps this trip's address rule."""
    inner = Unpaced()
    inner.allow_private = trip.allow_private
    token = _handed_on.set(inner)
    try:
        yield
    finally:
        # A task that the transport started keeps this context, and may serve other requests later.
        inner.allow_private = False
        _handed_on.reset(token)


def unpaced_trip(allow_private: bool) -> Unpaced:
    trip, outer = Unpaced(), _handed_on.get()
    trip.allow_private = allow_private or outer is None or outer.allow_private
    return trip
