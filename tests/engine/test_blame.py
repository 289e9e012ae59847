"""Who is blamed for a refusal or an error: the exit, the proxy, the URL or the site."""

import time
from collections import Counter
from email.utils import formatdate
from itertools import pairwise

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every, well_behaved
from tests.support.runs import wait_until


def products_seen(sandbox):
    return len(sandbox.record.visits_to("/product/"))


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_soft_banned_exits_get_three_requests_from_the_cluster_and_store_no_junk(crawls):
    with Sandbox(Shop(600), proxies=60) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits[::3])
        crawls.run("Products", sandbox, "--processes", 3, count=600, settings={"proxies.interval": 0.5})
    assert sorted(item["title"] for item in crawls.items()) == sorted(f"Product {n}" for n in every(600))
    pages = Counter(visit.ip for visit in sandbox.record.visits_to("/product/") if visit.verdict == "captcha")
    assert (len(pages), max(pages.values())) == (20, 3)
    assert len(crawls.quarantined()) == 20


@pytest.mark.parametrize("strikes", [1, 3])
def test_bans_are_remembered_by_the_next_run(simulated, strikes):
    with Sandbox(Shop(60), proxies=6) as sandbox:
        sandbox.shop.banned.add(sandbox.exits[0])
        settings = {"proxies.interval": 1, "robots.obey": False, "proxies.strikes": strikes}
        for _ in range(2):
            simulated.run("Products", sandbox, count=60, settings=settings)
    assert sandbox.record.hits_by_ip[sandbox.exits[0]] == strikes
    assert simulated.ids() == sorted(2 * every(60))


def test_a_quarantined_exit_returns_when_its_time_is_up(simulated):
    refused = []

    def refuse_once(visit):
        if visit.path == "/product/5" and not refused:
            refused.append(visit)
            return Reply("no", 403)
        return None

    with Sandbox(Shop(100, handler=refuse_once), proxies=4) as sandbox:
        settings = {"proxies.interval": 0.5, "proxies.quarantine": 6, "proxies.strikes": 1}
        simulated.run("Products", sandbox, settings=settings)
    later = [v.arrived for v in sandbox.record.visits if v.ip == refused[0].ip and v.arrived > refused[0].arrived]
    assert min(later) - refused[0].arrived >= 6
    assert simulated.ids() == every(100)


def test_a_ban_by_one_site_leaves_the_exit_to_the_others(simulated):
    with Sandbox([Shop(), Shop()], proxies=4) as sandbox:
        sandbox.shops[0].banned.add(sandbox.exits[0])
        for url in sandbox.urls:
            simulated.run("Products", sandbox, url=url, count=30, settings={"proxies.interval": 1})
    assert [row["quarantined"] for row in simulated.quarantined()] == [["127.0.0.1"]]
    assert sum(v.ip == sandbox.exits[0] and v.site == "127.0.0.2" for v in sandbox.record.visits) > 2


def test_the_others_keep_their_pace_when_an_exit_is_banned(simulated):
    with Sandbox(Shop(30), proxies=4) as sandbox:
        sandbox.shop.banned.add(sandbox.exits[1])
        simulated.run("Products", sandbox, count=30, settings={"proxies.interval": 0.4})
    assert sandbox.record.min_gap > 0.2
    assert simulated.ids() == every(30)


@pytest.mark.parametrize("tls", [False, True])
def test_broken_proxies_cost_no_page_no_retry_and_no_secret(simulated, tls):
    with Sandbox(Shop(300), proxies=30, tls=tls) as sandbox:
        sandbox.write_proxies(simulated.cli.folder / "proxies.txt")
        for proxy in sandbox.farm[:4]:
            proxy.kill()
        for proxy in sandbox.farm[4:7]:
            proxy.refuse(503)
        for proxy in sandbox.farm[7:10]:
            proxy.password = "changed"
        settings = {"proxies.interval": 0.1, "engine.retries": 0, "log.level": "debug"}
        run = simulated.run("Products", sandbox, count=300, settings=settings)
    assert simulated.ids() == every(300)
    assert well_behaved(sandbox.record)
    assert "authentication" in run.stderr
    assert not simulated.quarantined()
    assert "secret-" not in run.stderr + run.stdout + simulated.command("proxies", "list", "--json").stdout


