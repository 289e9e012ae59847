"""Spiders that misbehave, and short ways to watch a crawl that is about to be harmed."""

import asyncio
import ctypes
import os
import signal
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from crawler import Request, Spider
from crawler.outputs import open_output
from tests.support.runs import wait_until
from tests.support.spiders import meet_the_others

PATH = Path(__file__)
PACED = {"proxies.interval": 0.5}
LIMIT = (5, 1.8)
"""A shop's limit that `PACED` keeps with room to spare: six requests take 2.5 s."""
SHORT_LEASE = {"cluster.lease_ttl": 2, "redis.timeout": 1}


def mishap(name):
    """One of the spiders here, as `Crawls.start` takes it."""
    return Path(f"{PATH}:{name}")


@contextmanager
def writing(path):
    """Hold an output's lock, as a process does while it writes."""
    with closing(open_output(str(path), path.parent, append=True)) as output:
        wait_until(output.lock)
        yield


def repeats(record):
    """The pages that the shop served more than once."""
    served = Counter(visit.path for visit in record.visits if visit.status == 200)
    return {path for path, count in served.items() if count > 1}


def between(record, start, end):
    return [visit for visit in record.visits if start <= visit.arrived < end]


def alive(pid):
    """False for a zombie too: an orphan is reaped only when init gets round to it."""
    try:
        os.kill(pid, 0)
        return not Path("/proc").exists() or Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def pids(record):
    """The processes of a `Signed` spider that the shop has heard from."""
    return {int(pid) for visit in record.visits if (pid := visit.headers.get("X-Pid"))}


class Signed(Spider):
    """A list of products. Each request and item says which process it came from."""

    name = "signed"
    url: str
    count: int = 100

    async def open(self):
        await meet_the_others()

    async def start(self):
        for number in range(1, self.count + 1):
            yield Request(f"{self.url}product/{number}")

    def process_request(self, request):
        request.headers["X-Pid"] = str(os.getpid())

    async def parse(self, response):
        number = int(response.url.rpartition("/")[2])
        await self.consider(number)
        yield {"id": number, "pid": os.getpid()}

    async def consider(self, number):
        pass


class Troubled(Signed):
    """Product 3's callback leaves the file `began`, and then does as `how` says."""

    how: str
    seconds: int = 3600

    async def consider(self, number):
        if number != 3:
            return
        Path("began").touch()
        if self.how == "await":
            await asyncio.sleep(self.seconds)
        elif self.how == "block":
            time.sleep(self.seconds)
        elif self.how == "keep the GIL":
            ctypes.PyDLL(None).sleep(self.seconds)
        else:
            os.kill(os.getpid(), signal.SIGKILL)


class HalfSeeded(Signed):
    """The first process to get halfway through the start requests leaves its id in `seeder`, and goes no further."""

    async def start(self):
        for number in range(1, self.count + 1):
            if number == self.count // 2 and not Path("seeder").exists():
                Path("seeder").write_text(str(os.getpid()))
                await asyncio.Event().wait()
            yield Request(f"{self.url}product/{number}", dont_filter=number % 2 == 0)


class DiesWriting(Signed):
    """Kills its own process, once, in a write to a file: `torn` within it, `unacknowledged` after it.

    With `last`, nothing is written until the crawl has ended, and then it dies before the first byte.
    """

    step: str

    def open(self):
        from crawler.engine.jobs.exporter import Exporter
        from crawler.outputs.appendfile import FileOutput

        append, deliver = FileOutput._append, Exporter.deliver

        def die():
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

        def append_and_die(output, data, cut_at=None):
            append(output, data[:-7] if self.step == "torn" else data, cut_at)
            if data:
                die()

        async def die_at_the_end(delivery, *arguments, **options):
            if (await delivery._job.read()).over:
                die()
            return await deliver(delivery, size=0)

        if Path("died").exists():
            return
        if self.step == "last":
            Exporter.deliver = die_at_the_end
        else:
            FileOutput._append = append_and_die
