"""A redis-py client for each form of URL: one server, Sentinel, or Cluster."""

import re
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import ConnectionPool, parse_url, to_bool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url

FORMS = (
    "redis://[user:password@]host:port/db, rediss://..., unix:///path, "
    "redis+sentinel://host:port,host:port/service[/db] or redis+cluster://host:port,host:port"
)
_ESCAPES = "In a password, write / ? and # as %2F, %3F and %23."
_CONNECTIONS = 100
# redis-py converts only the options of a URL for one server.
_MANY_HOSTS_OPTIONS: dict[str, Callable[[str], Any]] = {
    "ssl": to_bool,
    "require_full_coverage": to_bool,
    "reinitialize_steps": int,
}


class Clients(NamedTuple):
    """The redis-py client that a URL leads to, with its Sentinel or its Cluster's servers."""

    client: Any
    sentinel: Any = None
    service: str = ""
    seeds: tuple[tuple[str, int], ...] = ()
    """The servers that a Cluster's URL names."""
    connections: int = _CONNECTIONS
    """How many calls may be under way at once. The caller keeps to it; redis-py is given no cap."""


def make_clients(url: str) -> Clients:
    try:
        scheme, _, topology = url.partition("://")[0].lower().partition("+")
        if not topology:
            return _one_host(url)
        if scheme in ("redis", "rediss") and topology in ("sentinel", "cluster"):
            return _many_hosts(url, topology, tls=scheme == "rediss")
    except (ValueError, TypeError):
        pass
    raise UsageError(f"redis.url: cannot use {redact_url(url)}. Write {FORMS}. {_ESCAPES}")


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """A URL's options, and ours."""
    # Python 3.13's strict checks refuse an authority made with a plain `openssl req -x509`.
    # One that the user names is trusted as it is, on every Python.
    named = given.keys() & {"ssl_ca_certs", "ssl_ca_data", "ssl_ca_path"} and "ssl_include_verify_flags" not in given
    lenient = {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT]} if named else {}
    # redis-py's own retries run a script twice, and its socket timeout swallows cancellation.
    ours = {
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
        "socket_connect_timeout": None,
        "protocol": 2,
        "decode_responses": False,
        "max_connections": 2**31,
    }
    return lenient | given | ours


def _connections(given: dict[str, Any]) -> int:
    count: int = given.get("max_connections", _CONNECTIONS)
    if count < 1:
        raise ValueError("no connections")
    return count


def _one_host(url: str) -> Clients:
    parts = urlsplit(url)
    # redis-py would take the start of a password with a / ? or # in it for the port, and a bad db for 0.
    stray = "@" in parts.fragment + parts.query.partition("=")[0]
    if parts.scheme != "unix" and (stray or not re.fullmatch(r"/?\d*/?", parts.path)):
        raise ValueError("misplaced text after the host")
    given = dict(parse_url(url))
    pool: Any = ConnectionPool(**_options(given))
    pool.make_connection()  # Connects nowhere, but refuses an unknown option.
    return Clients(Redis.from_pool(pool), connections=_connections(given))


def _many_hosts(url: str, topology: str, *, tls: bool) -> Clients:
    scheme, _, rest = url.partition("://")
    credentials, _, rest = rest.rpartition("@")
    hosts, _, rest = rest.replace("?", "/?", 1).partition("/")
    parts = urlsplit("/" + rest)
    user, _, password = credentials.partition(":")
    port = 26379 if topology == "sentinel" else 6379
    places = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(place.hostname or "localhost", place.port or port) for place in places]
    given: dict[str, Any] = dict(parse_url(f"redis://?{parts.query}"))
    given |= {name: convert(given[name]) for name, convert in _MANY_HOSTS_OPTIONS.items() if name in given}
    watcher = {name: given.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    if tls:
        given["ssl"] = True
    login: dict[str, Any] = {"username": unquote(user) or None, "password": unquote(password) or None}
    options = login | _options(given)
    if topology == "cluster":
        nodes = [ClusterNode(*one) for one in addresses]
        cluster = RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)
        return Clients(cluster, seeds=(*addresses,), connections=_connections(given))
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError(scheme)
    # A sentinel that hangs must not hide the others.
    watcher_options = _options(given) | watcher | {"socket_timeout": 1, "socket_connect_timeout": 1}
    sentinel: Any = Sentinel(addresses, sentinel_kwargs=watcher_options)
    primary = sentinel.master_for(service, db=int(db or 0), **options)
    primary.connection_pool.make_connection()  # Refuses an unknown option.
    return Clients(primary, sentinel, service, connections=_connections(given))
