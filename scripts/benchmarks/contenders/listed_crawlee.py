"""Crawlee with its session pool on a list of products, at the product's default limits.

Arguments: URL COUNT.
"""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.proxy_configuration import ProxyConfiguration
from crawlee.storage_clients import MemoryStorageClient


async def handle(context):
    page = context.selector
    await context.push_data({"id": page.css(".id::text").get(), "price": page.css(".price::text").get()})


async def main(url, count):
    crawler = ParselCrawler(
        request_handler=handle,
        storage_client=MemoryStorageClient(),
        proxy_configuration=ProxyConfiguration(proxy_urls=Path("proxies.txt").read_text().split()),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=50, desired_concurrency=50, max_concurrency=50, max_tasks_per_minute=600
        ),
        navigation_timeout=timedelta(seconds=30),
        max_request_retries=5,
        respect_robots_txt_file=True,
    )
    await crawler.run([f"{url}product/{number}" for number in range(1, int(count) + 1)])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
