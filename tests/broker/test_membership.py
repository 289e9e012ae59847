"""A member's share of the pool."""

from contextlib import closing

from crawler.broker.membership import Membership
from crawler.broker.node import Node
from crawler.broker.notes import Member
from crawler.broker.replica import FOREVER, PoolReplica
from crawler.store.sqlite import SqliteStore

MEMBER = Member("node", "realm", "job", "scope", "broker", None, ttl=2000, window=60_000)


async def test_a_silent_member_keeps_its_published_share_when_another_joins():
    store = await SqliteStore.open(None)
    pool, replica, others = store.pool("default"), PoolReplica(), PoolReplica()

    async def published_view(alive):
        await replica.sync(pool)
        membership.refresh(alive)
        await replica.sync(pool)
        await others.sync(pool)
        return set(others.members.get(node.member).view)

    with closing(Node()) as node:
        membership = Membership(replica, node, MEMBER)
        assert await published_view(alive=True) == {node.member}
        others.members.put("newcomer", MEMBER, FOREVER)
        await others.sync(pool)
        assert await published_view(alive=False) == {node.member}
        assert await published_view(alive=True) == {node.member, "newcomer"}
    await store.close()
