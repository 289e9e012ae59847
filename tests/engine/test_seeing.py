"""What a spider can tell the engine, and what a run tells its user."""

import re
import shlex
import signal

import pytest

from crawler import CloseSpider, CrawlerError, DropItem, Request, Spider, crawl
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED
from tests.support.runs import wait_until

QUICK = UNPACED | {"engine.retries": 1, "robots.obey": False}
FLAGS = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]


def by_path(visit):
    if visit.path.startswith("/status/"):
        status = int(visit.path.rpartition("/")[2])
        return Reply("Forbidden" if status == 403 else "", status, {"Location": "/product/1"})
    return None


@pytest.fixture(scope="module")
def url():
    with Sandbox(Shop(products=200, page_size=500, handler=by_path), proxies=0) as sandbox:
        yield sandbox.url


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def run(spider, **settings):
    running = crawl(spider, settings=QUICK | settings)
    items = [item async for item in running]
    return items, running.summary


async def test_statuses_that_a_spider_handles_reach_its_callback(url):
    class Handling(Spider):
        handle_httpstatus_list = [302, 304, 403, 404, 500]

        def start(self):
            yield from (Request(f"{url}status/{status}") for status in self.handle_httpstatus_list)
            yield Request(f"{url}status/418", meta={"handle_httpstatus_all": True})
            yield Request(f"{url}status/409", meta={"handle_httpstatus_list": [409]})
            yield Request(f"{url}status/400")

        def parse(self, response):
            yield {"status": response.status}

    items, summary = await run(Handling)
    assert sorted(item["status"] for item in items) == [302, 304, 403, 404, 409, 418, 500]
    assert (summary.failures, summary.bans) == (["1 × status 400"], {})


@pytest.mark.parametrize("pages", [3, 200], ids=["as the queue empties", "with pages left"])
async def test_close_spider_ends_the_job_and_keeps_what_was_yielded(url, pages):
    class Closing(Spider):
        start_urls = [f"{url}product/{n}" for n in range(1, pages + 1)]

        def parse(self, response):
            yield {"url": response.url}
            if response.url.endswith("/3"):
                raise CloseSpider("enough")

    items, summary = await run(Closing, **{"engine.concurrency": 1})
    assert (summary.state, summary.reason, summary.failed) == ("done", "enough", 0)
    assert {"url": f"{url}product/3"} in items
    assert len(items) < 10


@pytest.mark.parametrize("hook", ["open", "start", "process_request", "process_item"])
async def test_a_hook_may_close_the_job(url, hook):
    def close(self, *arguments):
        raise CloseSpider

    spider = type("Hooked", (Spider,), {"start_urls": [url], "parse": lambda self, response: [{"a": 1}], hook: close})
    items, summary = await run(spider)
    assert (items, summary.state, summary.reason, summary.failed) == ([], "done", "cancelled", 0)


@pytest.mark.parametrize("hook", ["open", "close", "start", "process_request", "detect_ban", "process_item", "parse"])
async def test_a_mistake_in_a_hook_shows_its_line_without_a_retry(url, hook, capsys):
    def mistaken(self, *arguments):
        return re.compile("(")

    spider = type(
        "Hooked", (Spider,), {"start_urls": [url], "parse": lambda self, response: [{"a": 1}], hook: mistaken}
    )
    try:
        assert (await run(spider, **{"robots.obey": True}))[1].retries == 0
        said = capsys.readouterr().err
    except CrawlerError as error:
        said = str(error)
    assert f"{__file__}:{mistaken.__code__.co_firstlineno + 1}" in said


