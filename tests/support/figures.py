"""Put into a store what running processes would leave there, for the monitor to read."""

import itertools

from msgspec import msgpack

from crawler.broker.exits import encode_listing, put_source
from crawler.broker.notes import Cooldown
from crawler.broker.replica import PoolReplica
from crawler.proxies import parse_proxies
from crawler.reports.records import FailedRequest, JobInfo, NodeReport
from crawler.store.job import Commit, End, Entry, JobBatch

HOUR = 3_600_000


def report(member="m1", at=0, **fields):
    usual = {"state": "running", "concurrency": 50, "strategy": "broker", "shard": None, "listing": "", "price": {}}
    return NodeReport(member=member, started=at, at=at, **usual | fields)


class StagedJob:
    """A job that one live member, m1, fills by hand."""

    @classmethod
    async def create(cls, store, name="shop", **arguments):
        self = cls()
        self.job, self._seq, self._ids = store.job(name), itertools.count(1), itertools.count()
        await self.job.create("uid", msgpack.encode(JobInfo("shop", arguments, "default")))
        self.now = await self.job.beat("uid", "m1", 0)
        await self.job.beat("uid", "m1", self.now + HOUR)
        return self

    async def send(self, **fields):
        return await self.job.exchange(JobBatch("uid", "m1", next(self._seq), **fields))

    async def count(self, counters):
        await self.send(counters=list(counters.items()))

    async def note(self, group, notes):
        await self.send(notes=[(group, str(key), msgpack.encode(value)) for key, value in notes.items()])

    async def queue(self, count):
        await self.send(entries=[Entry(b"%012d" % next(self._ids), "lane", 0, "", b"-") for _ in range(count)])

    async def end(self, count, failure=None):
        """Add that many requests, and end that many: each with an item, or as failed with a URL and a reason."""
        await self.queue(count)
        claims = (await self.send(asks=[("lane", count)])).claims
        if failure:
            memo = msgpack.encode(FailedRequest(self.now, failure[0], "GET", failure[1]))
            await self.send(commits=[Commit(c.id, c.token, End.FAILED, [], [], memo) for c in claims])
        else:
            await self.send(commits=[Commit(c.id, c.token, End.DONE, [], [(b"", b"{}")]) for c in claims])


async def list_proxies(store, lines, source="list.txt", pool="default"):
    proxies = parse_proxies("\n".join(lines), source)
    await put_source(store.pool(pool), source, encode_listing(proxies))
    return proxies


async def put_notes(store, table, notes):
    """`notes` is a function from the store's time to the notes, by key."""
    replica, pool = PoolReplica(), store.pool("default")
    await replica.sync(pool)
    for key, value in notes(replica.clock.now()).items():
        getattr(replica, table).put(key, value)
    await replica.sync(pool)


async def quarantine(store, keys, site, reason="403", period=HOUR):
    await put_notes(
        store, "bans", lambda now: {f"{key} {site}": Cooldown("ban", reason, now, now + period) for key in keys}
    )
