"""Sticky sessions."""

import time
from collections import defaultdict
from itertools import groupby

import pytest

from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import every, well_behaved
from tests.support.runs import wait_until


def faults(record):
    return record.ip_changes + record.foreign_cookies + record.missing_cookies


def steps(items):
    found = defaultdict(list)
    for item in items:
        found[item["session"]].append(item["step"])
    return {session: sorted(numbers) for session, numbers in found.items()}


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_a_hundred_sessions_take_turns_on_twenty_exits(crawls):
    with Sandbox(Shop(), proxies=20) as sandbox:
        crawls.run("Sessions", sandbox, "--processes", 3, count=100, settings={"proxies.interval": 0.2})
    record = sandbox.record
    assert steps(crawls.items()) == {f"s{n}": every(5) for n in range(100)}
    assert (faults(record), record.sessions_started, record.sessions_finished) == (0, 100, 100)
    assert well_behaved(record)
    for ip in sandbox.exits:
        turns = [name for name, _ in groupby(v.path.split("/")[2] for v in record.visits_to("/session/") if v.ip == ip)]
        assert len(turns) == len(set(turns)), "an exit was lent out in mid-session"


def test_sessions_keep_their_cookies_without_proxies(simulated):
    with Sandbox(Shop(), proxies=0) as sandbox:
        simulated.run("Sessions", sandbox)
    assert (faults(sandbox.record), sandbox.record.sessions_finished) == (0, 10)


def test_a_session_outlasts_the_lease_ttl_and_its_process(crawls):
    settings = {"proxies.interval": 1, "cluster.lease_ttl": 2}
    with Sandbox(Shop(), proxies=2) as sandbox:
        first = crawls.start("Sessions", sandbox, count=3, settings=settings)
        wait_until(lambda: any(visit.path.endswith("/3") for visit in sandbox.record.visits))
        time.sleep(0.4)
        first.kill()
        crawls.run("Sessions", sandbox, count=3, settings=settings)
    assert steps(crawls.items()) == {f"s{n}": every(5) for n in range(3)}
    assert sandbox.record.ip_changes == 0


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("loss", ["banned", "dead"])
def test_a_session_never_changes_ip_silently(simulated, loss, restart):
    lost = []

    def spoil(visit):
        if visit.path == "/session/s0/2" and not lost:
            lost.append(visit.ip)
        return

    with Sandbox(Shop(handler=spoil), proxies=4) as sandbox:
        run = simulated.start("Sessions", sandbox, count=2, restart=restart, settings={"proxies.interval": 0.7})
        wait_until(lambda: lost and not sandbox.record.in_flight)
        time.sleep(0.1)
        if loss == "banned":
            sandbox.shop.banned.add(lost[0])
        else:
            sandbox.farm[sandbox.exits.index(lost[0])].kill()
        run.wait(status=0 if restart else 3)
    assert faults(sandbox.record) == 0
    done = steps(simulated.items())
    assert done["s1"] == every(5)
    if restart:
        assert done["s0"] == every(5)
    else:
        assert len(done["s0"]) < 5
        assert f"is {loss}" in run.json()["failures"][0]


def test_a_page_that_refuses_its_session_fails_alone(simulated):
    with Sandbox(Shop(forbidden={"/session/s0/2"}), proxies=12) as sandbox:
        run = simulated.run("Sessions", sandbox, count=2, restart=True, status=3)
    assert "by exits that get other pages" in run.json()["failures"][0]
    assert len({visit.ip for visit in sandbox.record.visits_to("/session/s0/")}) == 1
    assert not simulated.quarantined()


def test_a_lone_session_whose_exit_is_banned_sends_three_more_requests_and_restarts(simulated):
    def ban(visit):
        if visit.path == "/session/s0/2" and not sandbox.shop.banned:
            sandbox.shop.banned.add(visit.ip)

    with Sandbox(Shop(handler=ban), proxies=4) as sandbox:
        simulated.run("Sessions", sandbox, count=1, restart=True)
    assert steps(simulated.items()) == {"s0": every(5)}
    assert (sandbox.record.verdicts["banned"], len(simulated.quarantined()), faults(sandbox.record)) == (3, 1, 0)


@pytest.mark.parametrize("restart", [False, True])
def test_with_one_strike_a_page_that_refuses_every_session_does_not_burn_the_pool(simulated, restart):
    with Sandbox(Shop(forbidden={"/session/s0/2"}), proxies=12) as sandbox:
        simulated.run("Sessions", sandbox, count=2, restart=restart, settings={"proxies.strikes": 1}, status=3)
    assert len(sandbox.record.visits_to("/session/s0/2")) == (6 if restart else 1)
    assert len(simulated.quarantined()) == (0 if restart else 1)
    assert steps(simulated.items()) == {"s0": [1], "s1": every(5)}


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_cookies_come_back_byte_for_byte_and_only_in_their_session_or_chain(crawls):
    spider = crawls.cli.write(
        "jar.py",
        """
        from crawler import Request, Spider

        class Jar(Spider):
            url: str

            def start(self):
                yield Request(self.url + "set", session="a")
                yield Request(self.url + "set?plain")
                yield Request(self.url + "bounce", self.show)

            def parse(self, response):
                yield response.follow("/echo?" + ("kept" if response.request.session else "gone"), self.show)

            def show(self, response):
                yield {"at": response.url.rpartition("?")[2], "cookie": response.json()["headers"].get("cookie")}
        """,
    )
    cookies = [("Set-Cookie", "sid=ab/c+d=="), ("Set-Cookie", "lb{1}=x")]
    pages = {"/set": Reply("<p>set", 200, cookies), "/bounce": Reply("", 302, [*cookies, ("Location", "/echo?chain")])}
    with Sandbox(Shop(handler=lambda visit: pages.get(visit.path)), proxies=3) as sandbox:
        crawls.run(spider, sandbox)
    both = "sid=ab/c+d==; lb{1}=x"
    assert {item["at"]: item["cookie"] for item in crawls.items()} == {"kept": both, "chain": both, "gone": None}


