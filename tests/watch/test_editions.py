"""Two editions of a shop, real processes, and crashes."""

import re
import signal
from itertools import pairwise
from pathlib import Path

import openpyxl
import pytest

from tests.support.crawls import Crawls
from tests.support.editions import WATCHER
from tests.support.runs import wait_until
from tests.support.webhook import TOKEN


def start(crawls, site, *words, output="history:prices.db", settings=(), **options):
    settings = {"cluster.lease_ttl": 3, "engine.concurrency": 4} | dict(settings)
    return crawls.start(Path(WATCHER), site.sandbox, *words, output=output, settings=settings, **options)


def changes(cli, history):
    rows = cli("changes", history, "--json", status=0).json()
    return sorted((row["change"], row["key"], row["field"], row["old"], row["new"]) for row in rows)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_kill_in_the_second_edition_leaves_exactly_its_changes_and_one_message(database, request, cli, site, webhook):
    shared = database == "postgres"
    crawls = Crawls(cli, request.getfixturevalue("redis_url") if shared else None)
    history = request.getfixturevalue("table") if shared else "prices.db"

    def edition(held):
        """Both processes are at work when this returns, each stuck on some of the held products."""
        site.held = set(held)
        site.release.clear()
        runs = [start(crawls, site, "--notify", webhook.url, output=f"history:{history}") for _ in range(2)]
        wait_until(lambda: all(map(site.has_held, runs)))
        return runs

    site.prices = {id: 100 + id for id in range(1, 81)}
    runs = edition(held=range(40, 60))
    site.release.set()
    assert [run.wait().status for run in runs] == [0, 0]
    assert (changes(cli, history), webhook.messages) == ([], [])

    site.prices |= {5: 50, 45: 200, 81: 181}
    del site.prices[9]
    victim, survivor = edition(held=range(40, 60))
    victim.kill()
    site.release.set()
    assert survivor.wait(status=0).json()["changes"] == {"changed": 2, "gone": 1, "new": 1}
    assert changes(cli, history) == [
        ("changed", 5, "price", 105, 50),
        ("changed", 45, "price", 145, 200),
        ("gone", 9, None, None, None),
        ("new", 81, None, None, None),
    ]
    [message] = webhook.messages
    assert message["message"].startswith("1 cheaper, 1 changed, 1 new, 1 gone.\nProduct 5 (5): price 105 → 50")
    assert [summary["items"] for summary in cli.items("finished.jsonl")] == [80, 80]
    assert TOKEN not in survivor.stderr


def test_a_run_that_dies_in_the_ending_is_completed_by_the_next(local, cli, site, webhook):
    start(local, site).wait(status=0)
    site.prices[1] = 5
    cli.write("die", "")
    start(local, site, "--notify", webhook.url).wait(status=-9)
    pages = site.sandbox.record.requests
    summary = start(local, site, "--notify", webhook.url).wait(status=0).json()
    assert (summary["changes"], site.sandbox.record.requests) == ({"changed": 1}, pages)
    assert (len(webhook.messages), len(cli.items("finished.jsonl"))) == (1, 2)


def test_a_file_history_belongs_to_one_host_and_gets_the_items_of_all(cli, redis_url, site, webhook):
    crawls, other = Crawls(cli, redis_url), cli.write("other/crawler.toml", "").parent
    start(crawls, site).wait(status=0)
    site.prices = dict.fromkeys(range(1, 21), 1)
    site.held = set(site.prices)
    owner = start(crawls, site)
    wait_until(lambda: site.has_held(owner))
    assert "history:postgresql://" in start(crawls, site, cwd=other).wait(status=2).stderr
    helper = start(crawls, site, "--notify", webhook.url, output="items.jsonl", cwd=other)
    wait_until(lambda: site.has_held(helper))
    site.release.set()
    assert owner.wait(status=0).json()["changes"] == {"changed": 3, "new": 17}
    helper.wait(status=0)
    assert [message["title"] for message in webhook.messages] == ["watcher: 20 changes"]


def test_a_failed_check_exits_4_and_shows_in_the_summary_and_the_status(local, cli, site):
    site.prices[2] = None
    run = start(local, site, "-o", "items.xlsx", settings={"checks.max_empty.price": "10%"}).wait(status=4)
    [failure] = run.json()["failed_checks"]
    assert failure.startswith("checks.max_empty.price")
    assert failure in cli("status", status=0).stdout
    assert openpyxl.load_workbook(cli.folder / "items.xlsx").active.max_row == 4


def test_export_fills_a_history_and_a_workbook_after_the_fact(local, cli, site):
    for price in (10, 8):
        site.prices[1] = price
        start(local, site, output="items.jsonl").wait(status=0)
        cli("export", "watcher", "-o", "history:prices.db", "-O", "last.xlsx", status=0)
    assert changes(cli, "prices.db") == [("changed", 1, "price", 10, 8)]
    assert openpyxl.load_workbook(cli.folder / "last.xlsx").active.max_row == 4


def test_hosts_share_each_round_and_a_failed_one_does_not_end_the_schedule(cli, redis_url, site, webhook):
    crawls, words = Crawls(cli, redis_url), ("--every", "2s", "--notify", webhook.url)
    runs = [start(crawls, site, *words, settings={"engine.max_stall": 1}) for _ in range(2)]
    wait_until(lambda: (cli.folder / "finished.jsonl").exists() and all(" job" in run.stderr for run in runs))
    site.held = {1}
    wait_until(lambda: webhook.messages)
    site.prices[2] = 2
    site.release.set()
    wait_until(lambda: any("change" in message["title"] for message in webhook.messages))
    for run in runs:
        run.signal(signal.SIGTERM)
    assert [run.wait().status for run in runs] == [143, 143]
    titles = [message["title"] for message in webhook.messages]
    assert (titles[0], titles.count("watcher: 1 change")) == ("watcher: the run gave up", 1)
    jobs = crawls.command("jobs", "list", "--json", status=0).json()
    assert all(re.fullmatch(r"watcher-\w{8}\.\d{8}T\d{5}[02468]Z", job["name"]) for job in jobs)
    assert all(before["finished"] <= after["created"] for before, after in pairwise(jobs))


def test_the_demo_shows_it_all(cli):
    shown = cli("demo", "--watch", status=0).stdout
    for words in ("baseline", "all-time low", "The webhook got", "exit status 4", "exactly the shop's changes"):
        assert words in shown
    assert not list(cli.folder.iterdir())
