"""Spiders for the sandbox shop, run by path: `crawler run tests/support/spiders.py:Catalogue -a url=...`."""

import asyncio
import os
from pathlib import Path

from crawler import Request, Spider


async def meet_the_others():
    """For a spider's `open`: wait until as many processes have come as the test gave to `Cli.together`."""
    if folder := os.environ.get("MEETING_PLACE"):
        Path(folder, str(os.getpid())).touch()
        while len(os.listdir(folder)) < int(os.environ["MEETING_SIZE"]):
            await asyncio.sleep(0.02)


class Catalogue(Spider):
    """Pages through the listings, and visits each product."""

    name = "catalogue"
    url: str

    async def open(self):
        await meet_the_others()

    async def start(self):
        yield Request(self.url)

    async def parse(self, response):
        for href in response.css("a.next::attr(href)").getall():
            yield response.follow(href, priority=1)
        for href in response.css("a.item::attr(href)").getall():
            yield response.follow(href, self.product, expect=".price")

    def product(self, response):
        yield {"id": int(response.url.rpartition("/")[2]), "title": response.css("h1::text").get()}


class Products(Catalogue):
    """A plain list of product URLs."""

    name = "products"
    count: int = 100

    async def start(self):
        for number in range(1, self.count + 1):
            yield Request(f"{self.url}product/{number}", self.product)


class Paths(Spider):
    """Fetches the given URLs, and says what came of each."""

    name = "paths"
    urls: list[str]

    async def start(self):
        for url in self.urls:
            yield Request(url, errback=self.failed)

    def parse(self, response):
        yield {"url": response.url, "status": response.status, "text": response.text[:500]}

    def failed(self, failure):
        yield {"url": failure.request.url, "status": failure.status, "reason": failure.reason}


class Sessions(Spider):
    name = "sessions"
    url: str
    count: int = 10
    restart: bool = False

    async def start(self):
        for number in range(self.count):
            yield Request(f"{self.url}session/s{number}/1", session=f"s{number}")

    def parse(self, response):
        session, step = response.url.split("/")[-2:]
        yield {"session": session, "step": int(step), "ip": response.css(".ip::text").get()}
        yield from response.follow_all(css="a.next")

    def session_lost(self, failure):
        if self.restart:
            name = failure.request.session
            yield Request(f"{self.url}session/{name}/1", session=name)
