"""A shop whose catalogue a test edits between runs, and a spider that watches it."""

import asyncio
import json
import os
import threading
from pathlib import Path

from crawler import Request, Spider
from crawler.sandbox import Reply, Shop

WATCHER = f"{__file__}:Watcher"


class Editions:
    """`prices` is the catalogue. Products in `broken` answer 500, and those in `held` wait for `release`."""

    def __init__(self, prices):
        self.prices, self.broken, self.held = prices, set(), set()
        self.release = threading.Event()
        self.sandbox = None
        self.shop = Shop(handler=self._serve, latency=0.002)

    def has_held(self, run):
        """Whether this very process has asked for a product that is held. A count of requests would not tell whose."""
        paths = {f"/product/{id}" for id in self.held}
        return any(one.path in paths and one.headers["X-Pid"] == str(run.pid) for one in self.sandbox.record.visits)

    async def _serve(self, visit):
        if visit.path == "/":
            return Reply.json(list(self.prices))
        if not visit.path.startswith("/product/"):
            return None
        id = int(visit.path.rpartition("/")[2])
        while id in self.held and not self.release.is_set():
            await asyncio.sleep(0.02)
        if id in self.broken:
            return Reply("Oops", 500)
        return Reply.json({"id": id, "title": f"Product {id}", "price": self.prices[id]})


class Watcher(Spider):
    name = "watcher"
    item_key = "id"
    url: str

    def start(self):
        yield Request(self.url)

    def process_request(self, request):
        request.headers["X-Pid"] = str(os.getpid())

    def parse(self, response):
        for id in response.json():
            yield response.follow(f"/product/{id}", self.product)

    def product(self, response):
        yield response.json() | {"fetched_at": os.urandom(4).hex()}

    def finished(self, summary):
        """A file named `die` kills the first process that gets here."""
        folder = Path(os.environ.get("WATCHER_FOLDER", "."))
        if (folder / "die").exists():
            (folder / "die").unlink()
            os.kill(os.getpid(), 9)
        with (folder / "finished.jsonl").open("a") as file:
            print(json.dumps(vars(summary)), file=file)
