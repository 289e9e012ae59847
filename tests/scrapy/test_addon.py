"""Scrapy itself, in a process of its own, with the add-on."""

import gzip
import json
import math

import pytest

from crawler import UsageError
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED, every, well_behaved
from tests.support.servers import Microsocks

scrapy = pytest.importorskip("scrapy")

SPIDER = """
import json
import scrapy

class Shop(scrapy.Spider):
    name = "shop"

    def start_requests(self):
        for url, meta in json.load(open("requests.json")):
            yield scrapy.Request(url, meta=meta, errback=self.failed, dont_filter=True)

    async def start(self):
        for request in self.start_requests():
            yield request

    def parse(self, response):
        yield {"url": response.url, "title": response.css("h1::text").get(), "exit": response.meta.get("crawler_exit")}
        if "/session/" in response.url:
            yield from response.follow_all(css="a.next", meta={"cookiejar": response.meta["cookiejar"]})

    def failed(self, failure):
        yield {"url": failure.request.url, "error": failure.type.__name__}

    def closed(self, reason):
        with open("stats.json", "w") as file:
            json.dump(self.crawler.stats.get_stats(), file, default=str)
"""


def run_scrapy(cli, proxies, requests, ours=(), env=None, **settings):
    """A new project's limits, which are meant for one IP, stay as they are."""
    settings = {
        "ADDONS": {"crawler.scrapy.Addon": 0},
        "CRAWLER": UNPACED | {"proxies.sources": "proxies.txt"} | dict(ours),
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": 1,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "INFO",
    } | settings
    cli.write("project.py", "".join(f"{name} = {value!r}\n" for name, value in settings.items()))
    cli.write("proxies.txt", "\n".join(proxies))
    cli.write("requests.json", json.dumps([(one, {}) if isinstance(one, str) else one for one in requests]))
    env = {"SCRAPY_SETTINGS_MODULE": "project", **(env or {})}
    return cli.python("-m", "scrapy", "runspider", cli.write("shop.py", SPIDER), "-O", "out.jsonl", env=env).wait()


def results(cli, run):
    assert run.status == 0 and "secret-" not in run.stderr
    items = {item["url"].split("/", 3)[3]: item for item in cli.items("out.jsonl")}
    return items, json.loads((cli.folder / "stats.json").read_text())


@pytest.mark.parametrize("reactor", ["asyncioreactor.AsyncioSelectorReactor", "selectreactor.SelectReactor"])
def test_pages_come_through_the_pool_and_block_pages_never_arrive(cli, reactor):
    with Sandbox(Shop(latency=0.2), proxies=12, tls=True) as sandbox, Microsocks(source="127.0.0.77") as socks:
        sandbox.shop.soft_banned.add(sandbox.exits[0])
        sandbox.shop.banned.add(sandbox.exits[1])
        sandbox.farm[2].kill()
        urls = [f"{sandbox.url}product/{n}" for n in every(60)]
        env = sandbox.env | {"https_proxy": sandbox.rotating.url}
        options = {"TWISTED_REACTOR": f"twisted.internet.{reactor}", "AUTOTHROTTLE_ENABLED": True}
        items, stats = results(cli, run_scrapy(cli, [*sandbox.proxies, socks.url], urls, env=env, **options))
    record = sandbox.record
    assert {path: item["title"] for path, item in items.items()} == {f"product/{n}": f"Product {n}" for n in every(60)}
    assert well_behaved(record) and record.hits_by_ip["127.0.0.77"] and not sandbox.rotating.connections
    assert record.peak_in_flight > 4
    assert stats["downloader/response_status_count/200"] == stats["item_scraped_count"] == 60
    assert stats["crawler/attempts/banned"] == record.verdicts["captcha"] + record.verdicts["banned"] > 0


