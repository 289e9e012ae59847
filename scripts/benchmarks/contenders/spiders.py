"""The product's spiders, written as a user would write them."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from crawler import Request, Response, Spider


def fields(response: Response) -> dict[str, Any]:
    return {
        "id": response.css(".id::text").get(),
        "title": response.css("h1::text").get(),
        "price": response.css(".price::text").get(),
    }


class Html(Spider):
    name = "html"
    url: str = ""

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.url)

    def parse(self, response: Response) -> Iterator[Any]:
        yield fields(response)
        for href in response.css("a.related::attr(href)").getall():
            yield response.follow(href)


class Declared(Html):
    """Names all its fields at once, so that no tree is built."""

    name = "declared"

    def parse(self, response: Response) -> Iterator[Any]:
        item = response.extract(id=".id::text", title="h1::text", price=".price::text", links=["a.related::attr(href)"])
        links = item.pop("links")
        yield item
        yield from response.follow_all(links)


class Json(Html):
    name = "json"

    def parse(self, response: Response) -> Iterator[Any]:
        product = response.json()
        yield {"id": product["id"], "title": product["title"], "price": product["price"]}
        for href in product["related"]:
            yield response.follow(href)


class Listed(Spider):
    """Streams `count` start requests, and follows no link."""

    name = "listed"
    url: str = ""
    count: int = 0

    async def start(self) -> AsyncIterator[Request]:
        for number in range(1, self.count + 1):
            yield self.request(number)

    def request(self, number: int) -> Request:
        return Request(f"{self.url}product/{number}")

    def parse(self, response: Response) -> Iterator[Any]:
        yield fields(response)


class Rendered(Listed):
    name = "rendered"

    def request(self, number: int) -> Request:
        return Request(f"{self.url}product/{number}", render=True, expect=".price")


class Auto(Spider):
    """Leaves it to the crawler to find out which pages need a browser."""

    name = "auto"
    url: str = ""
    render = "auto"

    async def start(self) -> AsyncIterator[Request]:
        yield Request(f"{self.url}page/1", expect="a.item")

    def parse(self, response: Response) -> Iterator[Any]:
        yield from response.follow_all(css="a.item", callback=self.product, expect=".price")
        yield from response.follow_all(css="a.next", expect="a.item")

    def product(self, response: Response) -> Iterator[Any]:
        yield fields(response)


class Spread(Listed):
    """Deals its requests out to `sites` sites on one origin, so that their number changes the queue, not the wire."""

    name = "spread"
    sites: int = 1

    def request(self, number: int) -> Request:
        return Request(f"{self.url}product/{number}?site={number % self.sites}")

    def site(self, url: str) -> str:
        return f"site{url.partition('?site=')[2]}.test"
