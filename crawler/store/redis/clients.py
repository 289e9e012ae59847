"""A redis-py client for each form of URL: one server, Sentinel, or Cluster."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import ConnectionPool, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url

FORMS = (
    "redis://[user:password@]host:port/db, rediss://..., unix:///path, "
    "redis+sentinel://host:port,host:port/service[/db] or redis+cluster://host:port,host:port"
)
_ESCAPES = "In a password, write / ? and # as %2F, %3F and %23."


class Clients(NamedTuple):
    client: Any
    sentinel: Any = None
    service: str = ""
    seeds: tuple[tuple[str, int], ...] = ()
    """The servers that a Cluster's URL names."""


def _options() -> dict[str, Any]:
    # redis-py's own retries run a script twice, and its socket timeout swallows cancellation.
    return {
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
        "socket_connect_timeout": None,
        "protocol": 2,
        "decode_responses": False,
    }


def make_clients(url: str) -> Clients:
    try:
        scheme, _, topology = url.partition("://")[0].lower().partition("+")
        if not topology:
            return Clients(_one_host(url))
        if scheme in ("redis", "rediss") and topology in ("sentinel", "cluster"):
            return _many_hosts(url, topology, tls=scheme == "rediss")
    except (ValueError, TypeError):
        pass
    raise UsageError(f"redis.url: cannot use {redact_url(url)}. Write {FORMS}. {_ESCAPES}")


def _one_host(url: str) -> Redis:
    parts = urlsplit(url)
    # redis-py would take the start of a password with a / ? or # in it for the port, and a bad db for 0.
    stray = "@" in parts.fragment + parts.query.partition("=")[0]
    if parts.scheme != "unix" and (stray or not re.fullmatch(r"/?\d*/?", parts.path)):
        raise ValueError("misplaced text after the host")
    options: dict[str, Any] = {**parse_url(url), **_options()}
    pool: Any = ConnectionPool(**options)
    pool.make_connection()  # Connects nowhere, but refuses an unknown option.
    return Redis.from_pool(pool)


def _many_hosts(url: str, topology: str, *, tls: bool) -> Clients:
    scheme, _, rest = url.partition("://")
    credentials, _, rest = rest.rpartition("@")
    hosts, _, rest = rest.replace("?", "/?", 1).partition("/")
    parts = urlsplit("/" + rest)
    user, _, password = credentials.partition(":")
    port = 26379 if topology == "sentinel" else 6379
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(place.hostname or "localhost", place.port or port) for place in places]
    query: dict[str, Any] = dict(parse_qsl(parts.query))
    watcher = {name: query.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    if tls:
        query["ssl"] = True
    options: dict[str, Any] = (
        query | _options() | {"username": unquote(user) or None, "password": unquote(password) or None}
    )
    if topology == "cluster":
        nodes = [ClusterNode(*one) for one in addresses]
        return Clients(RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options), seeds=(*addresses,))
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError(scheme)
    # A sentinel that hangs must not hide the others.
    watcher_options = query | _options() | watcher | {"socket_timeout": 1, "socket_connect_timeout": 1}
    sentinel: Any = Sentinel(addresses, sentinel_kwargs=watcher_options)
    primary = sentinel.master_for(service, db=int(db or 0), **options)
    primary.connection_pool.make_connection()  # Refuses an unknown option.
    return Clients(primary, sentinel, service)
