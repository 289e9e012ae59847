"""The spider that `crawler demo` runs. It says nothing of proxies, pace or bans: the engine sees to those."""

from collections.abc import AsyncIterator
from typing import Any

from crawler import Request, Response, Spider


class Demo(Spider):
    """Every product of the sandbox shop."""

    name = "demo"
    tier = "datacenter"
    item_key = "id"
    url: str

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url, expect="a.item")

    async def parse(self, response: Response) -> AsyncIterator[Request]:
        for href in response.css("a.item::attr(href)").getall():
            yield response.follow(href, callback=self.product, expect=".price")
        for href in response.css("a.next::attr(href)").getall():
            yield response.follow(href, expect="a.item", priority=1)

    async def product(self, response: Response) -> AsyncIterator[dict[str, Any]]:
        price = response.css(".price::text").getall()[0]
        yield {
            "id": int(response.css(".id::text").getall()[0]),
            "title": response.css("h1::text").get(),
            "price": int(price) if price.isdecimal() else None,
            "url": response.url,
        }
