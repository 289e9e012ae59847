"""Spiders for the noisy worlds. Each turns a failure into a row too, so that the output tells the whole story."""

from urllib.parse import urlsplit

from crawler import FormRequest, Request, Spider


class Reporting(Spider):
    url: str
    expect: str | None = None
    """What a product's page must have."""

    def failed(self, failure):
        yield {"failed": urlsplit(failure.request.url).path, "status": failure.status, "reason": failure.reason}

    def page(self, response):
        yield {"path": urlsplit(response.url).path, "title": response.css("h1::text").get()}


class Pages(Reporting):
    """Fetches the paths in paths.txt."""

    name = "pages"

    async def start(self):
        with open("paths.txt") as file:
            for path in file.read().split():
                yield Request(self.url + path[1:], self.page, errback=self.failed, expect=self.expect)


class Catalogue(Reporting):
    """Pages through the listings. With no `expect`, a block page that gets through loses links or makes junk."""

    name = "catalogue"

    async def start(self):
        yield Request(self.url, errback=self.failed)

    def parse(self, response):
        yield from response.follow_all(css="a.next", errback=self.failed, priority=1)
        yield from response.follow_all(css="a.item", callback=self.page, errback=self.failed, expect=self.expect)


class Sessions(Reporting):
    """Walks the session flow. At the step `broken_at`, each session also follows a link under /broken/."""

    name = "sessions"
    count: int
    broken_at: int = 0

    async def start(self):
        for number in range(self.count):
            yield Request(f"{self.url}session/s{number}/1", session=f"s{number}", errback=self.failed)

    def parse(self, response):
        yield from self.page(response)
        if response.url.endswith(f"/{self.broken_at}"):
            yield response.follow(f"/broken/{response.request.session}", self.page, errback=self.failed)
        yield from response.follow_all(css="a.next", errback=self.failed)


class Posts(Reporting):
    """Looks products up by POST, and so has no GET to repeat."""

    name = "posts"
    count: int

    async def start(self):
        for number in range(1, self.count + 1):
            yield Request(f"{self.url}product/{number}", self.page, json={"id": number}, errback=self.failed)


class Account(Reporting):
    """Signs in with a wrong password, and asks for the account page."""

    name = "account"

    async def start(self):
        yield Request(f"{self.url}login", session="buyer", errback=self.failed)

    def parse(self, response):
        form = {"user": "buyer", "password": "wrong"}
        yield FormRequest.from_response(response, formdata=form, callback=self.signed_in, errback=self.failed)

    def signed_in(self, response):
        yield response.follow("/account", self.page, errback=self.failed)

    def session_lost(self, failure):
        yield from self.failed(failure)
