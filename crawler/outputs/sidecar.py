"""The hidden folder beside an output file, which holds its lock and its record."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from crawler.base.errors import OutputError

_LONGEST_NAME = 200


class Sidecar:
    """One output file's hidden folder, and the lock in it by which processes take turns to write."""

    def __init__(self, target: str, state_dir: Path) -> None:
        # Through links, so that all spellings of one file have one lock.
        self.file = Path(os.path.realpath(os.path.expanduser(target)))
        self.folder = _folder_for(self.file, state_dir)
        self._lock: BinaryIO | None = None

    def check(self) -> None:
        """Raise OSError unless both the file and the sidecar can be written."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.close(os.open(self.file, os.O_RDWR))
        except FileNotFoundError:
            if not os.access(self.file.parent, os.W_OK):
                raise PermissionError(f"the folder {self.file.parent} is not writable") from None
        self._open_lock().close()

    def lock(self) -> bool:
        if self._lock is None:
            # Opened anew each time: the user may have deleted the folder since.
            lock = self._open_lock()
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                lock.close()
                if isinstance(error, BlockingIOError):
                    return False
                raise
            self._lock = lock
        return True

    def unlock(self) -> None:
        if self._lock is not None:
            lock, self._lock = self._lock, None
            # Closing alone would leave the lock with any child that was forked meanwhile.
            with lock, suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[BinaryIO]:
        """A new file that takes the place of `path` durably and in one step, or not at all."""
        draft = self.folder / "draft"
        try:
            with draft.open("wb") as file:
                # Items pass through here, so it is no more public than the output.
                with suppress(OSError):
                    shutil.copymode(self.file, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        sync_folder(path.parent)

    def _open_lock(self) -> BinaryIO:
        self.folder.mkdir(parents=True, exist_ok=True)
        return (self.folder / "lock").open("ab", buffering=0)


def sync_folder(folder: Path) -> None:
    # Some network and container file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def reporting(label: str, also: type[Exception] = OSError) -> Iterator[None]:
    """Translate the system's errors, and `also` a library's, into OutputError."""
    try:
        yield
    except (OSError, also) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(f"Cannot write to {label}: {reason}. Mend that or choose another output.") from None


def _folder_for(file: Path, state_dir: Path) -> Path:
    name = os.fsencode(file.name)
    short_name = file.name if len(name) <= _LONGEST_NAME else hashlib.sha256(name).hexdigest()
    beside = file.with_name(f".{short_name}.crawler")
    if os.path.exists(file) and not os.path.exists(beside) and not os.access(file.parent, os.W_OK):
        # A writable file in a read-only folder, as when one file is mounted into a container.
        return state_dir.absolute() / "outputs" / hashlib.sha256(os.fsencode(file)).hexdigest()[:16]
    return beside
