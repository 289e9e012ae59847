"""The proxy in the test's own process, and a client that shows exactly what it was sent."""

from contextlib import AsyncExitStack

import pytest

from crawler.serve import serve
from crawler.settings import load_settings
from tests.support.crawls import UNPACED
from tests.support.serving import Client


@pytest.fixture
async def start(tmp_path):
    """`await start(sandbox or proxy lines, settings)` gives a client of a new proxy."""
    async with AsyncExitStack() as stack:

        async def start(proxies, settings=(), *, host="127.0.0.1", **options):
            given = {"proxies.sources": getattr(proxies, "proxies", proxies), "engine.state_dir": str(tmp_path)}
            loaded = load_settings(overrides=UNPACED | given | dict(settings), environ={})
            listening = await stack.enter_async_context(serve(loaded, host, 0, **options))
            client = Client(listening)
            stack.callback(client.close)
            return client

        yield start
