"""Scrapy with scrapy-playwright, set up as its README says, on the work of `spiders.Rendered`.

It cannot choose a proxy for each request, so it gets the first. Arguments: URL COUNT PAGES_AT_ONCE CHROMIUM [FLAG...].
"""

import sys
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess
from scrapy_playwright.page import PageMethod

HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"


class Rendered(Spider):
    name = "rendered"

    async def start(self):
        for number in range(1, self.count + 1):
            meta = {"playwright": True, "playwright_page_methods": [PageMethod("wait_for_selector", ".price")]}
            yield Request(f"{self.url}product/{number}", meta=meta)

    def parse(self, response):
        yield {
            "id": response.css(".id::text").get(),
            "title": response.css("h1::text").get(),
            "price": response.css(".price::text").get(),
        }


def main(url, count, pages, chromium, *flags):
    proxy = urlsplit(Path("proxies.txt").read_text().split()[0])
    login = {"server": f"http://{proxy.hostname}:{proxy.port}", "username": proxy.username, "password": proxy.password}
    process = CrawlerProcess(
        {
            "DOWNLOAD_HANDLERS": {"http": HANDLER, "https": HANDLER},
            "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": chromium or None, "args": list(flags), "proxy": login},
            "PLAYWRIGHT_CONTEXTS": {"default": {"ignore_https_errors": True}},
            "PLAYWRIGHT_ABORT_REQUEST": lambda request: request.resource_type in ("image", "media", "font"),
            "CONCURRENT_REQUESTS_PER_DOMAIN": int(pages),
            "DOWNLOAD_DELAY": 0,
            "LOG_LEVEL": "INFO",
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "FEEDS": {"items.jsonl": {"format": "jsonlines"}},
        }
    )
    process.crawl(Rendered, url=url, count=int(count))
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
