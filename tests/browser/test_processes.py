"""What takes processes of their own, each with its browser: a cluster, kill -9 and the command line."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from crawler.sandbox import Reply, Sandbox, Scripts, Shop
from tests.support.crawls import Crawls, every
from tests.support.processes import descendants, is_running
from tests.support.runs import eventually, wait_until

BUILT, MIXED = (Path(f"{Path(__file__).with_name('spiders.py')}:{name}") for name in ("Built", "Mixed"))


def page_of(visit):
    """The page that a request was made for."""
    path = visit.query.get("for") or visit.path.removeprefix("/api")
    return "/page/1" if path == "/" else path


def test_two_processes_render_each_page_through_one_exit_at_the_pace(cli, redis_url):
    async def handler(visit):
        """Each process has one tab, so two products are asked for at once only if both processes render."""
        if visit.path.startswith("/product/"):
            await eventually(lambda: len(sandbox.record.visits_to("/product/")) > 1, timeout=60)
        return Scripts()(visit)

    settings = {"proxies.interval": 0.5, "browser.pages": 1, "engine.concurrency": 1, "engine.timeout": 90}
    with Sandbox(Shop(6, per_page=6, handler=handler), proxies=2, tls=True) as sandbox:
        crawls = Crawls(cli, redis_url)
        crawls.run(BUILT, sandbox, "--processes", 2, settings=settings)
    assert crawls.ids() == every(6)
    assert {item["captured"] for item in crawls.items()} == {1}
    pages, turns = defaultdict(list), defaultdict(list)
    for visit in sandbox.record.visits:
        pages[page_of(visit)].append(visit)
    for visits in pages.values():
        assert len({visit.ip for visit in visits}) == 1
        turns[visits[0].ip].append((visits[0].arrived, visits[-1].arrived))
    assert sorted(map(len, pages.values())) == [1] + [3] * 7  # robots.txt, and each page with its script and data
    assert all(later[0] - earlier[1] > 0.45 for ours in turns.values() for earlier, later in pairwise(ours))
    assert sandbox.record.direct_hits == 0
    assert len({visit.headers["User-Agent"] for visit in sandbox.record.visits}) == 1


def test_plain_pages_pass_a_busy_browser_which_dies_with_its_process(local):
    def handler(visit):
        return Reply("<script>for (;;);</script>") if visit.path == "/loop" else None

    with Sandbox(Shop(handler=handler), proxies=6) as sandbox:
        urls, plain = (",".join(f"{sandbox.url}{path}{n}" for n in range(1, 31)) for path in ("loop?", "product/"))
        run = local.start(MIXED, sandbox, "--concurrency", 4, settings={"browser.pages": 1}, urls=urls, plain=plain)
        wait_until(lambda: len(sandbox.record.hits_by_path) >= 32 and sandbox.record.visits_to("/loop"))
        assert len(sandbox.record.visits_to("/loop")) == 1
        started = descendants(run.pid)
        assert any("--type=renderer" in command for command in started.values())
        run.kill()
        wait_until(lambda: not any(map(is_running, started)), what="Chromium to end")


def test_a_plain_crawl_of_shells_suggests_render(local):
    with Sandbox(Shop(handler=Scripts()), proxies=0) as sandbox:
        run = local.run(BUILT, sandbox, render=False, expecting=False)
    assert len(re.findall("empty shell.*render", run.stderr)) == 1


def test_fetch_renders_and_saves_a_screenshot(cli):
    with Sandbox(Shop(handler=Scripts()), proxies=0) as sandbox:
        assert "try --render" in cli.run("fetch", f"{sandbox.url}product/7", status=0).stderr
        run = cli.run("fetch", f"{sandbox.url}product/7", "--screenshot", "page.png", status=0)
    assert "<h1>Product 7</h1>" in run.stdout
    assert (cli.folder / "page.png").read_bytes().startswith(b"\x89PNG")
