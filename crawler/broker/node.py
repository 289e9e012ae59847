"""A process's name: its host, and the lowest slot there that no other process has locked."""

import fcntl
import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from crawler.base.errors import CrawlerError


def _lock_folder() -> Path:
    # Not TMPDIR by choice: it differs between shells and services, and the slots are the whole host's.
    parent = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    folder = Path(parent, f"crawler-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise CrawlerError(f"{folder} belongs to another user. Remove it.")
    return folder


def host_realm() -> str:
    """An id for the processes that share these locks. A host's name is not unique enough."""
    link = _lock_folder() / "realm"
    with suppress(FileExistsError):
        link.symlink_to(token_hex(8))
    return os.readlink(link)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Node:
    """This process's identity in the cluster. It holds a lock file, so neighbours see at once if it dies."""

    def __init__(self) -> None:
        self._folder = _lock_folder()
        self.realm = host_realm()
        self.slot = 0
        while True:
            self._lock = os.open(self._folder / str(self.slot), os.O_CREAT | os.O_RDWR, 0o600)
            if try_lock(self._lock):
                break
            os.close(self._lock)
            self.slot += 1
        self.name = f"{socket.gethostname()}-{self.slot}"
        self.member = f"{self.name}/{token_hex(4)}"
        """This run of the node."""
        os.ftruncate(self._lock, 0)
        os.write(self._lock, self.member.encode())

    def sees_dead(self, member: str, realm: str) -> bool:
        """Whether a member ran on this host and no longer holds its slot."""
        if realm != self.realm or member == self.member:
            return False
        slot = member.rpartition("/")[0].rpartition("-")[2]
        try:
            with open(self._folder / slot, "rb") as lock:
                holder = lock.read().decode()
                return holder not in ("", member) or try_lock(lock.fileno(), fcntl.LOCK_SH)
        except OSError:
            return False

    def close(self) -> None:
        os.close(self._lock)
