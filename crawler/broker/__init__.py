"""Who may use which exit, and when: leases, pace and cooldowns. Other packages import from this module only.

Start reading at `broker.py`.
"""

from crawler.broker.access import Access, no_exit_error
from crawler.broker.addresses import learn_ips
from crawler.broker.admin import (
    add_listings,
    choose_proxies,
    end_sessions,
    own_exits,
    read_listings,
    remove,
    unban,
    unbind_sessions,
)
from crawler.broker.broker import Broker, Share
from crawler.broker.client import PoolClient, join_pool, open_loaded_store
from crawler.broker.clock import StoreClock
from crawler.broker.cooldowns import ban_key
from crawler.broker.exits import Exit, Exits, decode_listings
from crawler.broker.heartbeat import Heartbeat, Lifeline
from crawler.broker.lease import Lease, LeaseLost, Need, NoExit
from crawler.broker.membership import fence_end
from crawler.broker.named_sessions import NamedSessions
from crawler.broker.node import Node, host_realm, try_lock
from crawler.broker.notes import Binding, Block, Cooldown, Health, Member, Misses, Odds, Pace, PaceTrial
from crawler.broker.pace import slowdown
from crawler.broker.proxy_pool import ProxyPool, report_ban
from crawler.broker.replica import FOREVER, PoolReplica, write_notes
from crawler.broker.samples import decode_samples
from crawler.broker.sources import load_sources, refresh_sources, source_overrides
from crawler.broker.tokens import new_token, outlived
from crawler.broker.wait_queue import WaitQueue

__all__ = [
    "FOREVER",
    "Access",
    "Binding",
    "Block",
    "Broker",
    "Cooldown",
    "Exit",
    "Exits",
    "Health",
    "Heartbeat",
    "Lease",
    "LeaseLost",
    "Lifeline",
    "Member",
    "Misses",
    "NamedSessions",
    "Need",
    "NoExit",
    "Node",
    "Odds",
    "Pace",
    "PaceTrial",
    "PoolClient",
    "PoolReplica",
    "ProxyPool",
    "Share",
    "StoreClock",
    "WaitQueue",
    "add_listings",
    "ban_key",
    "choose_proxies",
    "decode_listings",
    "decode_samples",
    "end_sessions",
    "fence_end",
    "host_realm",
    "join_pool",
    "learn_ips",
    "load_sources",
    "new_token",
    "no_exit_error",
    "open_loaded_store",
    "outlived",
    "own_exits",
    "read_listings",
    "refresh_sources",
    "remove",
    "report_ban",
    "slowdown",
    "source_overrides",
    "try_lock",
    "unban",
    "unbind_sessions",
    "write_notes",
]
