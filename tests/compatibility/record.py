"""Make the recordings: crawl with the released code, and kill it halfway.

    mkdir /tmp/release && git archive aaa996c | tar -x -C /tmp/release
    .venv/bin/python -m tests.compatibility.record /tmp/release

They stand for what users have stored. If today's code cannot finish one, mend the code and keep the recording.
"""

import argparse
import asyncio
import fcntl
import re
import shutil
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from crawler.sandbox import Fault, answers
from tests.compatibility import recordings, world
from tests.support.runs import Cli, wait_until
from tests.support.servers import Link, RedisServer

# The name of a node starts with its host's.
LAUNCHER = "import runpy, socket; socket.gethostname = lambda: 'old-host'; runpy.run_module('crawler', {}, '__main__')"
EARLY, LATE = 15, 10


class Halfway:
    """Serves EARLY products, then LATE more once `open`, and half of each cart. Other requests stay in flight."""

    def __init__(self):
        self.open = False
        self.served = []
        self._products = 0

    async def __call__(self, visit):
        if visit.path == "/flaky":
            return answers.SERVER_ERROR
        if visit.path.startswith("/cart/"):
            if int(visit.path[-1]) > world.STEPS // 2:
                return answers.SILENCE
            self.served.append(visit.path)
        if visit.path.startswith("/product/"):
            while self._products >= EARLY and not self.open:
                await asyncio.sleep(0.01)
            if self._products >= EARLY + LATE:
                return answers.SILENCE
            self._products += 1
            self.served.append(visit.path)
        return world.pages(visit)


def crawl_and_kill(cli, link, redis_url, cut):
    """Returns the facts about the crawl. With `cut`, its last products are fetched without Redis."""
    halfway, output = Halfway(), cli.folder / "out.jsonl"
    with world.sandbox(halfway) as box:
        words = [*world.prepare(cli.folder, box), "--set", "engine.backoff=40", "--set", "engine.timeout=300"]
        words += ["--redis", redis_url, "--set", "cluster.lease_ttl=3"] if redis_url else []
        # Whichever exit first asks for a product is banned.
        box.shop.faults.append(Fault(answers.DENIED, paths="/product/1", lasts=0.0001))
        run = cli.python("-c", LAUNCHER, *words)
        early = EARLY + world.SESSIONS * (world.STEPS // 2)
        wait_until(lambda: output.exists() and output.read_text().count("\n") == early, what="the early items")
        # While the output is locked, later items stay in the store, undelivered.
        with (cli.folder / ".out.jsonl.crawler" / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if cut:
                time.sleep(3)  # For the process to set its reserve of requests aside.
                link.cut()
                wait_until(lambda: "going on with this node's share" in run.stderr, what="the fallback")
            halfway.open = True
            wait_until(lambda: len(halfway.served) == early + LATE, what="the late items")
            time.sleep(1.5)  # For them to be committed.
            run.kill()
        (banned,) = (visit.ip for visit in box.record.visits if visit.verdict == "denied")
    job = re.search(r"job=(\S+)", run.stderr)[1]
    return {"job": job, "killed": int(time.time()), "banned": banned, "served": sorted(halfway.served)}


def record(name, release):
    with ExitStack() as stack:
        folder, logs = (Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve() for _ in range(2))
        redis = stack.enter_context(RedisServer())
        link = stack.enter_context(Link(redis.port))
        cli = Cli(folder, logs)
        stack.callback(cli.close)
        cli.env["PYTHONPATH"] = str(release)
        facts = crawl_and_kill(cli, link, name != "sqlite" and redis.url_through(link), cut=name == "journal")

        def scrub(value):
            """A path of the same length takes the folder's place, so that msgpack around it stays valid."""
            here, neutral = str(folder), "/srv/crawl".ljust(len(str(folder)), "_")[: len(str(folder))]
            if isinstance(value, bytes):
                return value.replace(here.encode(), neutral.encode())
            return value.replace(here, neutral) if isinstance(value, str) else value

        for path in folder.glob(".crawler/*.db"):
            recordings.each_cell(path, scrub)
        kept = [folder / "out.jsonl", *folder.glob(".*/**/*")]
        files = {str(path.relative_to(folder)): path.read_bytes() for path in kept if path.is_file()}
        with redis.client() as client:
            keys = recordings.each_value(recordings.dump_redis(client), scrub)
    for private in (str(folder), str(release), socket.gethostname()):
        assert private not in repr((files, keys)), f"the recording holds {private}"
    recordings.save(name, files, keys, **facts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=Path, help="a folder with the released code")
    release = parser.parse_args().release.resolve()
    shutil.rmtree(recordings.FOLDER, ignore_errors=True)
    for name in ("sqlite", "redis", "journal"):
        record(name, release)
