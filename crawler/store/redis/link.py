"""The connection to Redis: deadlines, scripts, and redis-py's errors translated into ours."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

import msgpack
from redis import exceptions

from crawler.base.errors import StoreError, StoreFull, StoreUnavailable
from crawler.base.logs import redact_url
from crawler.settings.schema import RedisSettings
from crawler.store.redis.clients import make_clients
from crawler.store.redis.scripts import script
from crawler.store.redis.shards import choose_guide

T = TypeVar("T")

_PASSING = ("BUSY", "LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS", "UNBLOCKED")
_PASSING_TYPES = (
    exceptions.ReadOnlyError,
    exceptions.ClusterDownError,
    exceptions.TryAgainError,
    exceptions.AskError,
)
_DENIED_IN_SCRIPT = ("The user executing the script", "ACL failure in script")
_DEMOTED = ("READONLY", "MASTERDOWN", "UNBLOCKED")
"""What a primary says once it has become a replica."""
_RESHARD_CHECK = 0.05
_PRIMARY_CHECK = 0.5
_SHARDS_CHECK = 1.0
_FAILOVER_TIME = 2.5


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, raw=True)


def pairs(flat: list[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


def _certificate_advice(error: str) -> str:
    if "mismatch" in error:
        return "Use a name that the certificate lists, or add ?ssl_check_hostname=false to redis.url."
    if "expired" in error or "not yet valid" in error:
        return "Renew the certificate, or set this host's clock."
    if "issuer" in error or "self-signed" in error or "self signed" in error:
        return "Name the authority that signed it: add ?ssl_ca_certs=FILE to redis.url."
    return "If it only fails the strict checks of Python 3.13, add ?ssl_exclude_verify_flags=VERIFY_X509_STRICT."


class Link:
    """Every call to Redis goes through here, whatever the form of its URL."""

    def __init__(self, settings: RedisSettings) -> None:
        assert settings.url
        self.label = f"Redis at {redact_url(settings.url)}"
        self.client, self._sentinel, self._service, self._seeds, connections = make_clients(settings.url)
        # At its cap redis-py raises, where a call should wait for its turn.
        self._turns = asyncio.Semaphore(connections)
        self._timeout = settings.timeout
        self._astray = asyncio.Event()
        self._follower: asyncio.Task[None] | None = None

    async def open(self) -> None:
        if self._sentinel:
            self._follower = asyncio.create_task(self._follow_primary())
        elif self._seeds:
            await self.call(choose_guide(self.client, self._seeds))
            self._follower = asyncio.create_task(self._follow_shards())

    async def call(self, command: Coroutine[Any, Any, T], blocks: float = 0) -> T:
        """A command that `blocks` for so many seconds takes no turn, or it could starve the heartbeat."""
        try:
            async with asyncio.timeout(self._timeout + blocks), nullcontext() if blocks else self._turns:
                return await command
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            failure = self._translate(error)
            if type(failure) is StoreUnavailable:
                self._astray.set()
            if isinstance(error, exceptions.ReadOnlyError) or str(error).startswith(_DEMOTED):
                await self._reconnect()
            raise failure from None
        finally:
            command.close()  # In case its turn never came.

    async def _reconnect(self) -> None:
        """After a failover behind one address, only a new connection reaches the new primary."""
        if not self._seeds:
            with suppress(exceptions.RedisError, OSError):
                async with asyncio.timeout(self._timeout):
                    await self.client.connection_pool.disconnect()

    def _translate(self, error: Exception) -> StoreError:
        if isinstance(error, TimeoutError):
            return StoreUnavailable(f"{self.label} did not answer within {self._timeout:g} s")
        # A server that does not know AUTH quotes its arguments.
        text = str(error).partition(", with args beginning with")[0]
        denied = (exceptions.AuthenticationError, exceptions.NoPermissionError)
        if isinstance(error, denied) or isinstance(error.__cause__, denied) or text.startswith(_DENIED_IN_SCRIPT):
            return StoreError(f"{self.label} refused access: {text} Check the user and password in redis.url.")
        if isinstance(error, exceptions.OutOfMemoryError) or text.startswith(("OOM", "MISCONF")):
            return StoreFull(f"{self.label} is full: {text}")
        if isinstance(error, exceptions.MovedError) or text.startswith("MOVED"):
            return StoreError(f"{self.label} is part of a Cluster. Write its URL as redis+cluster://host:port.")
        if "Cluster mode is not enabled" in text:
            return StoreError(f"{self.label} is not a Cluster. Write its URL as redis://host:port.")
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return StoreError(f"{self.label} is not trusted: {text} {_certificate_advice(text)}")
        passing = isinstance(error, _PASSING_TYPES) or text.startswith(_PASSING)
        if isinstance(error, exceptions.ResponseError) and not passing:
            return StoreError(f"{self.label} (7.0 or later is needed) answered: {text}")
        return StoreUnavailable(f"{self.label} is unreachable: {text}")

    async def run(self, name: str, keys: Sequence[bytes], argument: object = 0) -> Any:
        # Redis's cmsgpack predates the bin type.
        packed = msgpack.packb(argument, use_bin_type=False)
        reply = await self.call(self._evaluate(name, (len(keys), *keys, packed)))
        return None if reply is None else unpack(reply)

    async def _evaluate(self, name: str, arguments: tuple[int | bytes, ...]) -> Any:
        digest, text = script(name)
        command = ("EVALSHA", digest)
        while True:
            try:
                return await self.client.execute_command(*command, *arguments)
            except exceptions.NoScriptError:
                command = ("EVAL", text)
            except exceptions.ClusterError as error:
                # redis-py's plain ClusterError means that every try was turned away: the slot is on the move.
                if type(error) is not exceptions.ClusterError:
                    raise
                await asyncio.sleep(_RESHARD_CHECK)

    async def scan_hash(self, key: str) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        cursor = 0
        while True:
            cursor, page = await self.call(self.client.hscan(key, cursor, count=1000))
            found |= page
            if not cursor:
                return found

    @property
    def fails_over(self) -> bool:
        return self._sentinel is not None

    async def await_replica(self, mark: str) -> None:
        """Return once a replica has all writes so far, or else once a failover would have come to light."""
        pipeline = self.client.pipeline(transaction=False).eval(script("log_mark")[1], 1, mark).wait(1, 300)
        if not (await self.call(pipeline.execute(), blocks=0.3))[1]:
            await asyncio.sleep(_FAILOVER_TIME)

    async def _follow_primary(self) -> None:
        """Leave a deposed primary at once: it takes writes, and loses them, for seconds more."""
        known = None
        while True:
            with suppress(StoreError):
                primary = await self.call(self._sentinel.discover_master(self._service))
                if known not in (None, primary):
                    await self.call(self.client.connection_pool.disconnect())
                known = primary
            await asyncio.sleep(_PRIMARY_CHECK)

    async def _follow_shards(self) -> None:
        """After a call that got no answer, look whether its shard has a new primary."""
        while True:
            await self._astray.wait()
            self._astray.clear()
            with suppress(StoreError):
                if await self.call(choose_guide(self.client, self._seeds)):
                    await self.call(self.client.nodes_manager.initialize())
            await asyncio.sleep(_SHARDS_CHECK)

    async def close(self) -> None:
        if self._follower:
            self._follower.cancel()
            await asyncio.wait([self._follower], timeout=1)
        for client in (self.client, *(self._sentinel.sentinels if self._sentinel else ())):
            with suppress(StoreError):
                await self.call(client.aclose())
