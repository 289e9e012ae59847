"""The monitor's view of a history, in a real browser."""

from crawler.monitor.history_view import HistoryView
from crawler.monitor.server import serve
from crawler.reports.ending import EndingNotes
from tests.support.browser import Chromium
from tests.support.figures import StagedJob
from tests.support.histories import Runs, priced

MARKUP = "<img src=x onerror=window.ran=1>"
FAILURE = "checks.min_items: 0 items, and at least 1 are expected"


async def test_changes_can_be_searched_and_each_item_has_a_chart(memory, tmp_path):
    runs = Runs(tmp_path / "prices.db")
    for day, price in enumerate((100, 80, None, 120), 1):
        kettle = [{"id": 12345678901234567890, "title": f"Чайник {MARKUP}", "price": price, "url": "javascript:ran=1"}]
        others = priced({id: id + day for id in range(1, 41)} | {99: 5})
        runs.run(others + (kettle if price else []), at=f"2026-03-0{day}T07:00:00.000+00:00")

    async with serve(memory, history=HistoryView(runs.target, tmp_path)) as url:
        job = (await StagedJob.create(memory)).job
        await job.set_state("done")
        with Chromium() as chromium:
            async with chromium.tab() as tab:
                await tab.open(url)
                await tab.sees("done", "#headline")
                await EndingNotes(job).put(f"failed {(await job.read()).finished}", [FAILURE])
                await tab.sees(FAILURE, "#diagnosis")
                assert await tab.text("a[href=history]") == "changes"

                await tab.click("a[href=history]")
                await tab.sees("1 to 100", "#range")
                await tab.click("#next")
                await tab.sees("101 to 123", "#range")
                await tab.type("#search", "чайник")
                await tab.sees("1 to 3", "#range")
                rows = await tab.text("#changes")
                assert all(text in rows for text in (MARKUP, "12345678901234567890", "-20%", "all-time low", "back"))

                await tab.click("#changes a")
                await tab.sees("+50%", "#item-timeline")
                tips = await tab.evaluate(
                    "[...document.querySelectorAll('#price-chart title')].map(t => t.textContent)"
                )
                assert [tip.split()[-1] for tip in tips] == ["100", "80", "120"]
                assert (
                    await tab.evaluate(
                        "document.querySelector('#price-chart path').getAttribute('d').split('M').length"
                    )
                    == 3
                )
                assert not await tab.evaluate("window.ran || document.querySelector('a[href^=javascript]')")

                await tab.evaluate("search.value = ''")
                await tab.type("#search", "product 99")
                await tab.sees("Product 99", "#items")
                assert await tab.text("#changes") == "No changes"
                assert tab.errors == []
                assert all(asked.startswith(url) for asked in tab.requested)