def test_a_hung_proxy_is_left_for_another(simulated):
    with Sandbox(Shop(40), proxies=4, tls=True) as sandbox:
        sandbox.farm[0].hang()
        settings = {"proxies.interval": 0.05, "engine.retries": 0, "engine.connect_timeout": 2}
        simulated.run("Products", sandbox, count=40, settings=settings)
    assert simulated.ids() == every(40)


@pytest.mark.parametrize("proxies", [60, 8, 1])
def test_urls_that_refuse_everyone_fail_and_spare_the_pool(simulated, proxies):
    forbidden = range(20, 120, 10)
    with Sandbox(Shop(120, forbidden={f"/product/{n}" for n in forbidden}), proxies=proxies) as sandbox:
        run = simulated.run("Products", sandbox, count=120, settings={"proxies.interval": 0.02}, status=3)
    assert simulated.ids() == [n for n in every(120) if n not in forbidden]
    assert run.json()["failed"] == 10
    assert not simulated.quarantined()


@pytest.mark.parametrize(
    ("crawls", "status", "seconds"),
    [("redis", 403, 6), ("simulated", 503, 10), ("simulated", 403, 30), ("simulated", 502, 6)],
    indirect=["crawls"],
)
def test_an_outage_pauses_the_site_and_spends_neither_pool_nor_retries(crawls, status, seconds):
    with Sandbox(Shop(400), proxies=60, tls=True) as sandbox:
        settings = {"proxies.interval": 0.5, "engine.retries": 1 if status == 502 else 0}
        run = crawls.start("Products", sandbox, "--processes", 2, count=400, settings=settings)
        wait_until(lambda: products_seen(sandbox) > 100)
        sandbox.shop.outage = status
        if crawls.redis:  # How soon real processes notice depends on the machine.
            wait_until(lambda: "paused" in run.stderr)
        time.sleep(2.5)
        before = sandbox.record.requests
        time.sleep(seconds - 2.5)
        probes = sandbox.record.requests - before
        sandbox.shop.outage = None
        run.wait(status=0)
    assert crawls.ids() == every(400)
    assert probes <= seconds
    assert len(crawls.quarantined()) <= 3
    assert "paused" in run.stderr


def test_a_changed_layout_pauses_the_site_until_max_stall_and_resumes(simulated):
    def new_look(visit):
        changed = products_seen(sandbox) > 80 and sandbox.record.hits_by_path["/page/2"] and visit.path != "/page/2"
        return Reply("<h1>New look</h1>") if changed else None

    with Sandbox(Shop(200, per_page=100, handler=new_look), proxies=30) as sandbox:
        settings = {"proxies.interval": 0.3, "engine.max_stall": 5}
        run = simulated.run("Catalogue", sandbox, settings=settings, status=1)
        assert "engine.max_stall" in run.stderr
        assert "site paused" in run.stderr
        assert not simulated.quarantined()
        sandbox.shop.handler = None
        simulated.run("Catalogue", sandbox, settings=settings | {"engine.max_stall": 60})
    assert simulated.ids() == every(200)


def test_when_most_exits_are_truly_banned_the_rest_finish_the_job(simulated):
    with Sandbox(Shop(300), proxies=30) as sandbox:
        run = simulated.start("Products", sandbox, count=300, settings={"proxies.interval": 0.5})
        wait_until(lambda: products_seen(sandbox) > 40)
        sandbox.shop.banned.update(sandbox.exits[:22])
        run.wait(status=0)
    assert simulated.ids() == every(300)
    assert len(simulated.quarantined()) == 22


@pytest.mark.parametrize(("crawls", "spider"), [("redis", "Products"), ("simulated", "Catalogue")], indirect=["crawls"])
def test_a_site_that_refuses_a_first_sample_ends_the_run_early(crawls, spider):
    with Sandbox(Shop(), proxies=200) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits)
        run = crawls.run(spider, sandbox, status=1)
        tried = [sandbox.exits.index(ip) for ip in sandbox.record.hits_by_ip]
        assert 20 <= len(tried) <= 30
        assert max(tried) - min(tried) > 100
        assert "refused every one of a first sample" in run.stderr
        assert not crawls.quarantined()
        sandbox.shop.soft_banned.clear()
        crawls.run(spider, sandbox)
    assert crawls.ids() == every(100)


