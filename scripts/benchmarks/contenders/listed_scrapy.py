"""Scrapy with scrapy-rotating-proxies on a list of products, at the product's default limits.

Arguments: URL COUNT.
"""

import sys

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess


class Listed(Spider):
    name = "listed"
    custom_settings = {
        "CONCURRENT_REQUESTS": 50,
        # The rotating middleware applies these two to each proxy host, and the farm has one host.
        "CONCURRENT_REQUESTS_PER_DOMAIN": 50,
        "DOWNLOAD_DELAY": 0.1,
        "RANDOMIZE_DOWNLOAD_DELAY": False,
        "DOWNLOAD_TIMEOUT": 30,
        "ROTATING_PROXY_PAGE_RETRY_TIMES": 5,
        "ROTATING_PROXY_LIST_PATH": "proxies.txt",
        "DOWNLOADER_MIDDLEWARES": {
            "rotating_proxies.middlewares.RotatingProxyMiddleware": 610,
            "rotating_proxies.middlewares.BanDetectionMiddleware": 620,
        },
        "ROBOTSTXT_OBEY": True,
        "FEEDS": {"items.jsonl": {"format": "jsonlines"}},
    }

    async def start(self):
        for number in range(1, int(self.count) + 1):
            yield Request(f"{self.url}product/{number}")

    def parse(self, response):
        yield {"id": response.css(".id::text").get(), "price": response.css(".price::text").get()}


if __name__ == "__main__":
    process = CrawlerProcess({"LOG_LEVEL": "INFO", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False})
    process.crawl(Listed, url=sys.argv[1], count=sys.argv[2])
    process.start()
