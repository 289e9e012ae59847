import asyncio
from base64 import b64encode
from contextlib import aclosing, asynccontextmanager

import aiohttp
import pytest

from crawler.base.errors import CrawlerError, UsageError
from crawler.monitor.connection import Connection
from crawler.monitor.server import serve
from crawler.reports.records import KeptPage
from crawler.settings import load_settings
from tests.support.figures import StagedJob, list_proxies, quarantine
from tests.support.servers import RedisServer

PATHS = ["/", "/static/app.js", "/metrics", "/healthz", "/api/status", "/api/proxies"]


@asynccontextmanager
async def visit(store, **options):
    jar = aiohttp.CookieJar(unsafe=True)
    async with serve(store, **options) as url, aiohttp.ClientSession(url, cookie_jar=jar) as client:
        yield client


async def statuses(client, **options):
    return {(await client.get(path, **options)).status for path in PATHS}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "monitor.example"])
async def test_any_address_but_loopback_is_refused_without_a_token(memory, host):
    with pytest.raises(UsageError, match="CRAWLER_MONITOR_TOKEN"):
        await serve(memory, host).__aenter__()


async def test_a_port_in_use_is_a_plain_error(memory):
    async with serve(memory) as url:
        with pytest.raises(CrawlerError, match="Choose another"):
            await serve(memory, port=int(url.strip("/").rpartition(":")[2])).__aenter__()


async def test_a_token_guards_every_path_and_may_be_shown_in_three_ways(memory):
    async with visit(memory, token="sésame") as client:
        for wrong in ("", "Bearer sesame", "Basic ???", "Basic " + b64encode("sésame:".encode()).decode()):
            assert await statuses(client, headers={"Authorization": wrong}) == {401}
        assert await statuses(client, params={"token": "s"}) == {401}
        for right in ("Bearer sésame", "Basic " + b64encode("any:sésame".encode()).decode()):
            assert await statuses(client, headers={"Authorization": right, "Host": "monitor.example"}) == {200}
        await client.get("/", params={"token": "sésame"})
        assert await statuses(client) == {200}


async def test_without_a_token_only_local_names_are_answered(memory):
    async with visit(memory) as client:
        for host in ("localhost:9410", "127.0.0.1", "[::1]:80"):
            assert await statuses(client, headers={"Host": host}) == {200}
        for host in ("rebound.example:9410", "127.0.0.1.example", "localhost.example"):
            assert await statuses(client, headers={"Host": host}) == {403}


async def test_bad_requests_get_plain_refusals(memory):
    async with visit(memory) as client:
        assert {(await client.post(path)).status for path in PATHS} == {405}
        for path in ("/static/..%2Fserver.py", "/api/job?job=none", "/api/kept"):
            assert (await client.get(path)).status == 404
        for path in ("/api/proxies?sort=password", "/api/proxies?offset=-1", "/api/status?limit=x"):
            assert (await client.get(path)).status == 400


async def test_proxies_are_sorted_filtered_and_paged_and_get_series_only_on_request(memory):
    proxies = await list_proxies(memory, [f"10.0.0.{n}:80" for n in range(100, 200)])
    await quarantine(memory, [proxies[3].id], "a.example", period=90_000)
    await quarantine(memory, [proxies[7].id], "a.example", "a captcha page")

    async with visit(memory) as client:

        async def page(**query):
            found = await (await client.get("/api/proxies", params=query)).json()
            return found["total"], [int(row["label"][7:10]) for row in found["rows"]]

        assert await page(sort="-label", offset=10, limit=2) == (100, [189, 188])
        assert await page(sort="back_in", limit=3) == (100, [103, 107, 100])
        assert await page(sort="-back_in", limit=3) == (100, [107, 103, 100])
        assert await page(search="Quarantined .107") == (1, [107])
        assert await page(search="banned") == (2, [103, 107])
        assert await page(search="Captcha") == (1, [107])
        assert "10.0.0." not in await (await client.get("/metrics")).text()
    async with visit(memory, per_proxy=True) as client:
        assert (await (await client.get("/metrics")).text()).count("crawler_proxy_up{") == 100


async def test_a_kept_page_is_plain_text_in_its_own_charset_without_passwords(memory):
    await list_proxies(memory, ["10.0.0.1:80:user:secret-word"])
    body = '<meta charset="windows-1251">Доступ secret-word'.encode("cp1251")
    await (await StagedJob.create(memory)).note("pages", {"403 0": KeptPage(0, "http://a.example/", 403, "", "", body)})
    async with visit(memory) as client:
        response = await client.get("/api/kept", params={"job": "shop", "key": "403 0"})
        assert response.content_type == "text/plain"
        assert "sandbox" in response.headers["Content-Security-Policy"]
        assert "Доступ" in await response.text()
        assert "secret" not in await response.text()


async def test_it_starts_and_serves_while_the_store_is_down_and_sees_it_return():
    with RedisServer() as redis:
        redis.kill()
        settings = load_settings(overrides={"redis.url": redis.url}, environ={})
        async with aclosing(Connection(settings)) as connection, visit(connection) as client:
            health = await client.get("/healthz")
            assert (health.status, "unreachable" in await health.text()) == (503, True)
            assert (await client.get("/")).status == 200
            assert "crawler_store_up 0.0" in await (await client.get("/metrics")).text()
            redis.start()
            async with asyncio.timeout(30):
                while (await client.get("/healthz")).status != 200:
                    await asyncio.sleep(0.1)
            assert "crawler_store_up 1.0" in await (await client.get("/metrics")).text()
