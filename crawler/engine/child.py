"""The entry point of a process that `run --processes` starts."""

import signal

if __name__ == "__main__":
    # Ctrl-C during the imports ends this process without a traceback. It has no work yet.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

import asyncio
import os
import socket
import sys
import threading
import time
from contextlib import suppress

from msgspec import json

from crawler.base.aio import first
from crawler.base.errors import CrawlerError, StoreUnavailable
from crawler.base.logs import configure_logs
from crawler.engine.running.launch import launch
from crawler.engine.running.loop import run_loop
from crawler.engine.running.process import work
from crawler.engine.running.stopping import Stopper, exit_later
from crawler.engine.running.supervisor import ChildResult, Orders

_STOPPED = 128 + signal.SIGTERM


def _outlive_no_parent(parent: int) -> None:
    """Exit once the parent has died. It runs in a thread, since a callback may be blocking the loop."""
    while os.getppid() == parent:
        time.sleep(0.5)
    exit_later(_STOPPED)


async def _obey(reader: asyncio.StreamReader, stopper: Stopper) -> None:
    with suppress(OSError):
        async for order in reader:
            stopper.ask(_STOPPED, again_hurries=order == b"hurry\n")
    stopper.ask(_STOPPED)
    stopper.hurried.set()


async def _work(orders: Orders, stopper: Stopper) -> str:
    plan = orders.plan
    spider = plan.make_spider()
    configure_logs(spider.config.log)
    while not stopper.asked.is_set():
        # The parent has reached the store, so this is an outage and no mistake in its URL.
        with suppress(StoreUnavailable):
            async with launch(spider, plan, orders.listing) as launched:
                return await work(launched, stopper)
        await first(stopper.asked.wait(), asyncio.sleep(1))
    return ""


async def _main(descriptor: int) -> int:
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_outlive_no_parent, args=[os.getppid()], daemon=True).start()
    # A terminal's Ctrl-C reaches the parent too, and only the parent knows whether it is the second.
    stopper = Stopper(owns_process=True, again_hurries=False)
    stopper.listen()
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=descriptor), limit=2**26)
    if not (line := await reader.readline()):
        return _STOPPED
    obeying = asyncio.create_task(_obey(reader, stopper))
    try:
        result = ChildResult(early=await _work(json.decode(line, type=Orders), stopper), status=stopper.status)
    except CrawlerError as error:
        result = ChildResult(error=str(error), status=error.exit_status)
    obeying.cancel()
    with suppress(OSError, RuntimeError):
        writer.write(json.encode(result) + b"\n")
        await writer.drain()
    return result.status


if __name__ == "__main__":
    sys.exit(run_loop(_main(int(sys.argv[1]))))
