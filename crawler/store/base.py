"""The contract for a whole store."""

from typing import NamedTuple, Protocol

from crawler.base.errors import StoreError
from crawler.store.job import Job
from crawler.store.pool import Pool

FORMAT = 1


class StoreInfo(NamedTuple):
    """What a store says of itself, for `status` and the monitor."""

    kind: str
    memory: int
    """Bytes in use: Redis's memory, or the size of the SQLite file."""
    warnings: list[str]


class Store(Protocol):
    """The shared state of a cluster: its jobs and its pools, by name."""

    label: str
    """Where the store is, without a password."""

    def job(self, name: str) -> Job: ...

    def pool(self, name: str) -> Pool: ...

    async def jobs(self) -> list[str]: ...

    async def pools(self) -> list[str]: ...

    async def info(self) -> StoreInfo: ...

    async def close(self) -> None: ...


def check_format(found: int, label: str) -> None:
    if found > FORMAT:
        raise StoreError(
            f"{label} is in format {found}, and this version of crawler reads up to format {FORMAT}. Upgrade crawler."
        )
