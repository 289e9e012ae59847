"""Steadying what limits a site. Near a tie, the rate and the pool take turns from one second to the next."""

from collections import Counter, deque
from itertools import chain
from typing import Literal

Limit = Literal["rate", "pool"]

_OBSERVATIONS = 10
_OFTEN = 3


class SteadyLimits:
    """One site's limits. One is named once it has been seen often, and until it has not been seen for a while."""

    def __init__(self) -> None:
        self._seen: deque[tuple[str, ...]] = deque(maxlen=_OBSERVATIONS)
        self._named: list[Limit] = []

    def observe(self, *obstacles: str) -> list[Limit]:
        """Note what holds the site's requests back at this moment, and return the limits to name."""
        self._seen.append(obstacles)
        counts = Counter(chain.from_iterable(self._seen))
        held = [limit for limit in self._named if counts[limit]]
        limits: tuple[Limit, ...] = ("rate", "pool")
        self._named = [
            limit for limit in limits if limit in held or counts[limit] >= _OFTEN or (limit in obstacles and not held)
        ]
        return self._named
