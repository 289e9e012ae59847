"""One browser for all the tests that run in this process, since starting Chromium costs more than most of them."""

import os
from contextlib import contextmanager
from types import SimpleNamespace

import msgspec
import pytest
import pytest_asyncio
from msgspec.structs import force_setattr

import crawler
from crawler.proxies import parse_proxy
from crawler.sandbox import Reply, Sandbox, Scripts, Shop
from crawler.settings.schema import Settings
from crawler.transport import FetchError
from crawler.transport.browser import BrowserTransport
from crawler.web import Request
from tests.support.crawls import UNPACED
from tests.support.processes import descendants, is_running
from tests.support.programs import need
from tests.support.runs import eventually
from tests.support.wire import NotedTrip


@pytest.fixture(scope="session", autouse=True)
def chromium():
    pytest.importorskip("playwright")
    return need("chromium")


class Bench:
    """Renders the pages that a test puts into `pages`, through the sandbox's first proxy."""

    def __init__(self):
        self.pages = {}
        self.sandbox = Sandbox(Shop(latency=0, handler=self.serve), proxies=2, hosts=["shop.test", "other.test"])
        self.trusted = Sandbox(Shop(latency=0, handler=Scripts()), proxies=1, tls=True, hosts=["shop.test"])
        self.settings = msgspec.convert({"engine": {}, "browser": {}, "limits": {}}, Settings)
        self.browser = BrowserTransport(self.settings)

    def serve(self, visit):
        page = self.pages.get(visit.path)
        page = page(visit) if callable(page) else page
        return Reply(page) if isinstance(page, str) else page or Scripts()(visit)

    @contextmanager
    def setting(self, name, value):
        """Change a setting under the running browser."""
        section, key = name.split(".")
        before = getattr(section := getattr(self.settings, section), key)
        force_setattr(section, key, value)
        try:
            yield
        finally:
            force_setattr(section, key, before)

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

    @staticmethod
    def processes():
        """Playwright's driver and all below it, with their command lines."""
        drivers = {pid: command for pid, command in descendants(os.getpid()).items() if "run-driver" in command}
        return drivers | {pid: command for driver in drivers for pid, command in descendants(driver).items()}


@pytest_asyncio.fixture(scope="package", loop_scope="package")
async def bench():
    bench = Bench()
    with bench.sandbox, bench.trusted, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(bench.trusted.ca_file))
        yield bench
        started = bench.processes()
        await bench.browser.close()
        await eventually(lambda: not any(map(is_running, started)), what="the browser to end")


@pytest.fixture
def crawl(bench, monkeypatch, tmp_path):
    """Runs an unpaced crawl in this process, on the bench's browser, and gives its items and its summary."""

    async def stay_open():
        pass

    async def run(spider, sandbox, settings=(), tier="datacenter", **arguments):
        proxies = sandbox.write_proxies(tmp_path / "proxies.txt", f"tier={tier}")
        running = crawler.crawl(spider, arguments, proxies=proxies, settings=UNPACED | dict(settings))
        return [item async for item in running], running.summary

    lent = SimpleNamespace(reserve=bench.browser.reserve, close=stay_open)
    monkeypatch.setattr("crawler.transport.browser.BrowserTransport", lambda settings: lent)
    monkeypatch.chdir(tmp_path)
    return run
