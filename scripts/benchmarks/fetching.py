"""What one fetch costs in the transport alone. It also runs by itself: python -m benchmarks.fetching"""

import asyncio
import os
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from unittest import mock

import aiohttp
import uvloop

from benchmarks.children import BenchError
from benchmarks.report import Figure
from benchmarks.rig import Options
from crawler import Request
from crawler.proxies import parse_proxy
from crawler.sandbox import Sandbox, Shop
from crawler.settings import Settings
from crawler.transport import open_transport

TUNNELS = 20


def fetch(options: Options, run: int) -> Iterator[Figure]:
    """CPU of one fetch on 20 warm TLS tunnels, by our transport and by aiohttp, with no parsing.

    The sandbox serves from another thread, and only the client's thread is counted.
    """
    for size in (30_000, 300_000):
        with Sandbox(Shop(TUNNELS, page_size=size, latency=0), TUNNELS, tls=True, keep_visits=False) as sandbox:
            ours, theirs = uvloop.run(_compare(sandbox, size, rounds=5 if options.quick else 100))
        yield Figure(f"{size // 1000} KB, our transport", ours, "µs")
        yield Figure(f"{size // 1000} KB, aiohttp", theirs, "µs")


async def _compare(sandbox: Sandbox, size: int, rounds: int) -> tuple[float, float]:
    requests = [Request(f"{sandbox.url}product/{number + 1}") for number in range(TUNNELS)]
    proxies = [parse_proxy(proxy) for proxy in sandbox.proxies]
    trust = ssl.create_default_context(cafile=sandbox.ca_file)
    transport = open_transport(Settings())

    async def ours(tunnel: int) -> bytes:
        return (await transport.fetch(requests[tunnel], proxies[tunnel])).body

    async def theirs(tunnel: int) -> bytes:
        async with session.get(requests[tunnel].url, proxy=sandbox.proxies[tunnel], ssl=trust) as answer:
            return await answer.read()

    with mock.patch.dict(os.environ, SSL_CERT_FILE=str(sandbox.ca_file)):
        async with aiohttp.ClientSession() as session:
            costs = await _cost(ours, size, rounds), await _cost(theirs, size, rounds)
    await transport.close()
    return costs


async def _cost(get: Callable[[int], Awaitable[bytes]], size: int, rounds: int) -> float:
    async def repeat(tunnel: int, times: int) -> None:
        for _ in range(times):
            if len(await get(tunnel)) < size * 0.9:
                raise BenchError("a fetch did not get the whole page")

    await asyncio.gather(*(repeat(tunnel, 1) for tunnel in range(TUNNELS)))
    start = time.thread_time()
    await asyncio.gather(*(repeat(tunnel, rounds) for tunnel in range(TUNNELS)))
    return (time.thread_time() - start) / (rounds * TUNNELS) * 1e6


if __name__ == "__main__":
    for figure in fetch(Options(quick=False, store="embedded", peers=None), 0):
        print(f"{figure.name}: {figure.value:.0f} {figure.unit}")
