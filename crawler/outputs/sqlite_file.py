"""What the writers of an SQLite file share: its lock, and a connection that lasts no longer."""

import sqlite3
from pathlib import Path

from crawler.outputs.sidecar import Sidecar, reporting


class SqliteFile:
    """An SQLite file whose sidecar holds its lock. A subclass opens `_connection` when it needs one."""

    def __init__(self, target: str, state_dir: Path, label: str) -> None:
        self.label = label
        self._sidecar = Sidecar(target, state_dir)
        self._connection: sqlite3.Connection | None = None

    def lock(self) -> bool:
        with reporting(self.label):
            return self._sidecar.lock()

    def unlock(self) -> None:
        # Not kept open: rows written to a file that the user has since deleted would be lost.
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        self._sidecar.unlock()

    def close(self) -> None:
        self.unlock()

    def _connect(self, busy_seconds: float, mode: str = "rwc") -> sqlite3.Connection:
        uri = f"{self._sidecar.file.as_uri()}?mode={mode}"
        connection = sqlite3.connect(uri, busy_seconds, isolation_level=None, check_same_thread=False, uri=True)
        # On macOS a plain fsync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync=ON")
        return connection
