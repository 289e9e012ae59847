"""The store's time, as this process can tell it without trusting the host's date."""

from math import inf
from time import monotonic


class StoreClock:
    """Estimates the store's time from its replies and this host's monotonic clock."""

    def __init__(self) -> None:
        self._offset = inf

    def observe(self, store_time: int, asked: float) -> None:
        """The store read `store_time` between `asked`, on the monotonic clock, and now."""
        self._offset = max(min(self._offset, monotonic() * 1000 - store_time), asked * 1000 - store_time - 1)

    def now(self) -> int:
        """Milliseconds; never ahead of the store."""
        return int(monotonic() * 1000 - self._offset)

    def seconds_to(self, store_time: float) -> float:
        return max(0.0, (store_time + self._offset) / 1000 - monotonic())
