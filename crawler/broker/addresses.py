"""Recording the IPs that exits were seen to have. An exit's key becomes its IP, and its bans move along."""

import asyncio
from time import monotonic

from msgspec import msgpack

from crawler.broker.broker import Broker
from crawler.broker.exits import LEARNT, Exit, learnt_ips, put_source
from crawler.broker.notes import Cooldown
from crawler.broker.replica import DAY, PoolReplica
from crawler.settings import Settings

_NOTICE = 1.2
"""Seconds within which every member has read the replica."""


async def learn_ips(broker: Broker, seen: dict[Exit, str], settings: Settings) -> None:
    """Record the IPs that exits were seen to have, and move their bans to the new keys.

    Gateways have no IP of their own, and an `exit_ip=` in a list is the user's word: those are left alone.
    """
    moves = {exit: ip for exit, ip in seen.items() if not (exit.replaceable or exit.proxy.exit_ip or exit.key == ip)}
    if not moves:
        return
    in_company = len(broker.membership.live) > 1
    if in_company:
        await _quieten(broker, moves, settings)
    _carry_over(broker.replica, moves)
    while broker.replica.dirty:
        await asyncio.sleep(0.02)
    learnt = learnt_ips(await broker.pool.sources()) | {exit.id: ip for exit, ip in moves.items()}
    await put_source(broker.pool, LEARNT, msgpack.encode(learnt))
    if in_company:
        await asyncio.sleep(_NOTICE)
        for exit in moves:
            broker.replica.dead.put(exit.id, None, 0)


async def _quieten(broker: Broker, moves: dict[Exit, str], settings: Settings) -> None:
    """Keep the exits out of use until their leases and intervals have ended, since a new key starts with neither."""
    paces = (pace for _, pace in broker.replica.paces.items())
    interval = max((wish * pace.slowdown for pace in paces for wish, _ in pace.demands.values()), default=0) / 1000
    deadline, keys = monotonic() + 2 * settings.engine.timeout, {exit.key for exit in moves}
    now, period = broker.clock.now(), int((2 * settings.engine.timeout + interval + 3 * _NOTICE) * 1000)
    for exit in moves:
        broker.replica.dead.put(exit.id, Cooldown("error", "its exit IP is being recorded", now, now + period), period)
    await asyncio.sleep(0.2)
    while keys & (await broker.pool.read()).leases.keys() and monotonic() < deadline:
        await asyncio.sleep(0.1)
    await asyncio.sleep(interval)


def _carry_over(replica: PoolReplica, moves: dict[Exit, str]) -> None:
    targets: dict[str, list[str]] = {}
    for exit, ip in moves.items():
        targets.setdefault(exit.key, []).append(ip)
        if (binding := replica.bindings.get(exit.key)) and not replica.bindings.get(ip):
            replica.bindings.put(ip, binding, max(1, binding.until - replica.clock.now()))
    for name, rest in list(replica.bans.items()):
        key, _, site = name.partition(" ")
        for ip in targets.get(key, ()):
            if not (known := replica.bans.get(f"{ip} {site}")) or known.until < rest.until:
                replica.bans.put(f"{ip} {site}", rest, max(0, rest.until - replica.clock.now()) + DAY)
