"""The program of the recorded crawls. It uses only what release 0.1.0 documents, and must not be brought up to date."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import aiohttp

from crawler import FetchError, Request, Response, Spider

URL = "http://shop.example/"


class Mixed(Spider):
    name = "mixed"
    item_key = "path"
    settings = {"proxies.interval": 0, "site.rate": 0, "engine.concurrency": 8, "engine.retries": 3}

    sessions: int

    async def start(self):
        for number in range(self.sessions):
            yield Request(f"{URL}cart/s{number}/1", self.step, session=f"s{number}", priority=2)
        for name in ("flaky", "hopeless"):
            carried = {"cb_kwargs": {"price": Decimal("4.50")}, "meta": {"day": date(2020, 2, 29)}}
            yield Request(URL + name, self.quote, json={"ask": name}, errback=self.failed, priority=1, **carried)
        yield Request(f"{URL}product/1")

    def parse(self, response):
        yield {"path": response.url.removeprefix(URL), "title": response.css("h1::text").get()}
        yield from response.follow_all(css="a.related", expect=".price")

    def step(self, response):
        yield {"path": response.url.removeprefix(URL)}
        yield from response.follow_all(css="a.next", callback=self.step, priority=2)

    def quote(self, response, price):
        yield {"path": response.json()["ask"], "price": str(price * 2), "year": response.meta["day"].year}

    def failed(self, failure):
        yield {"path": failure.request.url.removeprefix(URL), "status": failure.status}

    def session_lost(self, failure):
        self.log.info("starting a session again")
        name = failure.request.session
        yield Request(f"{URL}cart/{name}/1", self.step, session=name, dont_filter=True)


class Switchboard:
    """A transport that finds each proxy in farm.json. Sessions and bans name their proxy, and sandbox ports change."""

    def __init__(self):
        self._farm = json.loads(Path("farm.json").read_text())

    async def fetch(self, request, proxy):
        options = {"headers": request.headers, "data": request.body or None, "proxy": self._farm[proxy.host]}
        try:
            async with aiohttp.request(request.method, request.url, allow_redirects=False, **options) as answer:
                return Response(request.url, status=answer.status, headers=answer.headers, body=await answer.read())
        except aiohttp.ClientError:
            raise FetchError("no answer") from None

    async def close(self):
        pass
