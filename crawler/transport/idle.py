"""Keeps a bounded number of idle connections for reuse."""

import asyncio
import sys
from collections.abc import Hashable
from contextlib import suppress
from time import monotonic

from crawler.transport.connection import Connection

# Past this, a NAT on the way may have forgotten the connection, and a request on it would hang.
_MAX_IDLE_SECONDS = 60.0
_OTHER_FILES = 128


def idle_capacity(concurrency: int) -> int:
    """How many idle sockets fit beside the busy ones, after raising `ulimit -n` if need be."""
    wanted = max(256, 4 * concurrency)
    if sys.platform == "win32":
        return wanted
    import resource

    # A connection that is being opened may race two addresses.
    reserved = 2 * concurrency + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    target = reserved + wanted if hard == resource.RLIM_INFINITY else min(reserved + wanted, hard)
    if soft < target:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard))
            soft = target
    return min(wanted, max(soft - reserved, soft // 8))


class IdleConnections:
    """Idle connections by their route. When it is full, the connection that has been idle longest is closed."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._by_route: dict[Hashable, list[Connection]] = {}
        self._by_age: dict[Connection, tuple[Hashable, float]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def take(self, route: Hashable, max_idle: float = _MAX_IDLE_SECONDS) -> Connection | None:
        """The connection that was used last, unless it has been idle for too long."""
        while (connections := self._by_route.get(route)) and monotonic() - connections[-1].last_read < max_idle:
            connection = connections.pop()
            if not connections:
                del self._by_route[route]
            del self._by_age[connection]
            if connection.usable:
                return connection
            connection.abort()
        return None

    def put(self, route: Hashable, connection: Connection) -> None:
        self._by_route.setdefault(route, []).append(connection)
        self._by_age[connection] = (route, monotonic() + _MAX_IDLE_SECONDS)
        if len(self._by_age) > self._capacity:
            self._drop(next(iter(self._by_age)))
        if self._timer is None:
            self._expire()

    def clear(self) -> None:
        for connection in list(self._by_age):
            self._drop(connection)
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _expire(self) -> None:
        self._timer = None
        now = monotonic()
        for connection, (_, until) in list(self._by_age.items()):
            if until > now:
                self._timer = asyncio.get_running_loop().call_later(until - now + 1, self._expire)
                return
            self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        route, _ = self._by_age.pop(connection)
        self._by_route[route].remove(connection)
        if not self._by_route[route]:
            del self._by_route[route]
        connection.abort()
