"""A page or a browser that goes wrong costs its own attempt, and the next page is served."""

import os
import signal
from contextlib import suppress

from crawler.sandbox import Reply
from tests.support.processes import descendants, is_running
from tests.support.runs import eventually


def kill(mark, but="\0\0\0"):
    """A page that is answered once the browser's processes with this mark have been killed."""

    def page(visit):
        for pid, command in descendants(os.getpid()).items():
            if mark in command and but not in command:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        return "{}"

    return page


async def test_each_fault_is_the_browsers_and_leaves_it_fit_for_the_next_page(bench_with):
    bench = bench_with()
    bench.open(engine={"timeout": 4}, browser={"wait": 0.3})
    bench.pages |= {
        "/loop": "<script>for (;;);</script>",
        "/dialog": "<script>alert('No')</script>",
        "/download": Reply("a,b", headers={"Content-Disposition": "attachment"}, content_type="text/csv"),
        "/saving": "<body onload=\"location = '/download'\">",
        "/kill/tab": kill("--type=renderer"),
        "/kill/browser": kill("--remote-debugging-pipe", but="--type="),
    }
    for victim in ("tab", "browser"):
        bench.pages[f"/{victim}"] = f"<script>fetch('/kill/{victim}')</script>"

    for path in ("/loop", "/dialog", "/download", "/saving", "/tab", "/browser"):
        error = await bench.fail(path, expect=".price")
        assert (error.fault, [visit.path for visit in bench.visits[:1]]) == ("browser", [path]), error
    assert (await bench.get("/product/1", expect=".price")).css(".price")

    started = [pid for pid, command in descendants(os.getpid()).items() if "chrom" in command or "driver" in command]
    await bench.browser.close()
    await eventually(lambda: not any(map(is_running, started)), what="the browser to end")
