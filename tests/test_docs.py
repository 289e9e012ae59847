"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import argparse
import io
import re
import runpy
import sqlite3
import sys
import tomllib
from contextlib import ExitStack, closing

import msgspec
import pytest

import crawler
from crawler.cli import _COMMANDS, _parser
from crawler.cli.options import overrides_of
from crawler.proxies import parse_proxies
from crawler.settings import Settings, load_settings
from tests.support.manual import PAGES, Command, RealReader, SimulatedReader, examples
from tests.support.programs import need
from tests.support.runs import ROOT

IN_REAL_TIME = ("README", "serve", "browser")
"""Their examples start other programs, which a virtual clock would leave behind."""
TESTED_ELSEWHERE = re.compile(r"python3 -m venv |pip install |(\.venv/bin/python )?scripts/|crawler demo")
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


def commands(*pages):
    return [line for example in examples(*pages) if example.language == "sh" for line in example.commands]


def runnable(example):
    lines = example.commands if example.language == "sh" and not example.live else []
    return [line for line in lines if not TESTED_ELSEWHERE.match(line)]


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


def test_the_readme_leads_to_a_daily_watch(reader):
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


class Parsed(Exception):
    """Ends a script once it has accepted its arguments."""


@pytest.mark.parametrize("line", sorted(set(commands())))
def test_a_command_is_understood(monkeypatch, line):
    def parse_only(parser):
        assert not parser.parse_known_args()[1]
        raise Parsed

    match Command.parse(line).words:
        case ["crawler", *words]:
            load_settings(overrides=overrides_of(_parser(words).parse_args(words)), environ={})
        case ["pip", "install", target]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert re.search(r"\[(.*)]", target)[1] in extras
        case [".venv/bin/python", script, *words]:
            monkeypatch.setattr(sys, "argv", [script, *words])
            monkeypatch.setattr(sys, "path", list(sys.path))
            monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_only)
            with pytest.raises(Parsed):
                runpy.run_path(str(ROOT / script), run_name="__main__")
        case ["export", variable]:
            load_settings(environ=dict([variable.split("=", 1)]))
        case [program, *_]:
            assert program in ("curl", "echo", "python", "python3") or (ROOT / program).is_file()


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
