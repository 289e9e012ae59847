"""A new Scrapy project's settings, and the add-on. It fetches every STEP-th product.

Arguments: URL FIRST STEP COUNT SETTINGS [FOLDER]. SETTINGS are ours, as JSON.
FOLDER has Scrapy, if this Python has none.
"""

import json
import sys


def main(url, first, step, count, ours, *folders):
    sys.path += folders
    from scrapy import Spider
    from scrapy.crawler import CrawlerProcess

    class Products(Spider):
        name = "products"
        start_urls = [f"{url}product/{n}" for n in range(int(first), int(count) + 1, int(step))]

        def parse(self, response):
            fields = {"id": ".id::text", "title": "h1::text", "price": ".price::text"}
            yield {name: response.css(query).get() for name, query in fields.items()}

    process = CrawlerProcess(
        {
            "ADDONS": {"crawler.scrapy.Addon": 0},
            "CRAWLER": json.loads(ours),
            "ROBOTSTXT_OBEY": True,
            "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
            "DOWNLOAD_DELAY": 1,
            "LOG_LEVEL": "INFO",
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "FEEDS": {f"items-{first}.jsonl": {"format": "jsonlines"}},
        }
    )
    process.crawl(Products)
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
