"""The event loop of a process that is all ours."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def _keep_freed_memory() -> None:
    """Left alone, glibc gives each parsed page's memory back to the system, and faults it in again for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    import uvloop

    # Pages make many short-lived objects and few cycles, so collecting often only costs time. One page's elements
    # should not set it off. Not too seldom, though: a cycle in a spider may hold a parsed page.
    gc.set_threshold(8000, 3, 10)
    _keep_freed_memory()
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(main)
