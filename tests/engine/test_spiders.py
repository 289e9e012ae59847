"""What the engine does with a spider's requests, items and mistakes."""

import asyncio
from pathlib import Path

import pytest

from crawler import CrawlerError, DropItem, Request, Response, Retry, Spider, UsageError, crawl
from crawler.cli.reports import visit_store
from crawler.download.routes import may_be_private
from crawler.sandbox import Reply, Sandbox, Shop
from crawler.settings import load_settings
from tests.support.crawls import SPIDERS, UNPACED, every
from tests.support.runs import eventually
from tests.support.spiders import Catalogue, Paths, Products


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sandbox():
    with Sandbox([Shop(30), Shop(30)], proxies=3) as running:
        yield running


async def items_of(spider, arguments=None, settings=(), **options):
    run = crawl(spider, arguments, settings=UNPACED | dict(settings), **options)
    return [item async for item in run], run.summary


async def test_crawl_yields_the_items_and_can_be_awaited_for_the_summary(sandbox, tmp_path):
    items, _ = await items_of(Catalogue, {"url": sandbox.url}, proxies=sandbox.proxies)
    assert sorted(item["id"] for item in items) == every(30)
    summary = await crawl(Products(url=sandbox.url, count=7), settings=UNPACED, output=tmp_path / "out.csv")
    assert (summary.state, summary.items) == ("done", 7)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 8
    assert sandbox.record.direct_hits == 0


async def test_leaving_the_iteration_early_stops_the_crawl_and_loses_nothing(sandbox):
    arguments, tasks = {"url": sandbox.url, "count": 30}, asyncio.all_tasks()
    items = aiter(crawl(Products, arguments, settings={"site.rate": 20}))
    first = await anext(items)
    await items.aclose()
    assert asyncio.all_tasks() == tasks
    assert sandbox.record.requests < 30
    rest, _ = await items_of(Products, arguments)
    assert sorted({item["id"] for item in [first, *rest]}) == every(30)


@pytest.mark.parametrize("left", ["closed", "dropped", "suspended"])
async def test_an_iteration_gets_the_parcel_that_an_earlier_one_left(sandbox, left):
    settings = UNPACED | {"cluster.lease_ttl": 1 if left == "suspended" else 3600}
    run = crawl(Products, {"url": sandbox.url, "count": 3}, settings=settings, job="a")
    tasks, earlier = asyncio.all_tasks(), aiter(run)
    await anext(earlier)
    # With a live member, the parcel is not taken for that of a dead run.
    async with visit_store(load_settings()) as store:
        while not (state := await store.job("a").read()).over:
            await asyncio.sleep(0.02)
        await store.job("a").beat(state.uid, "neighbour", state.now + 3_600_000)
    if left == "closed":
        await earlier.aclose()
    elif left == "dropped":
        del earlier
    async with asyncio.timeout(90):
        assert {item["id"] async for item in run} == {1, 2, 3}
    if left == "suspended":
        await earlier.aclose()
    await eventually(lambda: asyncio.all_tasks() == tasks)


async def test_proxies_that_are_passed_outrank_a_spiders_direct(sandbox):
    class Direct(Products):
        settings = {"proxies.direct": True}

    items, _ = await items_of(Direct, {"url": sandbox.url, "count": 1}, proxies=sandbox.proxies)
    assert (len(items), sandbox.record.direct_hits) == (1, 0)


@pytest.mark.parametrize(("need", "value"), [("tier", "mobile"), ("country", "de")])
async def test_a_shard_without_the_spiders_kind_of_exit_is_refused_before_any_request(sandbox, need, value):
    spider = type("Picky", (Products,), {need: value})
    proxies = [sandbox.proxies[0], f"{sandbox.proxies[1]} {need}={value}"]
    Path("list.txt").write_text("\n".join(proxies))
    arguments, settings = {"url": sandbox.url, "count": 1}, {"proxies.strategy": "modulo", "engine.max_stall": 60}
    with pytest.raises(UsageError, match=f"{need}={value} falls to proxies.shard 0/2"):
        await items_of(spider, arguments, settings | {"proxies.shard": "0/2"}, proxies="list.txt")
    assert not sandbox.record.requests
    assert (await items_of(spider, arguments, settings | {"proxies.shard": "1/2"}, proxies="list.txt"))[0]


