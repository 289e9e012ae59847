"""A watcher's way to the store, which may be down, or not made yet, when the watcher starts."""

from crawler.settings import Settings
from crawler.store import Store, embedded_path, open_store
from crawler.store.sqlite import SqliteStore


class Connection:
    """Opens the store when it is first needed, and again if the embedded store's file has been replaced."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path = None if settings.redis.url else embedded_path(settings)
        self._store: Store | None = None
        self._inode: int | None = None

    async def store(self) -> Store:
        """The embedded store's file is never created: an empty store stands in until a run makes it."""
        inode = self._current_inode()
        if inode != self._inode:
            await self.aclose()
        if not self._store:
            if self._path and inode is None:
                self._store = await SqliteStore.open(None)
                self._store.label = f"the embedded store {self._path} (not made yet)"
            else:
                self._store = await open_store(self._settings)
            self._inode = inode
        return self._store

    def _current_inode(self) -> int | None:
        """Tells apart the files that have had the store's name."""
        try:
            return self._path.stat().st_ino if self._path else None
        except FileNotFoundError:
            return None
        except OSError:
            return 0  # Opening it gives the better message.

    async def aclose(self) -> None:
        store, self._store = self._store, None
        if store:
            await store.close()