async def test_duplicates_and_drops_are_accounted_for(url, capsys):
    class Repeating(Spider):
        start_urls = [url]
        item_key = "id"

        def parse(self, response):
            yield from (Request(f"{url}product/1", self.product, cb_kwargs={"size": size}) for size in "SML")

        def product(self, response, size):
            yield from ({"id": 1}, {"id": 1}, {"id": 2}, {"id": 3})

        def process_item(self, item):
            if item["id"] == 2:
                raise DropItem("no price")
            return item if item["id"] == 1 else None

    items, summary = await run(Repeating)
    assert (items, summary.duplicates, summary.duplicate_items) == ([{"id": 1}], 2, 1)
    assert summary.drop_reasons == {"no price": 1, "process_item returned None": 1}
    assert capsys.readouterr().err.count("different cb_kwargs") == 1


SPIDER = """
from crawler import DropItem, Spider

class Counting(Spider):
    start_urls = {urls}

    def parse(self, response):
        self.stats.inc_value("seen")
        self.stats.max_value("longest", len(response.url.rpartition("/")[2]))
        yield {{"url": response.url, "edition": {edition}}}

    def process_item(self, item):
        if item["url"].endswith("/1"):
            raise DropItem("the first")
        return item

    def close(self):
        self.stats.inc_value("closed")
"""


def write(cli, url, paths, edition=1):
    return cli.write("counting.py", SPIDER.format(urls=[url + path for path in paths], edition=edition))


def test_the_spiders_counters_are_summed_over_its_processes(cli, url):
    spider = write(cli, url, [f"product/{n}" for n in range(1, 101)])
    stats = cli.run("run", spider, "--processes", "2", "--json", *FLAGS, status=0).json()["stats"]
    assert (stats["seen"], stats["longest"]) == (100, 3)
    assert stats["closed"] in (1, 2)


def test_the_debug_log_tells_each_step_and_the_summarys_commands_work(cli, url):
    spider = write(cli, url, ["status/302", "status/500", "product/2"])
    store = ["--set", f"engine.state_dir={cli.folder / 'my state'}"]
    log = cli.run("run", spider, "--job", "it's mine", "--log-level", "debug", *store, *FLAGS, status=3).stderr
    for line in (
        r"Fetched .*status/302 exit=direct status=302 .*verdict=ok",
        r"Redirected .*to=\S+/product/1",
        r"Retrying .*reason='status 500'",
        r"Dropped an item .*reason='the first'",
        r"pages +\d+, \d+ failed",
        r"dropped +1 × the first",
        r"seen: 2",
    ):
        assert re.search(line, log), line
    commands = re.findall(r"`crawler (.*?)`", log)
    assert len(commands) == 3
    for command in commands:
        cli.run(*shlex.split(command), status=0)
    assert len(cli.items("items.jsonl")) == 1


@pytest.mark.parametrize("job", [[], ["--job", "named"]], ids=["unnamed", "named"])
def test_an_edited_spider_is_warned_of_and_can_start_afresh(cli, url, job):
    words = ["run", write(cli, url, ["product/2"]), "-O", "out.jsonl", *job, *FLAGS]

    def interrupt(edition, path, expected):
        write(cli, url, [path], edition)
        running, out = cli.start(*words, "--keep-alive"), cli.folder / "out.jsonl"
        wait_until(lambda: expected in running.stderr and out.exists() and out.read_text())
        running.signal(signal.SIGINT)
        running.wait()

    interrupt(1, "product/2", "Starting a job")
    interrupt(2, "product/3", "--fresh")
    assert "has changed" not in cli.run(*words, "--fresh", status=0).stderr
    assert cli.items("out.jsonl") == [{"url": f"{url}product/3", "edition": 2}]


def test_a_command_in_an_error_message_reaches_the_same_store(cli, url):
    store = ["--set", "engine.state_dir=elsewhere"]
    cli.run("run", write(cli, url, ["product/2"]), "--job", "a b", *store, *FLAGS, status=0)
    (command,) = re.findall(r"`crawler (.*?)`", cli.run("jobs", "delete", "a b", *store, status=2).stderr)
    cli.run(*shlex.split(command), status=0)
    assert len(cli.items("items.jsonl")) == 1
