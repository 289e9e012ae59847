"""`crawler sandbox`. The manual's tests crawl it."""

import json
import re
import signal
import stat
from itertools import pairwise
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from crawler.base.errors import UsageError
from crawler.demo.practice import PRODUCTS, practice
from tests.support.runs import wait_until


def test_it_shows_the_messages_that_it_gets_until_it_is_stopped(cli):
    run = cli.start("sandbox", "farm.txt", "--json")
    wait_until(lambda: run.stdout.endswith("}\n"), 90)
    webhook, client = run.json()["notify"].replace("json:", "http:"), build_opener(ProxyHandler({}))
    client.open(webhook, json.dumps({"title": "shop: 1 change", "message": "1 cheaper."}).encode()).close()
    with pytest.raises(HTTPError, match="400"):
        client.open(webhook)
    run.signal(signal.SIGINT)
    assert run.wait(status=130).stderr == "shop: 1 change\n1 cheaper.\n"
    assert stat.S_IMODE((cli.folder / "farm.txt").stat().st_mode) == 0o600


def test_it_replaces_its_own_list_and_no_other(tmp_path):
    path = tmp_path / "proxies.txt"
    for _ in range(2):
        with practice(path, print) as sandbox:
            assert path.read_text().splitlines()[1:] == sandbox.proxies
    path.write_text("192.0.2.7:3128\n")
    with pytest.raises(UsageError, match="left as it is"), practice(path, print):
        pass
    assert path.read_text() == "192.0.2.7:3128\n"
    with pytest.raises(UsageError, match="Cannot write"), practice(tmp_path / "absent" / "proxies.txt", print):
        pass


def test_some_prices_fall_and_some_rise_from_each_crawl_to_the_next(tmp_path):
    client = build_opener(ProxyHandler({}))

    def price(url):
        with client.open(url) as page:
            return int(re.search(rb'"price">(\d+)', page.read())[1])

    with practice(tmp_path / "proxies.txt", print) as sandbox:
        crawls = [[price(f"{sandbox.url}product/{number + 1}") for number in range(PRODUCTS)] for _ in range(7)]
    for before, after in pairwise(crawls):
        moves = [new - old for old, new in zip(before, after, strict=True)]
        assert min(moves) < 0 < max(moves)
