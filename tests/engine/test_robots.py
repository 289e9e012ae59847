"""robots.txt in a crawl."""

import time

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every
from tests.support.runs import wait_until


@pytest.mark.parametrize("robots", ["\ufeffUser-agent: *\nDisallow: /?sort", "User-agent: *\nDisallow: /*sort="])
def test_a_forbidden_page_is_not_fetched_and_is_counted(simulated, robots):
    with Sandbox(Shop(robots=robots), proxies=2) as sandbox:
        summary = simulated.run("Paths", sandbox, urls=f"{sandbox.url}?sort=up,{sandbox.url}product/1").json()
    assert [visit.target for visit in sandbox.record.visits] == ["/robots.txt", "/product/1"]
    assert summary["skipped"] == {"robots": 1}
    assert sandbox.record.direct_hits == 0


def test_a_run_that_is_forbidden_outright_names_the_setting(simulated):
    with Sandbox(Shop(20, robots="User-agent: crawler\nDisallow: /"), proxies=0) as sandbox:
        assert "robots.obey" in simulated.run("Catalogue", sandbox).stderr
        assert sandbox.record.requests == 1
        simulated.run("Catalogue", sandbox, settings={"robots.obey": False})
    assert simulated.ids() == every(20)


def test_a_redirect_into_a_forbidden_page_is_not_followed(simulated):
    shop = Shop(robots="User-agent: *\nDisallow: /product/")
    shop.handler = lambda visit: Reply.redirect("/product/1") if visit.path == "/go" else None
    with Sandbox(shop, proxies=1) as sandbox:
        simulated.run("Paths", sandbox, urls=f"{sandbox.url}go")
    assert not sandbox.record.visits_to("/product/")


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_crawl_delay_holds_for_the_cluster(crawls):
    with Sandbox(Shop(robots="User-agent: *\nCrawl-delay: 0.5"), proxies=10) as sandbox:
        crawls.run("Products", sandbox, "--processes", 2, count=8, settings={"bans.second_opinion": False})
    pages = sandbox.record.visits_to("/product/")
    assert len(pages) == 8
    assert pages[-1].arrived - pages[0].arrived > 3.3
    assert sandbox.record.hits_by_path["/robots.txt"] == 1


def test_requests_wait_while_it_gives_5xx(simulated):
    broken = [True]
    shop = Shop(handler=lambda visit: Reply("oops", 500) if broken and visit.path == "/robots.txt" else None)
    with Sandbox(shop, proxies=3) as sandbox:
        run = simulated.start("Products", sandbox, count=10, settings={"engine.retries": 1})
        wait_until(lambda: "robots.txt" in run.stderr)
        time.sleep(0.2)
        assert set(sandbox.record.hits_by_path) == {"/robots.txt"}
        broken.clear()
        run.wait(status=0)
    assert simulated.ids() == every(10)


def test_a_block_page_in_its_place_is_no_rules_and_no_ban(simulated):
    page = (
        "<title>Access denied</title><h1>Access denied</h1>Solve the captcha<pre>\nUser-agent: *\nDisallow: /\n</pre>"
    )
    shop = Shop(handler=lambda visit: Reply(page) if visit.path == "/robots.txt" else None)
    with Sandbox(shop, proxies=20) as sandbox:
        simulated.run("Products", sandbox, count=10)
    assert len({visit.ip for visit in sandbox.record.visits_to("/robots.txt")}) == 6
    assert simulated.ids() == every(10)
    assert not simulated.quarantined()


def test_rules_are_found_past_exits_that_are_blocked(simulated):
    with Sandbox(Shop(robots="User-agent: *\nDisallow: /product/1$"), proxies=4) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits[:3])
        simulated.run("Products", sandbox, count=5)
    assert simulated.ids() == [2, 3, 4, 5]


def test_a_post_is_not_sent_again_while_its_redirect_waits_for_robots_txt(simulated):
    spider = """
        from crawler import Request, Spider

        class Order(Spider):
            url: str

            def start(self):
                yield Request(self.url + "order", data={"n": "1"})

            def parse(self, response):
                yield {"id": 1}
    """
    first = Shop(handler=lambda visit: Reply.redirect(sandbox.urls[1]) if visit.method == "POST" else None)
    second = Shop(handler=lambda visit: Reply("oops", 500) if broken else None)
    broken = [True]
    with Sandbox([first, second], proxies=2) as sandbox:
        run = simulated.start(simulated.cli.write("order.py", spider), sandbox, settings={"engine.backoff": 0.3})
        wait_until(lambda: sandbox.record.statuses[500] >= 5)
        broken.clear()
        run.wait(status=0)
    assert (simulated.ids(), sandbox.record.hits_by_path["/order"]) == ([1], 1)


def test_a_request_that_the_pool_cannot_serve_fails_none_of_its_neighbours(simulated):
    spider = """
        from crawler import Request, Spider

        class Mixed(Spider):
            url: str
            other: str

            def start(self):
                yield Request(self.url)

            def parse(self, response):
                yield Request(self.other + "product/1", self.product, country="fr")
                yield Request(self.other + "product/2", self.product)

            def product(self, response):
                yield {"id": int(response.url[-1])}
    """
    with Sandbox(Shop(), proxies=2, sites=2) as sandbox:
        simulated.run(simulated.cli.write("mixed.py", spider), sandbox, other=sandbox.urls[1], status=3)
    assert simulated.ids() == [2]