async def test_a_state_dir_that_starts_with_a_tilde_is_in_the_home_folder(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    await items_of(Products, {"url": sandbox.url, "count": 1}, {"engine.state_dir": "~/state"})
    assert list((tmp_path / "home" / "state").glob("*.db"))
    assert not (tmp_path / "~").exists()


async def test_higher_priorities_go_first(sandbox):
    class Ranked(Spider):
        start_urls = [sandbox.url]

        def parse(self, response):
            return [response.follow(f"/product/{n}", self.done, priority=p) for n, p in enumerate((0, 5, -2, 9, 5), 1)]

        def done(self, response):
            pass

    await items_of(Ranked, concurrency=1)
    assert [visit.path[-1] for visit in sandbox.record.visits_to("/product/")] == list("42513")


async def test_repeats_offsite_and_bad_links_are_left_out(sandbox):
    class Links(Spider):
        start_urls = [sandbox.url]
        allowed_domains = ["127.0.0.1"]

        def parse(self, response):
            links = ("/echo?a=1&b=2", "/echo?b=2&a=1#top", "file:///etc/hostname", "http://[", sandbox.urls[1])
            yield from (response.follow(link, self.done) for link in links)
            yield from (response.follow("/ip", self.done, dont_filter=True) for _ in range(2))

        def done(self, response):
            pass

    _, summary = await items_of(Links)
    assert sandbox.record.hits_by_path == {"/robots.txt": 1, "/": 1, "/echo": 1, "/ip": 2}
    assert summary.skipped == {"link": 2, "offsite": 1}


async def test_urls_are_sent_as_written(sandbox):
    targets = ["/lot%231", "/lot%232", "/off-30%25", "/v/aB", "/v/Ab", "/a%2Fb"]
    await items_of(Paths, {"urls": [sandbox.url + target[1:] for target in targets]}, proxies=sandbox.proxies)
    assert sorted(visit.target for visit in sandbox.record.visits[1:]) == sorted(targets)


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda response: 1 / 0, "ZeroDivisionError"),
        (lambda response: Request(response.url + "?", lambda page: None), "is not a method"),
        (lambda response: Request(response.url + "x", meta={"lock": asyncio.Lock()}), "meta['lock']"),
        (lambda response: Request(response.url + "x", tier="gold"), "no tier 'gold'"),
        (lambda response: "text", "neither a Request nor an item"),
        (lambda response: response.css("a[").get(), "a["),
    ],
)
async def test_a_mistake_in_a_callback_fails_that_request_and_commits_nothing_of_it(sandbox, mistake, reason):
    class Careless(Products):
        def product(self, response):
            yield from super().product(response)
            if response.url.endswith("/2"):
                yield response.follow("/product/9", self.product)
                yield mistake(response)

    items, summary = await items_of(Careless, {"url": sandbox.url, "count": 3})
    assert sorted(item["id"] for item in items) == [1, 3]
    assert summary.failed == 1
    assert reason in summary.failures[0]


async def test_an_errback_that_awaits_something_cancelled_still_ends_its_request(sandbox):
    class Abandoned(Spider):
        def start(self):
            yield Request(f"{sandbox.url}product/1", errback=self.failed)

        def parse(self, response):
            raise ValueError("no price")

        async def failed(self, failure):
            alert = asyncio.get_running_loop().create_future()
            alert.cancel()
            await alert

    _, summary = await items_of(Abandoned, settings={"engine.max_stall": 10})
    assert (summary.state, summary.failures) == ("done", ["1 × ValueError: no price"])


async def test_the_pipeline_drops_dedupes_and_counts_empty_fields(sandbox):
    class Sorted(Products):
        item_key = "group"

        def process_item(self, item):
            if item["id"] > 8:
                raise DropItem
            return {"group": item["id"] % 4, "note": "even" if item["id"] % 2 == 0 else None}

    items, summary = await items_of(Sorted, {"url": sandbox.url, "count": 10})
    assert sorted(item["group"] for item in items) == [0, 1, 2, 3]
    assert (summary.dropped, summary.empty) == (2, {"group": 0, "note": 0.5})