def test_a_small_pool_that_is_refused_outright_ends_the_run_too(simulated):
    with Sandbox(Shop(), proxies=3) as sandbox:
        sandbox.shop.banned.update(sandbox.exits)
        run = simulated.run("Products", sandbox, count=5, status=1)
    assert "refused every one" in run.stderr
    assert sandbox.record.requests < 25


@pytest.mark.parametrize("proxies", [10, 2])
def test_a_captcha_for_all_fails_while_a_redirect_and_a_404_cost_nothing(simulated, proxies):
    def pages(visit):
        return {"/trap": Reply(shop.captcha_page), "/moved": Reply.redirect("/product/1")}.get(visit.path)

    shop = Shop(handler=pages)
    with Sandbox(shop, proxies=proxies) as sandbox:
        urls = ",".join(sandbox.url + path for path in ("trap", "moved", "nothing"))
        summary = simulated.run("Paths", sandbox, urls=urls, status=3).json()
    results = {item["url"].removeprefix(sandbox.url): item for item in simulated.items()}
    assert "text" not in results["trap"]
    assert (results["product/1"]["status"], results["nothing"]["status"]) == (200, 404)
    assert (summary["failed"], summary["missing"]) == (1, 1)
    assert not simulated.quarantined()


@pytest.mark.parametrize("proxies", [10, 0])
@pytest.mark.parametrize("header", ["3", "date", "soon", "-5", "99999999999"])
def test_nobody_retries_before_retry_after_and_another_site_goes_on(simulated, header, proxies):
    def limit_once(visit):
        if visit.path == "/product/3" and sandbox.record.hits_by_path[visit.path] == 1:
            value = formatdate(time.time() + 4, usegmt=True) if header == "date" else header
            return Reply("slow down", 429, {"Retry-After": value})
        return None

    with Sandbox([Shop(handler=limit_once), Shop()], proxies=proxies) as sandbox:
        urls = [f"{sandbox.urls[0]}product/{n}" for n in every(5)] + [f"{sandbox.urls[1]}page/{n}" for n in every(5)]
        simulated.run("Paths", sandbox, urls=",".join(urls))
    first, second = (visit.arrived for visit in sandbox.record.visits_to("/product/3"))
    assert second - first >= (3 if header in ("3", "date") else 1)
    assert max(visit.arrived for visit in sandbox.record.visits_to("/page/")) < second
    assert [item["status"] for item in simulated.items()] == [200] * 10


@pytest.mark.parametrize("crawls", ["simulated"], indirect=True)
def test_the_pace_settles_near_a_limit_that_is_half_of_the_configured_one(crawls):
    with Sandbox(Shop(500, limit=(4, 1.6), on_limit=429), proxies=10) as sandbox:
        crawls.run("Products", sandbox, "--processes", 2, count=500, settings={"proxies.interval": 0.2})
    assert crawls.ids() == every(500)
    visits = sandbox.record.visits
    late = visits[-200:]
    rate = len(late) / (late[-1].arrived - late[0].arrived)
    assert sum(visit.status == 429 for visit in late) <= 20
    assert 0.55 * 25 < rate < 1.15 * 25


def test_a_url_that_always_errs_fails_after_its_retries_with_backoff(simulated):
    shop = Shop(handler=lambda visit: Reply("oops", 500) if visit.path == "/bad" else None)
    with Sandbox(shop, proxies=5) as sandbox:
        settings = {"engine.retries": 3, "engine.backoff": 0.2}
        simulated.run("Paths", sandbox, urls=f"{sandbox.url}bad", settings=settings, status=3)
    gaps = [later.arrived - earlier.arrived for earlier, later in pairwise(sandbox.record.visits_to("/bad"))]
    assert len(gaps) == 3
    assert all(gap >= least for gap, least in zip(gaps, (0.2, 0.4, 0.8), strict=True))
    assert simulated.items()[0]["reason"] == "status 500; tried 4 times"
    assert not simulated.quarantined()


@pytest.mark.parametrize("robots", [True, False])
def test_a_link_to_a_dead_host_fails_alone(simulated, robots):
    with Sandbox(Shop(), proxies=12) as sandbox:
        urls = f"{sandbox.url}product/1,https://nowhere.test/"
        simulated.run("Paths", sandbox, urls=urls, settings={"robots.obey": robots}, status=3)
    assert sorted(item["status"] or 0 for item in simulated.items()) == [0, 200]
    assert {row["state"] for row in simulated.command("proxies", "list", "--json").json()} == {"free"}


