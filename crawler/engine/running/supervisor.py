"""Running a job in several processes on this host, and replacing those that die.

Each child has a socket to its parent. Down it go the plan and requests to stop; up it comes how the child ended.
A child whose socket closes stops, so none outlives the parent.
"""

import asyncio
import socket
import sys
from time import monotonic

from msgspec import Struct, json
from msgspec.structs import replace

from crawler.base.aio import first, stop, together
from crawler.base.errors import CrawlerError
from crawler.base.logs import get_logger
from crawler.engine.running.launch import Launch
from crawler.engine.running.plan import Plan
from crawler.engine.running.stopping import LAST_CHANCE, Stopper

_QUICK_DEATH = 5.0
_MOST_QUICK_DEATHS = 20
log = get_logger()


class Orders(Struct):
    """What a child is told when it starts."""

    plan: Plan
    listing: str


class ChildResult(Struct):
    """What a child reports when it ends."""

    early: str = ""
    error: str = ""
    status: int = 0


class Supervisor:
    """Keeps the plan's number of child processes at work on the job."""

    def __init__(self, launch: Launch, stopper: Stopper) -> None:
        self._launch, self._stopper = launch, stopper
        self._orders = json.encode(Orders(replace(launch.plan, job=launch.job.name), launch.listing)) + b"\n"
        self._failed = asyncio.Event()
        self._results: list[ChildResult] = []

    async def run(self) -> str:
        """Returns why the children stopped early, if they did; raises the first error that one reported."""
        await together(*(self._keep_one() for _ in range(self._launch.plan.processes)))
        for result in self._results:
            if result.error:
                error = CrawlerError(result.error)
                error.exit_status = result.status
                raise error
        if all(result.status for result in self._results):
            self._stopper.ask(self._results[0].status if self._results else 0, again_hurries=False)
        return next((result.early for result in self._results if result.early), "")

    @property
    def _stopping(self) -> bool:
        return self._stopper.asked.is_set() or self._failed.is_set()

    async def _keep_one(self) -> None:
        deaths = 0
        while not self._stopping:
            born = monotonic()
            result, status = await self._run_child()
            deaths = deaths + 1 if monotonic() < born + _QUICK_DEATH else 1
            if not result and deaths >= _MOST_QUICK_DEATHS:
                result = ChildResult(
                    error=f"A process died {deaths} times running, last with status {status}.", status=1
                )
            if result:
                self._results.append(result)
                if result.error:
                    self._failed.set()
                return
            if not self._stopping:
                log.warning("A process died; starting another", status=status)
                await asyncio.sleep(min(1.0, 0.1 * deaths))

    async def _run_child(self) -> tuple[ChildResult | None, int]:
        mine, theirs = socket.socketpair()
        with theirs:
            command = (sys.executable, "-m", "crawler.engine.child", str(theirs.fileno()))
            child = await asyncio.create_subprocess_exec(*command, pass_fds=[theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=mine)
        writer.write(self._orders)
        relay = asyncio.create_task(self._relay(writer, child))
        try:
            status = await child.wait()
            # What the child started may still hold its end open.
            async with asyncio.timeout(1):
                line = await reader.readline()
        except (TimeoutError, OSError):
            line = b""
        finally:
            await stop(relay)
            writer.close()
        return json.decode(line, type=ChildResult) if line.endswith(b"\n") else None, status

    async def _relay(self, writer: asyncio.StreamWriter, child: asyncio.subprocess.Process) -> None:
        await first(self._stopper.asked.wait(), self._failed.wait())
        writer.write(b"stop\n")
        await self._stopper.hurried.wait()
        writer.write(b"hurry\n")
        await asyncio.sleep(LAST_CHANCE - 1)
        child.kill()