async def test_retry_from_a_callback_fetches_the_page_again(sandbox):
    class Patient(Products):
        def product(self, response):
            if sandbox.record.hits_by_path["/product/1"] < 3:
                raise Retry("not ready")
            return {"id": 1}

    items, summary = await items_of(Patient, {"url": sandbox.url, "count": 1})
    assert (items, summary.retries) == ([{"id": 1}], 2)


async def test_hooks_and_headers(sandbox):
    calls = []

    class Hooked(Spider):
        headers = {"X-From": "spider", "x-both": "spider"}

        async def open(self):
            calls.append("open")

        def close(self):
            calls.append("close")

        def start(self):
            yield Request(sandbox.url + "echo", headers={"X-Both": "request"}, json={"a": 1})

        def process_request(self, request):
            request.headers["X-Signed"] = request.method

        def parse(self, response):
            yield response.json()

    ([echo], _) = await items_of(Hooked)
    seen = [echo["headers"][name] for name in ("x-from", "x-both", "x-signed", "user-agent")]
    assert seen == ["spider", "request", "POST", "crawler/0.1.0"]
    assert (echo["body"], calls) == ('{"a":1}', ["open", "close"])


async def test_each_hop_of_a_redirect_keeps_the_pace_and_credentials_stay_at_home(sandbox):
    hops = {"/a": "/b", "/b": "/c", "/c": sandbox.urls[1] + "echo"}
    sandbox.shop.handler = lambda visit: Reply.redirect(hops[visit.path]) if visit.path in hops else None

    class Signed(Spider):
        headers = {"Cookie": "mine=1"}

        def start(self):
            yield Request(sandbox.url + "a", headers={"Authorization": "Bearer t"})

        def parse(self, response):
            yield response.json() | {"url": response.url}

    ([echo], _) = await items_of(Signed, settings={"proxies.interval": 0.3}, proxies=sandbox.proxies[:1])
    assert echo["url"] == hops["/c"]
    assert not {"authorization", "cookie", "proxy-authorization"} & set(echo["headers"])
    assert sandbox.record.visits_to("/c")[0].headers["Authorization"] == "Bearer t"
    assert sandbox.record.min_gap > 0.15


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply.redirect("/bad"), "limits.redirects"),
        (Reply.redirect("file:///etc/hostname"), "bad redirect"),
        (Reply(b"x" * 300_000), "limits.body"),
        (Reply("<div>" * 50_000), "nest"),
        (Reply("teapot", 418), "status 418"),
    ],
)
async def test_a_page_over_a_limit_fails_alone_and_is_not_retried(sandbox, reply, reason):
    class Reader(Paths):
        def parse(self, response):
            yield {"title": response.css("h1::text").get()}

    sandbox.shop.handler = lambda visit: reply if visit.path == "/bad" else None
    urls = [sandbox.url + "bad", sandbox.url + "product/1"]
    items, summary = await items_of(Reader, {"urls": urls}, {"limits.body": 280_000}, proxies=sandbox.proxies)
    assert {"title": "Product 1"} in items
    assert (summary.failed, summary.retries) == (1, 0)
    assert reason in summary.failures[0]


@pytest.mark.parametrize("limit", ["requests_per_page", "items_per_page"])
async def test_an_endless_callback_is_cut_off(sandbox, limit):
    class Endless(Spider):
        start_urls = [sandbox.url]

        def parse(self, response):
            while True:
                yield Request(response.url) if limit == "requests_per_page" else {}

    items, summary = await items_of(Endless, settings={f"limits.{limit}": 50})
    assert not items
    assert limit in summary.failures[0]


class Imaginary:
    """A transport to a public site that does not exist, whose every page points at private addresses."""

    fetched = []

    async def fetch(self, request, proxy):
        self.fetched.append(request.url)
        if request.url.endswith("/go"):
            return Response(request.url, status=302, headers={"Location": "http://localhost/redirected"})
        return Response(request.url, body='<a href="http://127.0.0.1/linked">a</a><a href="http://shop.test/go">b</a>')

    async def close(self):
        pass


