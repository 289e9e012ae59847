"""The stage for `crawler demo --watch`: a shop that changes from day to day, and a webhook that takes the messages."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from crawler.engine.running.plan import Plan
from crawler.sandbox import Reply, Sandbox, Shop, Visit
from crawler.sandbox.catalogue import render

PROXIES = 20
_SETTINGS = {"proxies.interval": 0.2, "site.rate": 100, "engine.max_stall": 20, "checks.max_empty.price": 0.1}


class Day(NamedTuple):
    """One edition of the shop, and what a watcher should find in it."""

    story: str
    products: int
    prices: dict[int, int | str]
    """Those that differ from the catalogue's."""
    removed: set[int]
    changes: set[tuple[str, int]]
    fails: bool = False


DAYS = (
    Day("the first run, which is the baseline", 40, {}, set(), set()),
    Day(
        "two prices fall and one rises, a product goes and another arrives",
        41,
        {3: 158, 12: 490, 20: 899},
        {7},
        {("changed", 3), ("changed", 12), ("changed", 20), ("gone", 7), ("new", 41)},
    ),
    Day("the shop's layout changes, and no price is found", 41, dict.fromkeys(range(1, 42), "ask"), set(), set(), True),
    Day(
        "the layout is mended, a price falls again, and the product is back",
        41,
        {3: 129, 12: 490, 20: 899},
        set(),
        {("changed", 3), ("back", 7)},
    ),
)


class WatchedShop:
    """Serves the present day's products, and keeps what is posted to /webhook."""

    def __init__(self) -> None:
        self.shop = Shop(per_page=20, handler=self._serve)
        self.messages: list[str] = []
        self.open(DAYS[0])

    def open(self, day: Day) -> None:
        self._day, self.shop.products = day, day.products

    def _serve(self, visit: Visit) -> Reply | None:
        if visit.path == "/webhook":
            sent = json.loads(visit.body)
            self.messages.append(f"{sent['title']}\n{sent['message']}")
            return Reply("ok")
        number = int(visit.path.rpartition("/")[2]) if visit.path.startswith("/product/") else 0
        if number in self._day.removed:
            return Reply("No such product", 404)
        if number not in self._day.prices:
            return None
        content = f'<span class="id">{number}</span> <span class="price">{self._day.prices[number]}</span>'
        return Reply(render(f"Product {number}", content, self.shop.page_size))


class WatchStage(NamedTuple):
    """What `demo --watch` runs on: a shop that changes, the plan for crawling it, and the history's target."""

    site: WatchedShop
    plan: Plan
    history: str
    notifies: bool
    """False without the notify extra."""


@contextmanager
def watch_stage(config: str | None, overrides: Mapping[str, Any]) -> Iterator[WatchStage]:
    site, notifies = WatchedShop(), find_spec("apprise") is not None
    os.environ["no_proxy"] = "127.0.0.1"  # The message must not leave for a proxy that the environment names.
    with tempfile.TemporaryDirectory(prefix="crawler-demo-") as folder, Sandbox(site.shop, PROXIES) as sandbox:
        history = os.path.join(folder, "prices.db")
        own = {
            "redis.url": "",
            "engine.state_dir": folder,
            "proxies.sources": [str(sandbox.write_proxies(Path(folder, "proxies.txt"), "tier=datacenter"))],
            "notify.urls": [sandbox.url.replace("http:", "json:") + "webhook"] if notifies else [],
        }
        spider, settings = str(Path(__file__).with_name("spider.py")), {**_SETTINGS, **overrides, **own}
        plan = Plan(spider, {"url": sandbox.url}, config, settings, outputs=[f"history:{history}"])
        yield WatchStage(site, plan, history, notifies)
