"""Strategies, gateways and real proxies, in a crawl."""

import time
from collections import Counter, defaultdict

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every, sustained_rate, well_behaved
from tests.support.runs import wait_until
from tests.support.servers import Microsocks, Nginx, Tinyproxy


def exits_by_node(visits):
    found = defaultdict(set)
    for visit in visits:
        found[visit.headers["X-Node"]].add(visit.ip)
    return found


def pages_by_node(visits):
    return Counter(visit.headers["X-Node"] for visit in visits)


def test_a_run_stops_cleanly_at_its_budget_and_resumes_with_more(simulated):
    with Sandbox(Shop(300, page_size=100_000), proxies=5) as sandbox:
        settings = {"proxies.price.datacenter": 1000, "proxies.budget": 5, "proxies.interval": 0.05}
        summary = simulated.run("Products", sandbox, count=300, settings=settings).json()
        assert (summary["state"], "proxies.budget" in summary["reason"]) == ("stopped", True)
        assert 5 <= summary["cost"]["datacenter"] < 15
        requests = sandbox.record.requests
        assert simulated.run("Products", sandbox, count=300, settings=settings).json()["state"] == "stopped"
        assert sandbox.record.requests == requests
        assert summary["bytes"]["datacenter"] == pytest.approx(len(simulated.ids()) * 100_000, rel=0.1)
        simulated.run("Products", sandbox, count=300, settings=settings | {"proxies.budget": 100})
    assert simulated.ids() == every(300)


@pytest.mark.parametrize("strategy", ["modulo", "ring"])
def test_fixed_shards_divide_exits_rate_and_start_requests_without_redis(cold, local, tagged, strategy):
    with Sandbox(Shop(90), proxies=12) as sandbox:
        runs = []
        for shard in range(3):
            (folder := local.cli.folder / f"host{shard}").mkdir()
            settings = {"proxies.strategy": strategy, "proxies.shard": f"{shard}/3", "proxies.shard_start": True}
            settings |= {"site.rate": 30, "proxies.interval": 0.38}
            runs.append(local.start(tagged, sandbox, count=90, cwd=folder, settings=settings))
        for run in runs:
            run.wait(status=0)
    assert local.ids(*(f"host{shard}/out.jsonl" for shard in range(3))) == every(90)
    used = [exits_by_node(sandbox.record.visits)[f"node{run.pid}"] for run in runs]
    assert sorted(ip for ips in used for ip in ips) == sorted(sandbox.exits)
    if strategy == "modulo":
        assert used == [set(sandbox.exits[shard::3]) for shard in range(3)]
    assert sustained_rate(sandbox.record, 2) <= 30


@pytest.mark.parametrize("crawls", ["redis"], indirect=True)
def test_a_ring_grows_in_mid_crawl_without_sharing_an_exit(crawls, tagged):
    settings = {"proxies.strategy": "ring", "proxies.interval": 0.5}
    with Sandbox(Shop(3000, limit=(5, 2), latency=0.05), proxies=36) as sandbox:
        runs = [crawls.start(tagged, sandbox, count=3000, settings=settings) for _ in range(3)]
        wait_until(lambda: len(exits_by_node(sandbox.record.visits)) == 3)
        runs += [crawls.start(tagged, sandbox, count=3000, settings=settings) for _ in range(3)]
        wait_until(lambda: len(exits_by_node(sandbox.record.visits)) == 6, timeout=60)
        time.sleep(2)
        settled = sandbox.record.requests
        wait_until(lambda: sandbox.record.requests > settled + 150)
        shares = exits_by_node(sandbox.record.visits[settled:])
        crawls.command("jobs", "cancel", "tagged", status=0)
        for run in runs:
            run.wait(status=0)
    assert well_behaved(sandbox.record)
    assert [len(share) for share in shares.values()] == [6] * 6
    assert len(set().union(*shares.values())) == 36