def test_a_cut_body_is_fetched_again_and_bans_nobody(simulated):
    def cut_once(visit):
        if visit.path == "/product/1" and sandbox.record.hits_by_path[visit.path] == 1:
            return Reply(b"x" * 3000, headers={"Content-Length": "5000"}, close=True)
        return None

    with Sandbox(Shop(handler=cut_once), proxies=3, tls=True) as sandbox:
        simulated.run("Products", sandbox, count=1)
    first, second = sandbox.record.visits_to("/product/1")
    assert first.ip != second.ip
    assert simulated.items() == [{"id": 1, "title": "Product 1"}]
    assert not simulated.quarantined()


def test_a_callback_can_call_a_page_a_ban(simulated):
    spider = simulated.cli.write(
        "picky.py",
        """
        from crawler import Banned, Request, Spider

        class Picky(Spider):
            url: str

            def start(self):
                return [Request(f"{self.url}product/{n}") for n in range(1, 41)]

            def parse(self, response):
                yield {"id": int(response.url.rpartition("/")[2]), "text": response.css("h1::text").get()}
                if "Decoy" in response.text:
                    raise Banned("decoy page")
        """,
    )
    shop = Shop(handler=lambda visit: Reply("<h1>Decoy</h1>") if visit.ip == sandbox.exits[0] else None)
    with Sandbox(shop, proxies=5) as sandbox:
        summary = simulated.run(spider, sandbox, settings={"proxies.interval": 1, "bans.second_opinion": False}).json()
    assert sorted(item["text"] for item in simulated.items()) == sorted(f"Product {n}" for n in every(40))
    assert summary["bans"] == {"spider": 3}
    assert len(simulated.quarantined()) == 1


def test_an_outage_without_proxies_is_waited_out(simulated):
    with Sandbox(Shop(150), proxies=0) as sandbox:
        run = simulated.start("Products", sandbox, count=150, settings={"site.rate": 40, "engine.retries": 2})
        wait_until(lambda: products_seen(sandbox) > 30)
        sandbox.shop.outage = 503
        time.sleep(4)
        sandbox.shop.outage = None
        run.wait(status=0)
    assert simulated.ids() == every(150)
    assert sandbox.record.statuses[503] < 40


@pytest.mark.parametrize(("proxies", "rate"), [(60, 10), (5, 0)])
def test_forbidden_urls_at_the_head_of_the_queue_are_not_taken_for_the_whole_site(simulated, proxies, rate):
    with Sandbox(Shop(forbidden={f"/product/{n}" for n in every(10)}), proxies=proxies) as sandbox:
        simulated.run("Products", sandbox, count=20, settings={"site.rate": rate}, status=3)
    assert simulated.ids() == every(20)[10:]
    assert not simulated.quarantined()


@pytest.mark.parametrize("status", [403, 503])
def test_a_brief_outage_leaves_the_pool_as_it_was(simulated, status):
    began = []

    def blip(visit):
        if visit.path == "/product/25" and not began:
            began.append(visit.arrived)
        return Reply("busy", status) if began and visit.arrived < began[0] + 0.6 else None

    with Sandbox(Shop(handler=blip), proxies=60) as sandbox:
        simulated.run("Products", sandbox, count=50, settings={"site.rate": 20, "proxies.interval": 0.4})
    assert simulated.ids() == every(50)
    assert len(simulated.quarantined()) <= 3


def test_a_probe_waits_out_a_long_interval(simulated):
    with Sandbox(Shop(forbidden={"/product/2"}), proxies=6) as sandbox:
        settings = {"proxies.interval": 3.6, "robots.obey": False, "site.rate": 5}
        simulated.run("Products", sandbox, count=2, settings=settings, status=3)
    assert not simulated.quarantined()


def test_a_407_from_inside_a_tunnel_is_the_pages_own(simulated):
    shop = Shop(handler=lambda visit: Reply("no", 407) if visit.path == "/product/5" else None)
    with Sandbox(shop, proxies=3, tls=True) as sandbox:
        run = simulated.run("Products", sandbox, count=10, status=3)
    assert run.json()["failures"] == ["1 × status 407"]


