"""One browser and one shop for a whole module, since starting Chromium costs more than most of its tests."""

import msgspec
import pytest
import pytest_asyncio

from crawler.proxies import parse_proxy
from crawler.sandbox import Reply, Sandbox, Scripts, Shop
from crawler.settings.schema import Settings
from crawler.transport import FetchError
from crawler.transport.browser import BrowserTransport
from crawler.web import Request
from tests.support.programs import need
from tests.support.wire import NotedTrip


@pytest.fixture(scope="session", autouse=True)
def chromium():
    pytest.importorskip("playwright")
    return need("chromium")


class Bench:
    """Renders the pages that a test puts into `pages`, through the sandbox's first proxy."""

    def __init__(self, **options):
        self.pages = {}
        self.sandbox = Sandbox(Shop(latency=0, handler=self.serve), proxies=2, **options)

    def serve(self, visit):
        page = self.pages.get(visit.path)
        page = page(visit) if callable(page) else page
        return Reply(page) if isinstance(page, str) else page or Scripts()(visit)

    def open(self, **sections):
        self.browser = BrowserTransport(msgspec.convert(sections, Settings))

    async def get(self, path, *, proxy=0, trip=None, visit=None, **options):
        self.seen = len(self.sandbox.record.visits)
        url = path if "://" in path else self.sandbox.url + path.lstrip("/")
        proxy = self.sandbox.proxies[proxy] if isinstance(proxy, int) else proxy
        request = Request(url, headers={"User-Agent": "crawler/test", **options.pop("headers", {})}, **options)
        return await self.browser.exchange(request, proxy and parse_proxy(proxy), trip or NotedTrip(), visit)

    async def fail(self, path, **options):
        with pytest.raises(FetchError) as caught:
            await self.get(path, **options)
        return caught.value

    @property
    def visits(self):
        """Those of the last page."""
        return self.sandbox.record.visits[self.seen :]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    bench = Bench(hosts=["shop.test", "other.test"])
    with bench.sandbox:
        bench.open(limits={"body": 500_000, "redirects": 3}, browser={"wait": 2})
        yield bench
        await bench.browser.close()


@pytest.fixture
async def bench_with():
    benches = []

    def make(**options):
        benches.append(Bench(**options))
        benches[-1].sandbox.__enter__()
        return benches[-1]

    yield make
    for bench in benches:
        await bench.browser.close()
        bench.sandbox.__exit__(None)