def test_a_sessions_requests_go_one_at_a_time_and_others_keep_off_its_exit(simulated):
    spider = simulated.cli.write(
        "mixed.py",
        """
        from crawler import Request, Spider

        class Mixed(Spider):
            url: str

            def start(self):
                for n in range(1, 9):
                    yield Request(f"{self.url}page/1?{n}", session="one")
                for n in range(1, 31):
                    yield Request(f"{self.url}product/{n}")

            def parse(self, response):
                yield {"url": response.url}
        """,
    )
    with Sandbox(Shop(latency=0.05), proxies=3) as sandbox:
        simulated.run(spider, sandbox, settings={"proxies.interval": 0.1})
    own = sandbox.record.visits_to("/page/")
    assert len(own) == 8
    assert len({visit.ip for visit in own}) == 1
    during = [v for v in sandbox.record.visits_to("/product/") if own[0].arrived < v.arrived < own[-1].arrived]
    assert during
    assert all(visit.ip != own[0].ip for visit in during)


def test_sessions_sit_out_an_outage_on_their_own_exits(simulated):
    with Sandbox(Shop(), proxies=12) as sandbox:
        run = simulated.start("Sessions", sandbox, count=10, settings={"proxies.interval": 0.6})
        wait_until(lambda: sum(visit.path.endswith("/2") for visit in sandbox.record.visits) == 10)
        sandbox.shop.outage = 503
        time.sleep(3)
        sandbox.shop.outage = None
        run.wait(timeout=45, status=0)
    assert steps(simulated.items()) == {f"s{n}": every(5) for n in range(10)}
    assert len({(visit.path.split("/")[2], visit.ip) for visit in sandbox.record.visits_to("/session/")}) == 10


def test_a_restart_that_only_logs_in_again_still_gets_the_refused_page(simulated):
    spider = """
        from crawler import Request, Spider

        class Member(Spider):
            url: str

            def start(self):
                yield Request(self.url, session="one")
                for n in range(1, 6):
                    yield Request(f"{self.url}product/{n}", self.product, session="one")

            def session_lost(self, failure):
                yield Request(self.url, session="one")

            def parse(self, response):
                pass

            def product(self, response):
                yield {"id": int(response.url[-1])}
    """

    def refuse_once(visit):
        return Reply("no", 403) if visit.path == "/product/3" and sandbox.record.hits_by_path[visit.path] == 1 else None

    with Sandbox(Shop(handler=refuse_once), proxies=3) as sandbox:
        simulated.run(simulated.cli.write("member.py", spider), sandbox, settings={"proxies.strikes": 1})
    assert simulated.ids() == every(5)


def test_sessions_keep_off_a_rotating_gateway_and_say_so_if_there_is_nothing_else(simulated):
    with Sandbox(Shop(), proxies=1) as sandbox:
        rotating = f"{sandbox.rotating.url} rotating=true slots=8"
        simulated.cli.write("proxies.txt", f"{rotating}\n{sandbox.proxies[0]}")
        simulated.run("Sessions", sandbox, count=3)
        simulated.cli.write("proxies.txt", rotating)
        assert "rotating=true" in simulated.run("Sessions", sandbox, count=3, status=3).json()["failures"][0]
    assert (faults(sandbox.record), sandbox.record.sessions_finished) == (0, 3)


def test_a_restart_does_not_post_twice_what_was_still_queued(simulated):
    spider = """
        from crawler import Request, Spider

        class Basket(Spider):
            url: str

            def start(self):
                yield Request(self.url, session="one")

            def session_lost(self, failure):
                return self.start()

            def parse(self, response):
                for n in range(1, 4):
                    yield Request(f"{self.url}product/{n}", self.added, json={}, session="one")

            def added(self, response):
                yield {"id": int(response.url[-1])}
    """

    def refuse_once(visit):
        return Reply("no", 403) if len(sandbox.record.visits_to("/product/")) == 1 and visit.method == "POST" else None

    with Sandbox(Shop(handler=refuse_once), proxies=3) as sandbox:
        simulated.run(simulated.cli.write("basket.py", spider), sandbox, settings={"proxies.strikes": 1})
    assert [visit.path[-1] for visit in sandbox.record.visits_to("/product/")] == list("1123")
    assert simulated.ids() == every(3)
