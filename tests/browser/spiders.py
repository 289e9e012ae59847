"""Spiders for the script-built shop."""

from typing import Literal

from crawler import Request, Spider


class Built(Spider):
    """Listings and products, all in one way."""

    url: str = ""
    render: bool | Literal["auto"] = True
    expecting: bool = True

    def start(self):
        yield Request(self.url, expect="a.item" if self.expecting else None)

    def parse(self, response):
        yield from response.follow_all(css="a.item", callback=self.product, expect=".price" if self.expecting else None)
        yield from response.follow_all(css="a.next", expect="a.item" if self.expecting else None)

    def product(self, response):
        yield {"id": int(response.css(".id::text").get()), "captured": len(response.captured)}


class Mixed(Spider):
    """Pages to render, queued ahead of plain ones."""

    urls: list[str] = []
    plain: list[str] = []

    def start(self):
        yield from (Request(url, render=True, expect=".price", priority=1) for url in self.urls)
        yield from (Request(url) for url in self.plain)

    def parse(self, response):
        yield {"url": response.url}


class Member(Spider):
    """Two users sign in with a browser, and go on plainly, in a browser, and plainly again."""

    url: str = ""

    def start(self):
        for user in ("ann", "bob"):
            yield Request(f"{self.url}login", session=user, on_page=getattr(self, user), expect=".welcome")

    async def ann(self, page):
        await self.sign_in(page, "ann")

    async def bob(self, page):
        await self.sign_in(page, "bob")

    async def sign_in(self, page, user):
        await page.fill("[name=user]", user)
        await page.click("button")

    def parse(self, response):
        yield response.follow(f"/session/{response.request.session}/1", self.step)

    def step(self, response):
        yield from response.follow_all(css="a.next", callback=self.step, expect=".ip", render=not response.rendered)


class RenderedMember(Member):
    """One user, all of whose pages are rendered."""

    render: bool = True

    def start(self):
        yield Request(f"{self.url}login", session="ann", on_page=self.ann, expect=".welcome")

    def step(self, response):
        yield from response.follow_all(css="a.next", callback=self.step, expect=".ip")
