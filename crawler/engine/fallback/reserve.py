"""Copies of the requests that this process would work on without Redis.

They are not claimed, so they keep nobody idle. Members split them by id, and take them from the back of each lane,
which the others reach last.
"""

import asyncio
from contextlib import suppress
from itertools import filterfalse, islice
from time import monotonic

from crawler.base.errors import StoreUnavailable
from crawler.broker import Broker
from crawler.engine.working.frontier import Frontier
from crawler.engine.working.lanes import is_session_lane
from crawler.reports.stats import Stats
from crawler.store.job import Commit, Entry

_SECONDS_OF_WORK = 60
_LEAST, _MOST = 600, 3000
_MOST_IDS = 10_000
_MOST_LANES = 30


class Reserve:
    """Keeps about a minute's work in memory, and renews it as the job moves on."""

    def __init__(self, frontier: Frontier, broker: Broker, stats: Stats) -> None:
        self.entries: dict[bytes, Entry] = {}
        self._frontier, self._broker, self._stats = frontier, broker, stats

    def follow(self, commit: Commit) -> None:
        """Drop a committed request from the reserve. If few are left, add the new requests that its page gave.

        Until the next restocking nobody else knows those, and they may be all that the job has.
        """
        self.entries.pop(commit.id, None)
        if len(self.entries) < _LEAST:
            self.entries.update((entry.id, entry) for entry in commit.entries)

    async def run(self) -> None:
        frontier, stats = self._frontier, self._stats
        stocked: object = None
        while True:
            since, attempts = monotonic(), stats.attempts
            await asyncio.sleep(min(0.2 + len(self.entries) / 500, max(1.0, frontier.lifeline.ttl / 3)))
            state = (frontier.reply.pending, frontier.reply.ended, self._broker.membership.colleagues)
            if state == stocked:
                await frontier.next_reply()
            elif not frontier.error and not self._broker.lifeline.error:
                pace = (stats.attempts - attempts) / (monotonic() - since)
                with suppress(StoreUnavailable):
                    await self._restock(min(_MOST, max(_LEAST, int(pace * _SECONDS_OF_WORK))))
                    stocked = state

    async def _restock(self, size: int) -> None:
        job, membership = self._frontier.job, self._broker.membership
        # A member that is cut off may be at work on its part.
        fenced = [id for id, (member, _) in membership.fenced.items() if member.job == membership.me.job]
        members = sorted(membership.colleagues + fenced)
        part = members.index(membership.id)
        filled = (lane.name for lane in self._frontier.lanes.all.values() if lane.filled)
        lanes = list(islice(filterfalse(is_session_lane, filled), _MOST_LANES))
        ids, before = [], set(self.entries)
        for lane in lanes:
            tail = await job.tail(lane, min(_MOST_IDS, size * len(members)) // len(lanes) + 1)
            ids += [id for id in reversed(tail) if int.from_bytes(id[-4:]) % len(members) == part]
        found = self.entries | {
            entry.id: entry for entry in await job.peek([id for id in ids if id not in self.entries])
        }
        ids += [id for id in self.entries if id not in before]
        found |= self.entries
        self.entries = {id: found[id] for id in ids if id in found}
