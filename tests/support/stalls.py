"""Telling a crawler that came too soon from a shop that, on a busy machine, noted the request before it late."""

import asyncio
from itertools import pairwise
from time import monotonic

_TICK = 0.02


class Stalls:
    """A shop's `handler` that changes no answer, and notes how far the sandbox's thread falls behind."""

    def __init__(self):
        self._lags = []

    def __call__(self, visit):
        if not self._lags:
            self._tick(monotonic())

    def _tick(self, due):
        now = monotonic()
        self._lags.append((now, max(0, now - due)))
        asyncio.get_running_loop().call_later(_TICK, self._tick, now + _TICK)

    def min_gap(self, record):
        """As `record.min_gap`, with each gap widened by the time that the sandbox lost in the second before it."""
        arrivals = sorted((visit.ip, visit.arrived) for visit in record.visits)
        gaps = ((start, end) for (ip, start), (other, end) in pairwise(arrivals) if ip == other)
        return min(end - start + self._lost_before(start) for start, end in gaps)

    def _lost_before(self, moment):
        return sum(lag for at, lag in self._lags if moment - 1 < at and at - lag < moment)
