"""Being asked to stop: once for a clean stop, twice for a quick one."""

import asyncio
import os
import signal
import threading

from crawler.base.logs import get_logger

_HUNG = 70
FAREWELL = 2.0
"""How long a run that is stopping waits for an answer from the store."""
LAST_CHANCE = 5.0
"""How long a process that was told to hurry has to end by itself."""


def exit_later(status: int) -> None:
    """End this process after `LAST_CHANCE`, even if a callback is blocking its loop."""
    timer = threading.Timer(LAST_CHANCE, os._exit, [status])
    timer.daemon = True
    timer.start()


class Stopper:
    """Tells a run to stop. `asked` is set by the first request, and `hurried` by the second."""

    def __init__(self, *, owns_process: bool = False, again_hurries: bool = True) -> None:
        """One that `owns_process` hears its signals, and may end it. Inside someone else's program, it does neither."""
        self._owns_process, self._again_hurries = owns_process, again_hurries
        self.asked = asyncio.Event()
        self.hurried = asyncio.Event()
        self.status = 0

    def ask(self, status: int = 0, *, again_hurries: bool = True) -> None:
        if not self.asked.is_set():
            self.status = status
            self.asked.set()
        elif again_hurries:
            self.hurried.set()

    def hung(self) -> None:
        """Called from another thread when a callback has blocked the event loop for too long."""
        if self._owns_process:
            get_logger().error(
                "A callback has blocked this process for longer than engine.callback_timeout, so it exits"
            )
            os._exit(_HUNG)

    def listen(self) -> None:
        """From now on, take SIGINT and SIGTERM as requests to stop."""
        if not self._owns_process:
            return
        loop, again_hurries = asyncio.get_running_loop(), self._again_hurries
        statuses: list[int] = []

        def hear(number: int, frame: object) -> None:
            statuses.append(128 + number)
            if again_hurries and len(statuses) == 2:
                exit_later(statuses[0])
            if not loop.is_closed():
                loop.call_soon_threadsafe(lambda: self.ask(128 + number, again_hurries=again_hurries))

        # Not the loop's own handlers: those do not run while a callback blocks it.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, hear)
