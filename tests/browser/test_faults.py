"""A page or a browser that goes wrong costs its own attempt, and the next page is served."""

import os
import signal
from contextlib import suppress

import pytest

from crawler.sandbox import Reply

pytestmark = pytest.mark.asyncio(loop_scope="package")


async def fault_of(bench, path):
    """Why the page failed. It was asked for once, and its exit is not to blame."""
    error = await bench.fail(path, expect=".price")
    assert (error.fault, [visit.path for visit in bench.visits].count(path)) == ("browser", 1), error
    return error.reason


async def test_a_page_that_loops_is_given_up(bench):
    bench.pages["/loop"] = "<script>for (;;);</script>"
    with bench.setting("engine.timeout", 2):
        assert "did not finish in engine.timeout" in await fault_of(bench, "/loop")


async def test_a_dialog_is_dismissed_and_is_a_fault_if_no_content_follows(bench):
    bench.pages["/asking"] = "<body><script>confirm('Sure?') || document.write('<p class=price>1')</script>"
    bench.pages["/dialog"] = "<script>alert('No')</script>"
    assert (await bench.get("/asking", expect=".price")).css(".price")
    with bench.setting("browser.wait", 0.3):
        assert "dialog" in await fault_of(bench, "/dialog")


async def test_a_download_is_not_saved(bench):
    bench.pages["/download"] = Reply("a,b", headers={"Content-Disposition": "attachment"}, content_type="text/csv")
    bench.pages["/saving"] = "<body onload=\"location = '/download'\">"
    assert "render=False" in await fault_of(bench, "/download")
    with bench.setting("browser.wait", 0.3):
        assert "download" in await fault_of(bench, "/saving")


@pytest.mark.parametrize(
    "is_victim",
    [lambda command: "--type=renderer" in command, lambda command: "-pipe" in command and "--type=" not in command],
    ids=["tab", "browser"],
)
async def test_the_next_page_is_served_after_a_kill(bench, is_victim):
    def kill(visit):
        for pid, command in bench.processes().items():
            if is_victim(command):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return "{}"

    bench.pages |= {"/doomed": "<script>fetch('/kill')</script>", "/kill": kill}
    assert "lacks its content" not in await fault_of(bench, "/doomed")
    assert (await bench.get("/product/1", expect=".price")).css(".price")


async def test_a_browser_that_dies_once_the_page_is_read_costs_an_attempt(bench, monkeypatch):
    from playwright.async_api import BrowserContext, Error

    async def gone(context):
        raise Error("Target page, context or browser has been closed")

    monkeypatch.setattr(BrowserContext, "cookies", gone)
    assert (await bench.fail("/product/1", expect=".price")).fault == "browser"
