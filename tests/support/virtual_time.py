"""An event loop that skips its waits, so that minutes of scheduling take a moment and always come out the same."""

import asyncio
import selectors
import sys
import time

import pytest

_TURN = 0.00002
"""The seconds that one turn of the loop takes."""


class _SkippingSelector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += max(timeout, _TURN)
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = _SkippingSelector()
        super().__init__(self.selector)

    def time(self):
        return self.selector.now


def run_in_virtual_time(coroutine):
    """Run something that uses no sockets or threads. The package's `monotonic` tells the loop's time meanwhile."""
    with asyncio.Runner(loop_factory=_Loop) as runner, pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("crawler.") and vars(module).get("monotonic") is time.monotonic:
                patch.setattr(module, "monotonic", runner.get_loop().time)
        return runner.run(coroutine)