@pytest.mark.parametrize("how", ["lines", "evenly"])
def test_exits_can_be_divided_between_sites(simulated, how):
    with Sandbox(Shop(), proxies=6, sites=2) as sandbox:
        if how == "lines":
            lines = (f"{proxy} sites=127.0.0.{1 + place % 2}" for place, proxy in enumerate(sandbox.proxies))
            simulated.cli.write("proxies.txt", "\n".join(lines))
        settings = {"proxies.interval": 0.1} | ({"proxies.sites": "127.0.0.1,127.0.0.2"} if how == "evenly" else {})
        urls = ",".join(f"{url}product/{n}" for url in sandbox.urls for n in every(20))
        simulated.run("Paths", sandbox, urls=urls, settings=settings)
    pairs = {(visit.site, visit.ip) for visit in sandbox.record.visits}
    assert Counter(site for site, _ in pairs) == {"127.0.0.1": 3, "127.0.0.2": 3}
    assert len({ip for _, ip in pairs}) == 6


@pytest.mark.parametrize(
    ("crawls", "interval", "exits"), [("redis", 0, 6), ("redis", 0.3, 12), ("sqlite", 0, 1)], indirect=["crawls"]
)
def test_processes_share_scarce_exits_evenly(crawls, tagged, interval, exits):
    with Sandbox(Shop(9000, latency=0.05), proxies=exits) as sandbox:
        settings = {"proxies.interval": interval}
        crawls.start(tagged, sandbox, count=9000, settings=settings)
        wait_until(lambda: sandbox.record.requests > 20)
        for _ in range(2):
            crawls.start(tagged, sandbox, count=9000, settings=settings)
        # A process's first pages are slow, while it still imports what they need.
        wait_until(lambda: sum(count >= 10 for count in pages_by_node(sandbox.record.visits).values()) == 3, 60)
        start = sandbox.record.requests

        def shared_evenly():
            shares = pages_by_node(sandbox.record.visits[start:])
            return len(shares) == 3 and min(shares.values()) > max(20, shares.total() * 0.22)

        wait_until(shared_evenly, 90)
    assert sandbox.record.overlaps == 0


def test_the_pool_wears_evenly_and_slow_exits_get_less(simulated):
    shop = Shop(900, latency=lambda visit: 0.4 if visit.ip in sandbox.exits[:2] else 0.005)
    with Sandbox(shop, proxies=16) as sandbox:
        simulated.run("Products", sandbox, count=900, settings={"proxies.interval": 0.02, "site.rate": 150})
    hits = sandbox.record.hits_by_ip
    quick = [hits[ip] for ip in sandbox.exits[2:]]
    assert min(quick) >= max(quick) / 3
    assert max(hits[ip] for ip in sandbox.exits[:2]) < min(quick)


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_two_jobs_share_a_pool_at_the_stricter_pace(crawls):
    with Sandbox(Shop(), proxies=3) as sandbox:
        strict = crawls.start("Products", sandbox, count=99, settings={"proxies.interval": 0.4})
        wait_until(lambda: sandbox.record.requests > 3)
        urls = ",".join(f"{sandbox.url}page/1?{n}" for n in range(9))
        crawls.run("Paths", sandbox, urls=urls, output="other.jsonl")
        assert strict.running
    assert sandbox.record.min_gap > 0.2
    assert sandbox.record.overlaps == 0


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_a_gateway_slot_gets_a_new_ip_when_it_is_banned(crawls):
    seen = Counter()

    def ban_after_ten(visit):
        seen[visit.ip] += 1
        return Reply("no", 403) if seen[visit.ip] > 10 + 3 * (list(seen).index(visit.ip) % 3) else None

    with Sandbox(Shop(handler=ban_after_ten), proxies=1) as sandbox:
        crawls.cli.write("proxies.txt", f"{sandbox.gateway.url} slots=3")
        crawls.run("Products", sandbox, count=70)
    assert crawls.ids() == every(70)
    assert sandbox.record.overlaps == 0
    assert sandbox.record.peak_in_flight <= 3
    refused = Counter(visit.ip for visit in sandbox.record.visits if visit.status == 403)
    assert set(refused.values()) == {1}
    assert 3 < len(seen) <= 3 + len(refused)


