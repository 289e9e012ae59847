"""The store for many hosts: Redis, with every transition in Lua."""

from typing import Any, Self

from crawler.base.errors import StoreError, StoreFull
from crawler.settings.schema import RedisSettings
from crawler.store.base import FORMAT, StoreInfo, check_format
from crawler.store.redis.job import RedisJob
from crawler.store.redis.link import Link
from crawler.store.redis.pool import RedisPool

_NEARLY_FULL = 0.9


class RedisStore:
    """A `Store` in Redis."""

    def __init__(self, settings: RedisSettings) -> None:
        self._link = Link(settings)
        self._namespace = settings.namespace
        self.label = self._link.label

    @classmethod
    async def open(cls, settings: RedisSettings) -> Self:
        store = cls(settings)
        try:
            await store._link.open()
            await store._check_format()
        except BaseException:
            await store.close()
            raise
        return store

    async def _check_format(self) -> None:
        redis, key = self._link.client, f"{self._namespace}:format"
        found = await self._link.call(redis.get(key))
        if found is None:
            try:
                await self._link.call(redis.set(key, FORMAT, nx=True))
            except StoreFull:
                return
        elif found.isdigit():
            check_format(int(found), self.label)
        else:
            raise StoreError(f"{self.label} holds another program's key {key}. Set redis.namespace.")

    def job(self, name: str) -> RedisJob:
        return RedisJob(self._link, self._namespace, name)

    def pool(self, name: str) -> RedisPool:
        return RedisPool(self._link, self._namespace, name)

    async def jobs(self) -> list[str]:
        return await self._names("jobs")

    async def pools(self) -> list[str]:
        return [name for name in await self._names("pools") if await self.pool(name).has_sources()]

    async def _names(self, index: str) -> list[str]:
        names = await self._link.call(self._link.client.smembers(f"{self._namespace}:{index}"))
        return sorted(name.decode() for name in names)

    async def info(self) -> StoreInfo:
        servers = await self._memory_reports()
        # Hosted servers leave out what they manage themselves.
        policies = {server.get("maxmemory_policy", "noeviction") for server in servers} - {"noeviction"}
        warnings = [
            f"Redis's maxmemory-policy is {policy}: when full, it drops queues, leases and items. Set noeviction."
            for policy in sorted(policies)
        ]
        fill = max((one.get("used_memory", 0) / one["maxmemory"] for one in servers if one.get("maxmemory")), default=0)
        if fill >= _NEARLY_FULL:
            warnings.append(
                f"Redis has used {min(fill, 1):.0%} of its maxmemory; crawls wait while it is full."
                " Raise maxmemory, or export and delete old jobs."
            )
        return StoreInfo("redis", sum(server.get("used_memory", 0) for server in servers), warnings)

    async def _memory_reports(self) -> list[dict[str, Any]]:
        redis = self._link.client
        everywhere = {"target_nodes": redis.PRIMARIES} if hasattr(redis, "PRIMARIES") else {}
        try:
            report = await self._link.call(redis.info("memory", **everywhere))
        except StoreError as error:
            if type(error) is not StoreError:
                raise
            return []  # An ACL may forbid INFO.
        by_server = everywhere and all(isinstance(value, dict) for value in report.values())
        return list(report.values()) if by_server else [report]

    async def drop_namespace(self) -> None:
        """Delete every key of this namespace, which must hold no glob character."""
        redis = self._link.client

        async def find() -> list[bytes]:
            return [key async for key in redis.scan_iter(f"{self._namespace}:*", count=10_000)]

        for key in await self._link.call(find()):
            await self._link.call(redis.unlink(key))

    async def close(self) -> None:
        await self._link.close()
