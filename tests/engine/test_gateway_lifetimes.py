"""A gateway's line says what its tokens look like, and how long each keeps its IP."""

import pytest

from crawler.base.errors import UsageError
from crawler.broker.exits import Exits, encode_listing, first_token
from crawler.broker.tokens import fit_token, outlived
from crawler.proxies import parse_proxies
from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import UNPACED
from tests.support.runs import wait_until

LINE = "ann-{session}:pw@gw.example:7000"
SPIDER = """
    import asyncio

    from crawler import Request, Spider

    class Walk(Spider):
        url: str
        pause: float

        async def start(self):
            yield Request(f"{self.url}product/1", session="a", meta={"step": 1})

        async def parse(self, response):
            await asyncio.sleep(self.pause)
            step = response.meta["step"] + 1
            yield Request(f"{self.url}product/{step}", session="a", meta={"step": step})

        def session_lost(self, failure):
            yield {"reason": failure.reason}
            yield Request(f"{self.url}product/100", self.end, session="a")

        def end(self, response):
            return None
"""


@pytest.mark.parametrize(
    "text",
    [
        f"{LINE} session_length=8 session_ttl=10m session_idle=60s",
        f"{LINE} session-length=8, session-ttl=10 min, session-idle=60",
        f"Proxy;Session length;Session TTL;Session idle\n{LINE};8;600;1m",
    ],
)
def test_the_options_are_read_from_a_line_or_a_table(text):
    [proxy] = parse_proxies(text, "list")
    assert (proxy.session_length, proxy.session_ttl, proxy.session_idle) == (8, 600, 60)
    assert [outlived(proxy, *times) for times in [(594, 54), (595, 0), (60, 55)]] == [
        *("", "session_ttl (600 s)", "session_idle (60 s)")
    ]


@pytest.mark.parametrize("option", ["session_length=2", "session_length=x", "session_ttl=0", "session_idle=soon"])
def test_a_bad_value_is_named(option):
    with pytest.raises(UsageError, match=f"{option.partition('=')[0]} must be"):
        parse_proxies(f"{LINE} {option}", "list")


@pytest.mark.parametrize("length", [6, 8, 32])
def test_every_slot_has_a_token_of_its_own_at_that_length(length):
    exits = Exits({"list": encode_listing(parse_proxies(f"{LINE} slots=1000 session_length={length}", "list"))}).all
    tokens = {fit_token(exit, first_token("pool", exit)) for exit in exits}
    assert (len(tokens), set(map(len, tokens))) == (1000, {length})


@pytest.mark.parametrize(("option", "pause"), [("session_ttl=2", 0.3), ("session_idle=1", 1)])
def test_a_session_that_outlives_its_token_is_lost_and_restarts_on_a_new_one(simulated, option, pause):
    simulated.cli.write("walk.py", SPIDER)
    with Sandbox(Shop(100), proxies=0) as sandbox:
        simulated.cli.write("gateway.txt", f"{sandbox.gateway.url} slots=1 session_length=8 {option}")
        settings = UNPACED | {"robots.obey": "false"}
        words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        words += ["-a", f"url={sandbox.url}", "-a", f"pause={pause}", "--proxies", "gateway.txt", "-o", "out.jsonl"]
        run = simulated.cli.start("run", "walk.py", *words)
        wait_until(lambda: any(visit.path == "/product/100" for visit in sandbox.record.visits))
        wait_until(lambda: (simulated.cli.folder / "out.jsonl").exists() and simulated.items("out.jsonl"))
        run.stop()
    visits = list(sandbox.record.visits)
    restart = [visit.path for visit in visits].index("/product/100")
    assert {visit.ip for visit in visits[:restart]} == {visits[0].ip} != {visits[restart].ip}
    assert visits[restart - 1].arrived - visits[0].arrived < 2
    assert option.partition("=")[0] in simulated.items("out.jsonl")[0]["reason"]
    assert set(map(len, sandbox.gateway.exits)) == {8}
