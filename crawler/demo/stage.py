"""Setting up a shop, its proxies and a store for one demo, and leaving no trace of them."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from crawler.engine.running.plan import Plan
from crawler.sandbox import Sandbox, Shop
from crawler.sandbox.markets import MARKETS
from crawler.settings import Settings, load_settings
from crawler.spider import load_spider
from crawler.spider.loading import bundled_folder

PROXIES, PRODUCTS, FLAGGED = 60, 300, 4
LIMIT = (5, 4.5)
_PACE = {"proxies.interval": 1, "site.rate": 50, "engine.max_stall": 20}


class Stage(NamedTuple):
    """What the demo runs on: a sandbox, and the plan for crawling it."""

    sandbox: Sandbox
    plan: Plan
    """Its only output is the file by which the crawl is judged."""
    settings: Settings
    expected: int
    """How many products a whole crawl stores."""


@asynccontextmanager
async def staged(market: str | None, config: str | None, overrides: Mapping[str, Any]) -> AsyncIterator[Stage]:
    """The sandbox shop, or the look-alike of a marketplace. This process and its children trust its certificate."""
    site = MARKETS[market]() if market else None
    shop = Shop(PRODUCTS, per_page=50, limit=LIMIT, latency=0.05, handler=site.handler if site else None)
    spider = str(bundled_folder() / f"{market}.py" if market else Path(__file__).with_name("spider.py"))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crawler-demo-")))
        sandbox = stack.enter_context(Sandbox(shop, PROXIES, tls=True, keep_visits=False))
        os.environ.update(sandbox.env)
        if not site:  # A look-alike serves block pages of its own.
            shop.soft_banned.update(sandbox.exits[:: PROXIES // FLAGGED])
        proxies = sandbox.write_proxies(folder / "proxies.txt", f"tier={load_spider(spider).tier}")
        own = {
            "redis.namespace": f"crawler-demo-{token_hex(4)}",
            "engine.state_dir": str(folder),
            "proxies.sources": [str(proxies)],
        }
        arguments = site.arguments(sandbox.url) if site else {"url": sandbox.url}
        # The shop's crawl is over in seconds, which may be too soon for an exit's third strike.
        pace = _PACE if site else _PACE | {"proxies.strikes": 1}
        plan = Plan(spider, arguments, config, {**pace, **overrides, **own}, outputs=[str(folder / "items.jsonl")])
        settings = load_settings(config=config, overrides=plan.overrides)
        if settings.redis.url:
            from crawler.store.redis import RedisStore

            store = await RedisStore.open(settings.redis)
            stack.push_async_callback(store.close)
            stack.push_async_callback(store.drop_namespace)
        yield Stage(sandbox, plan, settings, site.expected if site else PRODUCTS)
