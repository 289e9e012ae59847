"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import csv
import io
import json
import re
import socket
import sqlite3
import sys
from collections import Counter
from contextlib import ExitStack, closing

import msgspec
import pytest

import crawler
from crawler.cli import _COMMANDS
from crawler.proxies import parse_proxies
from crawler.sandbox import Reply, Sandbox, Shop
from crawler.sandbox.markets import AvitoMarket, OzonMarket, WildberriesMarket
from crawler.settings import Settings, load_settings
from tests.support.manual import PAGES, RealReader, SimulatedReader, commands, examples, readers_commands
from tests.support.programs import need
from tests.support.runs import ROOT
from tests.support.servers import RedisServer

IN_REAL_TIME = ("README", "serve", "browser")
"""Their examples start other programs, which a virtual clock would leave behind."""
SPIDER = next(example for example in examples("tutorial") if example.file == "spiders/shop.py")
RUN_EACH = """
import os, runpy, sys

for folder in sys.argv[1:]:
    os.chdir(folder)
    sys.path.insert(0, os.path.abspath("spiders"))
    for name, test in runpy.run_path(os.path.abspath("example.py")).items():
        if name.startswith("test_"):
            test()
"""


def runnable(example):
    return [] if example.live else readers_commands(example)


def needs_the_proxy(example):
    return "127.0.0.1:9411" in example.text


def follow(page, reader):
    """Do what the page says, from top to bottom. One that does not open the sandbox starts where the tutorial ends."""
    cli = reader.cli
    cli.write(SPIDER.file, SPIDER.text)
    if "crawler sandbox &" not in commands(page):
        reader.type("crawler sandbox &")
        reader.type("crawler proxies add proxies.txt")
    for example in examples(page):
        if example.file:
            cli.write(example.file, example.text)
        elif example.language == "sh":
            for line in runnable(example):
                reader.type(line)
        elif example.language == "sql":
            with closing(sqlite3.connect(cli.folder / "prices.db")) as history:
                assert history.execute(example.text).fetchall()
        elif needs_the_proxy(example):
            program, name = {"python": ("python", "client.py"), "js": ("node", "client.js")}[example.language]
            cli.write(name, reader.localise(example.text))
            reader.type(f"{program} {name}")


@pytest.fixture
def forgetful(monkeypatch, tmp_path):
    """What the examples import and register in this process ends with the test."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    monkeypatch.setattr("crawler.outputs.sinks._registered", {})
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


ROWS = {
    "tutorial": {"items.csv": 41},
    "spiders": {"cheap.jsonl": 5, "catalogue.jsonl": 40},
    "sessions": {"orders.jsonl": 1, "steps.jsonl": 10},
    "products": {"products.csv": 41, "some.csv": 12},
    "outputs": {"prices.csv": 41, "photos.csv": 2, "prices.txt": 40},
    "api": {"plain.jsonl": 40, "signed.jsonl": 40},
}
"""The lines that the pages' crawls write."""


@pytest.mark.parametrize(
    "page", [one for one in PAGES if one not in IN_REAL_TIME and any(map(runnable, examples(one)))]
)
def test_a_page_can_be_followed(forgetful, simulated, monkeypatch, page):
    with ExitStack() as cleanup:
        follow(page, SimulatedReader(simulated.cli, monkeypatch, cleanup))
        simulated.cli.close()
    for name, rows in ROWS.get(page, {}).items():
        assert len((simulated.cli.folder / name).read_text().splitlines()) == rows, name


@pytest.fixture
def reader(cli, tmp_path_factory):
    need("curl")
    return RealReader(cli, tmp_path_factory.mktemp("shell"))


def test_the_readme_leads_to_a_daily_watch(cold, reader):
    follow("README", reader)
    assert len((reader.cli.folder / "prices.csv").read_text().splitlines()) == 41
    assert "-25." in reader.printed["crawler changes prices.db"]
    assert any(run.running and re.search("next round .* 07:00:00", run.stderr) for run in reader.cli.runs)
    assert reader.printed[commands("README")[-1]].startswith("127.1.0.")


def test_every_client_of_the_proxy_gets_a_page(reader):
    need("chromium")
    need("node")
    follow("serve", reader)
    *session, scrapy = (address for run in reader.cli.runs for address in re.findall(r"127\.1\.0\.\d+", run.stdout))
    assert session == [session[0]] * 4 and scrapy != session[0]


def test_the_browsers_commands_run(reader):
    need("chromium")
    follow("browser", reader)
    assert (reader.cli.folder / "a.png").read_bytes().startswith(b"\x89PNG")


def test_the_python_examples_run(cli):
    folders = []
    for page in PAGES:
        for example in examples(page):
            if example.language == "python" and not needs_the_proxy(example):
                folders.append(cli.write(f"{page}-{len(folders)}/example.py", example.text).parent)
                cli.write(folders[-1] / SPIDER.file, SPIDER.text)
    cli.python("-c", RUN_EACH, *folders).wait(status=0)


def follow_live(page, reader):
    for example in examples(page):
        for line in readers_commands(example) if example.live else ():
            reader.type(line)


def test_each_live_example_has_its_stand_in_below():
    pages = [page for page in PAGES for example in examples(page) if example.live]
    assert pages == ["cluster", "marketplaces", "serve", "tutorial", "watching"]


@pytest.fixture
def shop(reader):
    """The sandbox's shop, its proxies in proxies.txt, and the tutorial's spider."""
    reader.cli.write(SPIDER.file, SPIDER.text)
    reader.type("crawler sandbox &")