def test_a_rotating_gateway_gets_a_new_connection_for_each_request(simulated):
    with Sandbox(Shop(), proxies=1, tls=True) as sandbox:
        simulated.cli.write("proxies.txt", f"{sandbox.rotating.url} rotating=true slots=4")
        simulated.run("Products", sandbox, count=30)
    assert set(sandbox.record.hits_by_ip.values()) == {1}
    assert simulated.ids() == every(30)


def test_lines_with_one_exit_ip_share_one_lease(simulated):
    with Sandbox(Shop(), proxies=4) as sandbox:
        for proxy in sandbox.farm:
            proxy.ip = sandbox.exits[0]
        sandbox.write_proxies(simulated.cli.folder / "proxies.txt", f"exit_ip={sandbox.exits[0]}")
        simulated.run("Products", sandbox, count=40)
    assert sandbox.record.overlaps == 0
    assert simulated.ids() == every(40)


def test_a_list_at_a_url_is_read_again_and_a_bad_reading_keeps_the_pool(simulated):
    listing = []
    vendor = Shop(
        handler=lambda visit: Reply(listing[0], 200 if listing[0] != "down" else 500, content_type="text/plain")
    )
    with Sandbox([Shop(9000), vendor], proxies=2) as sandbox:
        listing.append(sandbox.proxies[0])
        settings = {"proxies.refresh": 0.2, "proxies.interval": 0.05}
        run = simulated.start(
            "Products", sandbox, count=9000, proxies=sandbox.urls[1] + "list?key=hush", settings=settings
        )
        hits = lambda place: sandbox.record.hits_by_ip[sandbox.exits[place]]  # noqa: E731
        wait_until(lambda: hits(0))
        for broken in ("down", "# nothing today"):
            listing[0], before = broken, hits(0)
            wait_until(lambda before=before: hits(0) > before + 15)
        listing[0] = sandbox.proxies[1]
        wait_until(lambda: hits(1) > 2)
        before = hits(0)
        wait_until(lambda: hits(1) > 12)
        assert hits(0) == before
        assert "hush" not in run.stderr


@pytest.mark.parametrize("kind", [Tinyproxy, Microsocks])
@pytest.mark.parametrize("tls", [False, True])
def test_a_crawl_passes_through_a_real_proxy(local, kind, tls):
    with Sandbox(Shop(30), proxies=1, tls=tls) as sandbox, kind("ann", "secret-1", source="127.0.0.77") as proxy:
        local.cli.write("proxies.txt", proxy.url)
        local.run("Catalogue", sandbox)
    assert local.ids() == every(30)
    assert set(sandbox.record.hits_by_ip) == {"127.0.0.77"}


def test_a_users_spider_crawls_nginx_through_tinyproxy(cli):
    for name in ("a", "b"):
        cli.write(f"site/{name}/index.html", f'<title>{name}</title><a href="../b">b</a> <a href="/gone#x">?</a>')
    cli.write("site/index.html", '<title>home</title><a href="a/">a</a> <a href="mailto:x@example.com">mail</a>')
    spider = """
        from crawler import Spider

        class Titles(Spider):
            name = "titles"
            url: str

            def open(self):
                self.start_urls = [self.url]

            def parse(self, response):
                yield {"title": response.css("title::text").get()}
                yield from response.follow_all(css="a")
    """
    cli.write("spiders/titles.py", spider)
    with Nginx(cli.folder / "site") as site, Tinyproxy("ann", "secret-1") as proxy:
        words = ("-a", f"url={site.url}", "--proxies", "-", "--set", "proxies.interval=0.05", "-o", "-")
        run = cli.run("run", "titles", *words, stdin=proxy.url, status=0)
    assert sorted(item["title"] for item in run.items()) == ["a", "b", "home"]
    assert "1 not found" in run.stderr
