"""An event loop that skips its waits, so that minutes of scheduling take a moment and always come out the same."""

import asyncio
import selectors
import sys
import time
from contextlib import contextmanager


class _Selector(selectors.DefaultSelector):
    """On loopback, what has been sent can be read at once, so a socket that is not ready now is waiting for a timer."""

    now = 1000.0

    def __init__(self, turn):
        super().__init__()
        self._turn = turn

    def select(self, timeout=None):
        ready = super().select(0)
        assert ready or timeout is not None, "every task waits for another"
        self.now += self._turn if ready or not timeout else timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    """Whenever nothing is left to do, its clock jumps to the next timer."""

    def __init__(self, turn=5e-6):
        """`turn` is the seconds that one turn of the loop costs, so that events keep their order."""
        self.clock = _Selector(turn)
        super().__init__(self.clock)

    def time(self):
        return self.clock.now

    def run_in_executor(self, executor, function, *args):
        """At once: the clock would run on while a thread worked."""
        future = self.create_future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def on_the_clock_of(loop):
    """Until the block ends, the package's `monotonic` tells the loop's time."""

    def rebind(old, new):
        for name, module in list(sys.modules.items()):
            if name.startswith("crawler.") and vars(module).get("monotonic") == old:
                module.monotonic = new

    real = time.monotonic
    rebind(real, loop.time)
    try:
        yield
    finally:
        rebind(loop.time, real)


def run_in_virtual_time(coroutine):
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(turn=2e-5)) as runner, on_the_clock_of(runner.get_loop()):
        return runner.run(coroutine)
