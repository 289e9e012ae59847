"""How a job's end is judged and told, through `crawl()`."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from crawler import CrawlerError, Spider, crawl
from crawler.engine.ending.hook import finished_hook
from crawler.watch import notifier
from tests.support.crawls import UNPACED
from tests.support.editions import Watcher
from tests.support.runs import read_jsonl, wait_until


@pytest.fixture
def watch(site, webhook, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(notifier, "PAUSES", ())

    def watch(settings=(), spider=Watcher, output="history:prices.db", **options):
        settings = UNPACED | {"notify.urls": webhook.url, "engine.retries": 0} | dict(settings)
        given = {"url": site.sandbox.url}
        return crawl(spider, given, proxies=site.sandbox.proxies, settings=settings, output=output, **options)

    return watch


async def test_a_shrunken_run_is_told_and_does_not_become_the_baseline(watch, site, webhook):
    checks = {"checks.max_shrink": "50%"}
    await watch(checks)
    whole, site.prices = site.prices, {1: 5}
    for _ in range(2):
        summary = await watch(checks)
        assert ("1 item after 3" in summary.failed_checks[0], summary.changes) == (True, {})
    site.prices = whole
    assert (await watch(checks)).changes == {}
    assert [message["title"] for message in webhook.messages] == ["watcher: a check failed"] * 2


async def test_capped_and_doubtful_runs_say_why_nothing_is_gone(watch, site):
    await watch()
    for cap in ("job.max_pages", "job.max_items"):
        summary = await watch({cap: 2})
        assert (summary.changes, summary.notes) == (
            {},
            [f"Nothing is marked as gone, because the run was capped by {cap}."],
        )
    site.broken = {3}
    assert [(await watch()).changes for _ in range(3)] == [{}, {}, {"gone": 1}]


async def test_a_message_that_could_not_be_sent_goes_out_with_the_next_job(watch, site, webhook):
    await watch()
    site.prices[1], webhook.refusals = 9, 1
    assert (await watch()).notes == ["The message to json://*** was not sent: it answered with status 500."]
    site.prices[2] = 19
    await watch()
    await watch()
    assert [("late" in sent["title"], sent["message"].split("\n")[1][:9]) for sent in webhook.messages] == [
        (True, "Product 1"),
        (False, "Product 2"),
    ]


async def test_a_finished_job_that_is_run_again_after_its_notes_expired_repeats_nothing(watch, site, webhook):
    await watch()
    site.prices[1] = 9
    for _ in range(3):
        assert (await watch({"job.keep": 0.001}, job="monday")).changes == {"changed": 1}
    assert (len(webhook.messages), len(read_jsonl("finished.jsonl"))) == (1, 2)


async def test_a_run_that_stores_nothing_warns_and_one_that_only_fails_is_told(watch, site, webhook, capsys):
    site.prices = {}
    await watch(output=[])
    assert ("stored no items" in capsys.readouterr().err, webhook.messages) == (True, [])
    site.prices, site.broken = {1: 1}, {1}
    await watch(output=[])
    assert "1 request failed" in webhook.messages[0]["message"]


async def test_a_misspelt_field_to_compare_is_named(watch, capsys):
    await watch({"history.fields": "title,pirce"})
    assert "unknown=pirce " in capsys.readouterr().err


def test_a_hook_that_blocks_for_longer_than_a_lease_runs_once(watch):
    calls = []

    class Slow(Watcher):
        def finished(self, summary):
            calls.append(len(read_jsonl("items.jsonl")))
            time.sleep(1.5)

    async def run():
        await watch({"cluster.lease_ttl": 1}, Slow, "items.jsonl", job="one")

    with ThreadPoolExecutor() as threads:
        first = threads.submit(asyncio.run, run())
        wait_until(lambda: calls)
        asyncio.run(run())
        first.result()
    assert calls == [3]


async def test_a_hook_that_raises_fails_the_run_but_not_the_next(watch):
    class Failing(Watcher):
        async def finished(self, summary):
            raise ValueError(summary.job[-1])

    for number in "12":
        with pytest.raises(CrawlerError, match=rf"finished failed: ValueError: {number} \(.*test_endings.py:\d+\)"):
            await watch(spider=Failing)


def test_a_finished_of_the_spiders_own_is_not_taken_for_the_hook():
    class Flag(Spider):
        finished: bool = False

    class Callback(Spider):
        def finished(self, response): ...

    class Helper(Spider):
        def parse(self, response):
            return [page for page in (1, 2) if self.finished(page)]

        def finished(self, page): ...

    class Hook(Spider):
        def finished(self, result): ...

    assert [bool(finished_hook(cls())) for cls in (Spider, Flag, Callback, Helper, Hook)] == [False] * 4 + [True]


async def test_an_item_key_method_works_on_stored_items(watch, site):
    class Keyed(Watcher):
        async def item_key(self, item):
            return "shop", item["id"]

    await watch(spider=Keyed)
    del site.prices[3]
    assert (await watch(spider=Keyed)).changes == {"gone": 1}


async def test_decimals_stay_exact_on_request(watch):
    class Exact(Watcher):
        def parse(self, response):
            yield {"id": 1, "price": Decimal("0.10000000000000000001")}

    assert [item["price"] async for item in watch(spider=Exact, output=[])] == [0.1]
    exact = [item async for item in watch(spider=Exact, output=[], decimals=True)]
    assert exact == [{"id": 1, "price": Decimal("0.10000000000000000001")}]