def test_scrapys_own_middleware_and_our_options(cli):
    packed = Reply(
        gzip.compress(b"<h1>Packed</h1>" + b"<p>Tea, by the pound." * 200), headers={"Content-Encoding": "gzip"}
    )
    pages = {"/moved": Reply.redirect("/product/1"), "/broken": Reply("oops", 500), "/packed": packed}
    robots = "User-agent: *\nDisallow: /product/9"
    shop = Shop(handler=lambda visit: pages.get(visit.path), robots=robots, forbidden={"/product/5"})
    with Sandbox(shop, proxies=10) as sandbox:
        url, (*plain, mobile, own) = sandbox.url, sandbox.proxies
        requests = [
            *(url + path for path in ("moved", "broken", "packed", "product/5", "product/9")),
            *((f"{url}session/s{jar}/1", {"cookiejar": jar}) for jar in range(2)),
            *((f"{url}product/2?{n}", {"session": "cart"}) for n in range(4)),
            (url + "product/3", {"tier": "mobile", "country": "RU"}),
            (url + "product/4", {"proxy": own}),
            (url + "product/90", {"dont_obey_robotstxt": True}),
        ]
        run = run_scrapy(cli, [*plain, f"{mobile} tier=mobile country=ru"], requests, {"proxies.session_ttl": 5})
    (items, stats), record = results(cli, run), sandbox.record
    assert [items[path]["title"] for path in ("product/1", "packed", "product/90")] == [
        "Product 1",
        "Packed",
        "Product 90",
    ]
    errors = {path: item["error"] for path, item in items.items() if "error" in item}
    assert errors == {"broken": "HttpError", "product/5": "DownloadError", "product/9": "IgnoreRequest"}
    assert (stats["retry/count"], record.hits_by_path["/broken"], record.hits_by_path["/product/9"]) == (2, 3, 0)
    assert (record.sessions_finished, record.ip_changes, record.foreign_cookies, record.direct_hits) == (2, 0, 0, 0)
    assert len({visit.ip for visit in record.visits_to("/product/2")}) == 1
    assert [record.visits_to(f"/product/{n}")[0].ip for n in (3, 4)] == sandbox.exits[-2:]


def test_meta_keeps_the_meaning_that_it_had_for_the_spider(cli):
    pages = {"/hung": Reply(delay=math.inf)}
    with Sandbox(Shop(handler=lambda visit: pages.get(visit.path)), proxies=4) as sandbox:
        requests = [
            (sandbox.url + "product/1", {"country": "Germany", "tier": 2}),
            (sandbox.url + "product/2", {"country": {"name": "Peru"}, "tier": "gold"}),
            (sandbox.url + "hung", {"download_timeout": 0.2}),
        ]
        run = run_scrapy(cli, sandbox.proxies, requests, {"engine.retries": 0}, DOWNLOAD_TIMEOUT=3600)
    items, _ = results(cli, run)
    assert {path: item.get("title") or item["error"] for path, item in items.items()} == {
        "product/1": "Product 1",
        "product/2": "Product 2",
        "hung": "DownloadError",
    }
    assert run.stderr.count("names no exit") == 2


def test_a_request_that_waits_long_goes_back_to_the_scheduler_and_is_not_lost(cli):
    cli.write(
        "impatient.py", "import crawler.scrapy.pool_thread as thread\nthread._TURN = 0.2\nclass Extension: pass\n"
    )
    with Sandbox(Shop(), proxies=1) as sandbox:
        urls = [f"{sandbox.url}product/{n}" for n in every(4)]
        run = run_scrapy(cli, sandbox.proxies, urls, {"proxies.interval": 0.5}, EXTENSIONS={"impatient.Extension": 0})
    items, stats = results(cli, run)
    assert sorted(item["title"] for item in items.values()) == [f"Product {n}" for n in every(4)]
    assert stats["crawler/postponed"] and len(sandbox.record.visits_to("/product/")) == 4


def test_without_a_pool_scrapy_stops_and_sends_nothing(cli):
    with Sandbox(Shop(), proxies=0) as sandbox:
        run = run_scrapy(cli, [], [sandbox.url], CRAWLER={})
    assert "CRITICAL: The pool default is empty" in run.stderr and not sandbox.record.requests


def test_what_cannot_work_is_named(monkeypatch):
    from scrapy.settings import Settings

    from crawler.scrapy import Addon
    from crawler.scrapy.addon import check_handlers, read_settings

    with pytest.raises(UsageError, match=r"DOWNLOAD_HANDLERS gives https to other\.Handler"):
        check_handlers(Settings({"DOWNLOAD_HANDLERS": {"https": "other.Handler", "s3": "fine.Handler"}}))
    with pytest.raises(UsageError, match=r"Unknown setting proxies\.source"):
        read_settings(Settings({"CRAWLER": {"proxies.source": "proxies.txt"}}))
    assert not read_settings(Settings({"ROBOTSTXT_OBEY": False})).robots.obey
    monkeypatch.setattr(scrapy, "__version__", "2.10.1")
    with pytest.raises(UsageError, match=r"this is Scrapy 2\.10\.1"):
        Addon().update_settings(Settings())