def test_the_live_cluster_crawls_through_a_redis_with_a_password(reader, shop):
    with RedisServer(password="password") as redis:
        reader.stand_ins["redis.internal:6379"] = redis.address
        follow_live("cluster", reader)
        assert redis.call("KEYS", "crawler:{job:shop-*}")
    assert len(reader.cli.items("items.jsonl")) == 40
    assert "shop-" in reader.printed["crawler status"]


def test_the_live_watch_keeps_its_history_in_postgresql(reader, shop, redis_url, table):
    reader.stand_ins |= {"redis://db": redis_url, "postgresql://ann@db/shop": table}
    reader.type(f"crawler proxies add proxies.txt --redis {redis_url}")
    follow_live("watching", reader)
    [first] = reader.cli("history", table, "http://shop.example/product/40", "--json", status=0).json()
    assert first["item"]["title"] == "Product 40"


def test_the_live_interception_gets_a_page(reader):
    with Sandbox(Shop(), proxies=2, tls=True, hosts=["books.example"]) as sandbox:
        sandbox.write_proxies(reader.cli.folder / "proxies.txt")
        reader.cli.env |= sandbox.env | {"CRAWLER_SERVE_TOKEN": "sesame"}
        follow_live("serve", reader)
    assert "/product/1" in reader.cli.runs[-1].stdout


@pytest.fixture
def names(monkeypatch):
    """The only names that this process can look up, each with the address and port that it leads to."""
    look_up, names = socket.getaddrinfo, {}

    def getaddrinfo(host, port, *more, **options):
        assert host in names or host.startswith("127."), f"{host} would have been looked up"
        return look_up(*names.get(host, (host, port)), *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


def test_the_live_tutorial_crawls_directly_and_through_proxies(forgetful, simulated, monkeypatch, names):
    cli = simulated.cli
    with Sandbox(Shop(3), proxies=2, tls=True, hosts=["books.example"]) as sandbox:
        names["books.example"] = sandbox.farm[0].hosts["books.example"]
        sandbox.write_proxies(cli.folder / "proxies.txt")
        cli.env |= sandbox.env
        follow_live("tutorial", SimulatedReader(cli, monkeypatch, None))
    assert (cli.folder / "books.csv").read_text().count("https://books.example/product/3,") == 2
    assert 0 < sandbox.record.direct_hits < sandbox.record.requests


def test_the_live_marketplace_commands_get_prices_from_the_look_alikes(forgetful, simulated, monkeypatch, names):
    wildberries, ozon, avito, cli = WildberriesMarket(), OzonMarket(), AvitoMarket(), simulated.cli
    markets = {"search.wb.ru": wildberries, "card.wb.ru": wildberries, "www.ozon.ru": ozon, "www.avito.ru": avito}

    def answer(visit):
        if visit.path == "/robots.txt":
            return None
        # The look-alikes have one version of the search, and sell only kettles.
        path, query = visit.path.replace("/v9/", "/v18/"), visit.query | ({"q": "чайник"} if "q" in visit.query else {})
        return markets[visit.host].route(path, query) or Reply("", 404)

    ozon.listed = range(1185261285, 1185261287)
    cli.write("watched.csv", "sku\n1185261285\n1185261286\n")
    cli.write("saved.html", ozon.route("/product/1185261285/", {}).body)
    monkeypatch.setenv("CRAWLER_BROWSER_EXECUTABLE", "no-such-chromium")
    with Sandbox(Shop(handler=answer), proxies=3, tls=True, hosts=list(markets)) as sandbox:
        sandbox.write_proxies(cli.folder / "proxies.txt")
        sandbox.write_proxies(cli.folder / "residential.txt", "tier=residential")
        cli.env |= sandbox.env
        follow_live("marketplaces", SimulatedReader(cli, monkeypatch, None))
    with (cli.folder / "prices.csv").open(encoding="utf-8-sig") as rows:
        found = Counter(row["site"] for row in csv.DictReader(rows))
    assert found == {"wildberries": len(wildberries.listed), "avito": len(avito.listed)}
    with closing(sqlite3.connect(cli.folder / "prices.sqlite")) as prices:
        assert sorted(id for (id,) in prices.execute("SELECT id FROM items")) == list(ozon.listed)
    assert json.loads(cli.runs[-1].stdout)["id"] == 1185261285


@pytest.mark.parametrize("example", [one for one in examples() if one.language == "toml" and not one.file])
def test_a_settings_example_loads(tmp_path, example):
    (tmp_path / "crawler.toml").write_text(example.text)
    assert load_settings(config=str(tmp_path / "crawler.toml"), environ={}) != Settings()


def test_the_gateways_lines_are_read():
    lists = [parse_proxies(one.text, "example") for one in examples("proxies") if one.language == "text"]
    assert [[proxy.slots for proxy in proxies] for proxies in lists] == [[50, 10], [50]]


def test_no_example_is_in_a_language_that_goes_untested():
    lists = {"text", "csv", "json"}
    assert {one.language for one in examples()} <= {"sh", "python", "js", "toml", "sql", *lists}
    assert {page for page in PAGES for one in examples(page) if one.language in lists} == {"proxies", "proxy-lists"}


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def test_every_command_setting_and_public_name_is_in_the_reference():
    sections = msgspec.to_builtins(Settings())
    settings = [f"{section}.{name}" for section, fields in sections.items() for name in fields]
    assert [name for name in settings if f"`{name}`" not in (ROOT / "docs/settings.md").read_text()] == []
    assert [name for name in crawler.__all__ if f"`{name}`" not in (ROOT / "docs/api.md").read_text()] == []
    assert [name for name in _COMMANDS if not re.search(f"`(crawler )?{name}\\b", PAGES["commands"].read_text())] == []
