"""The product's spider for the measures on many sites."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

from crawler import Request, Response, Spider


class Hosts(Spider):
    """Takes `count` pages from each of the sites in a file, which has a URL on each line."""

    name = "hosts"
    url: str = ""
    sites: str = ""
    count: int = 0

    async def start(self) -> AsyncIterator[Request]:
        urls = Path(self.sites).read_text().split()
        for page in range(self.count):
            for place, url in enumerate(urls):
                yield Request(f"{url}product/{page * len(urls) + place + 1}")

    def parse(self, response: Response) -> Iterator[Any]:
        yield {name: response.css(query).get() for name, query in _FIELDS.items()}


_FIELDS = {"id": ".id::text", "title": "h1::text", "price": ".price::text"}