@pytest.mark.parametrize("allowed", [False, True])
async def test_a_public_page_leads_to_private_addresses_only_by_leave(allowed, monkeypatch):
    class Follower(Spider):
        start_urls = ["http://shop.test/"]

        def parse(self, response):
            return response.follow_all(css="a")

    monkeypatch.setattr(Imaginary, "fetched", [])
    settings = {"engine.transport": f"{__name__}:Imaginary", "network.allow_private": allowed, "robots.obey": False}
    _, summary = await items_of(Follower, settings=settings)
    assert sum("shop.test" not in url for url in Imaginary.fetched) == 2 * allowed
    assert summary.failed == 2 * (not allowed)


def test_leave_to_be_private_does_not_pass_through_a_public_host():
    def start(url):
        return Request(url).replace(allow_private=True)

    assert may_be_private(start("http://127.0.0.1/"), "http://127.0.0.2/")
    assert may_be_private(start("http://wiki.test/"), "http://wiki.test/next")
    assert not may_be_private(start("http://wiki.test/"), "http://other.test/")
    assert not may_be_private(Request("http://other.test/"), "http://other.test/next")


async def test_the_cache_spares_the_site_and_keeps_no_block_page(sandbox):
    sandbox.shop.handler = lambda visit: Reply("no", 403) if sandbox.record.requests == 3 else None
    for _ in range(2):
        items, _ = await items_of(Products, {"url": sandbox.url, "count": 5}, {"cache.enabled": True})
        assert sorted(item["id"] for item in items) == every(5)
    assert sandbox.record.requests == 1 + 5 + 1


async def test_a_start_that_fails_is_an_error():
    class Broken(Spider):
        def start(self):
            raise KeyError("token")

    class Relative(Spider):
        start_urls = ["shop/page"]

    with pytest.raises(CrawlerError, match="start failed: KeyError"):
        await crawl(Broken)
    with pytest.raises(UsageError, match="shop/page"):
        await crawl(Relative)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["nosuch"], 2, "no spider named 'nosuch'"),
        (["broken.py"], 2, "broken.py"),
        (["SPIDER", "-a", "cuont=3"], 2, "count"),
        (["SPIDER", "--set", "site.rat=1"], 2, "site.rate"),
        (["SPIDER", "--set", "sites.www.wb.ru.rate=1"], 2, "write wb.ru"),
        (["SPIDER", "--redis", "redis://:secret-1@127.0.0.1:1/0"], 1, "unreachable"),
        (["SPIDER", "-o", "broken.py/out.jsonl"], 2, "broken.py/out.jsonl"),
        (["SPIDER", "--proxies", "missing.txt"], 2, "missing.txt"),
        (["SPIDER", "--proxies", "empty.txt"], 2, "no proxies"),
    ],
)
def test_bad_input_is_named_before_any_request(cli, sandbox, words, status, cause):
    cli.write("broken.py", "import nothing_at_all")
    cli.write("empty.txt", "# none\n")
    words = [f"{SPIDERS}:Products" if word == "SPIDER" else word for word in words]
    run = cli.run("run", *words, "-a", f"url={sandbox.url}", status=status)
    assert cause in run.stderr
    assert "Traceback" not in run.stderr
    assert "secret-" not in run.stderr
    assert sandbox.record.requests == 0


@pytest.mark.parametrize("level", ["info", "error"])
def test_a_program_sets_the_log_level_as_any_other_setting(cli, level):
    program = f"""
import asyncio, crawler
class One(crawler.Spider):
    def start(self):
        yield dict(id=1)
async def main():
    await crawler.crawl(One, settings={{"log.level": "{level}"}})
asyncio.run(main())
"""
    assert ("Starting a job" in cli.python("-c", program).wait(status=0).stderr) == (level == "info")


def test_an_empty_list_of_proxies_does_not_mean_direct():
    with pytest.raises(UsageError, match="empty"):
        crawl(Products, {"url": "http://127.0.0.1:1/"}, proxies=[])