def test_a_site_that_only_errs_fails_its_requests(simulated):
    shop = Shop(handler=lambda visit: Reply("oops", 500) if "product" in visit.path else None)
    with Sandbox(shop, proxies=0) as sandbox:
        assert simulated.run("Products", sandbox, count=10, status=3).json()["failed"] == 10
    assert len(sandbox.record.visits_to("/product/")) == 60


POSTS = """
from crawler import Request, Spider

class Posts(Spider):
    url: str

    def start(self):
        return [Request(f"{self.url}product/{n}", json={}) for n in range(1, 121)]

    def parse(self, response):
        yield {"id": int(response.url.rpartition("/")[2])}
"""


@pytest.mark.parametrize("kind", ["posts", "redirects"])
def test_bad_urls_fail_at_a_site_that_has_no_page_to_probe_with(simulated, kind):
    def answer(visit):
        if visit.path in ("/product/37", "/product/57", "/product/77"):
            return Reply("no", 403)
        moved = kind == "redirects" and "product" in visit.path
        return Reply.redirect(sandbox.urls[1] + visit.path[1:]) if moved else None

    spider, arguments = (
        (simulated.cli.write("posts.py", POSTS), {}) if kind == "posts" else ("Products", {"count": 120})
    )
    with Sandbox([Shop(120, handler=answer), Shop(120)], proxies=12) as sandbox:
        run = simulated.run(
            spider, sandbox, settings={"proxies.interval": 0.05, "site.rate": 60}, status=3, **arguments
        )
    assert (len(simulated.ids()), run.json()["failed"]) == (117, 3)
    assert not simulated.quarantined()


def test_a_site_that_refuses_everything_fails_its_own_requests_in_a_job_with_others(simulated):
    with Sandbox([Shop(), Shop()], proxies=24) as sandbox:
        sandbox.shops[1].banned.update(sandbox.exits)
        urls = ",".join([sandbox.url, *(f"{sandbox.urls[1]}product/{n}" for n in every(30))])
        summary = simulated.run("Paths", sandbox, urls=urls, status=3).json()
    assert (summary["state"], summary["pages"], summary["failed"]) == ("done", 1, 30)
    assert "refused every one of a first sample" in summary["failures"][0]
    assert not simulated.quarantined()


def test_one_refused_url_of_a_second_site_fails_alone_though_a_redirect_led_there(simulated):
    def answer(visit):
        return Reply.redirect(sandbox.urls[1] + "bad") if visit.path == "/away" else None

    with Sandbox([Shop(handler=answer), Shop(forbidden={"/bad"})], proxies=24) as sandbox:
        run = simulated.start("Paths", sandbox, "--keep-alive", urls=sandbox.url + "away")
        wait_until(lambda: "Request failed" in run.stderr)
        simulated.command("jobs", "add", "paths", sandbox.urls[1] + "product/1", status=0)
        wait_until(lambda: sandbox.record.hits_by_path["/product/1"])
    assert sandbox.record.hits_by_path["/bad"] == 6
    assert not simulated.quarantined()


@pytest.mark.parametrize("robots", [True, False])
def test_a_proxy_that_forges_certificates_costs_no_page(simulated, robots):
    with Sandbox(Shop(), proxies=3, tls=True) as sandbox, Sandbox(Shop(), proxies=1, tls=True) as forger:
        forger.farm[0].hosts = {"127.0.0.1": ("127.0.0.1", int(forger.url.split(":")[2][:-1]))}
        simulated.cli.write("proxies.txt", "\n".join(sandbox.proxies + forger.proxies))
        run = simulated.run("Products", sandbox, count=30, settings={"robots.obey": robots})
    assert simulated.ids() == every(30)
    assert "bad TLS certificate" in run.stderr


@pytest.mark.parametrize("robots", [True, False])
def test_a_sites_own_bad_certificate_fails_its_pages_and_rests_no_proxy(simulated, robots):
    with Sandbox(Shop(), proxies=6) as sandbox, Sandbox(Shop(), proxies=0, tls=True) as untrusted:
        run = simulated.run("Products", sandbox, url=untrusted.url, count=3, settings={"robots.obey": robots}, status=3)
    assert "SSL_CERT_FILE" in run.json()["failures"][0]
    assert {row["state"] for row in simulated.command("proxies", "list", "--json").json()} == {"free"}
    assert not simulated.quarantined()
