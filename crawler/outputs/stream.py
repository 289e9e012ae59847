"""JSON Lines to standard output, a pipe or a device. A stream remembers nothing, so it is at-least-once."""

import errno
import fcntl
import os
import re
import select
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crawler.base.errors import OutputError
from crawler.base.logs import get_logger
from crawler.outputs.sidecar import reporting

_STDOUT = 1
_STANDARD = {"-": _STDOUT, "/dev/stdout": _STDOUT, "/dev/stderr": 2}


def is_stream(target: str) -> bool:
    if _inherited_descriptor(target) is not None:
        return True
    try:
        mode = os.stat(target).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)


class StreamOutput:
    """Standard output, a pipe or a device as an output. Its batch numbers are kept only in memory."""

    def __init__(self, target: str) -> None:
        self._inherited = _inherited_descriptor(target)
        self.label = "-" if self._inherited == _STDOUT else os.path.normpath(target)
        self._shown = "standard output" if self.label == "-" else self.label
        self._descriptor = self._inherited
        self._reader = os.urandom(8).hex()
        self._batches: dict[str, int] = {}
        self._waiting = False

    def check(self, append: bool) -> None:
        with reporting(self._shown):
            if self._inherited is not None:
                os.fstat(self._inherited)
            elif not os.access(self.label, os.W_OK):
                raise PermissionError("permission denied")

    def lock(self) -> bool:
        """A named pipe is not free until somebody reads it."""
        if self._descriptor is None:
            with reporting(self._shown):
                try:
                    self._descriptor = os.open(self.label, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                except OSError as error:
                    if error.errno != errno.ENXIO:
                        raise
                    if not self._waiting:
                        get_logger().info("Waiting for a reader of the pipe", output=self.label)
                    self._waiting = True
        return self._descriptor is not None

    def unlock(self) -> None:
        pass

    def identity(self, job: str) -> tuple[str, str]:
        return self.label, self._reader

    def last_batch(self, job: str) -> int:
        return self._batches.get(job, 0)

    def write(self, job: str, batch: int, items: list[bytes]) -> None:
        assert self._descriptor is not None, "the output is not locked"
        rest = memoryview(b"\n".join([*items, b""]))
        with reporting(self._shown), _alone_on(self._descriptor):
            while rest:
                try:
                    rest = rest[os.write(self._descriptor, rest) :]
                except BlockingIOError:
                    poll = select.poll()
                    poll.register(self._descriptor, select.POLLOUT)
                    poll.poll()
                except BrokenPipeError as error:
                    raise OutputError(f"Cannot write to {self._shown}: its reader has closed it.") from error
        self._batches[job] = batch

    def retract(self, job: str, batch: int) -> None:
        """What was sent cannot be taken back."""

    def empty(self) -> None:
        """A stream holds nothing."""

    def empty_once(self, job: str) -> None:
        """Nor does it need to remember that."""

    def flush(self) -> None:
        """Each batch has gone out already."""

    def close(self) -> None:
        if self._inherited is None and self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _inherited_descriptor(target: str) -> int | None:
    """These are written as they are: opening them again would lose the position in a redirected file."""
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,9})", target):
        return int(match[1])
    return _STANDARD.get(target)


@contextmanager
def _alone_on(descriptor: int) -> Iterator[None]:
    """Keep apart the lines of processes that share a pipe, where the system can lock one."""
    with suppress(OSError):
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_UN)
