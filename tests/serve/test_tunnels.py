"""Blind tunnels, and reporting a ban that only the client can see. What they carry here is plain HTTP."""

import asyncio
import json

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import well_behaved


async def ip_through(client, sandbox, login=None):
    wire, opened = await client.tunnel(sandbox.url, login)
    assert opened.status == 200, opened
    return (await wire.get("/ip")).body.decode().strip()


async def test_each_tunnel_has_a_working_exit_to_itself(start):
    with Sandbox(Shop(), proxies=4) as sandbox:
        sandbox.farm[0].kill()
        client = await start(sandbox, {"serve.wait": 4})
        ips = await asyncio.gather(*(ip_through(client, sandbox) for _ in range(3)))
        _, refused = await client.tunnel(sandbox.url)
    assert sorted(ips) == sorted(sandbox.exits[1:])
    assert (refused.status, bool(refused.error), "Retry-After" in refused.headers) == (503, True, True)
    assert well_behaved(sandbox.record) and not sandbox.record.visits_to("/robots.txt")


async def test_a_sessions_tunnels_share_its_lease_and_give_way_to_its_requests(start):
    with Sandbox(Shop(), proxies=3) as sandbox:
        client = await start(sandbox)
        (ip,) = set(await asyncio.gather(*(ip_through(client, sandbox, "session-a:") for _ in range(5))))
        assert await ip_through(client, sandbox, "session-b:") != ip
        assert (await client.ask(sandbox.url + "ip", login="session-a:")).body.decode().strip() == ip


async def test_connections_keep_the_interval(start):
    with Sandbox(Shop(), proxies=1) as sandbox:
        client = await start(sandbox, {"proxies.interval": 0.4})
        await asyncio.gather(*(ip_through(client, sandbox, "session-a:") for _ in range(4)))
    visits = sandbox.record.visits
    assert visits[-1].arrived - visits[0].arrived > 0.8


async def test_an_idle_tunnel_is_closed_and_frees_its_exit(start):
    with Sandbox(Shop(), proxies=1) as sandbox:
        client = await start(sandbox, {"serve.idle": 0.3})
        idle, _ = await client.tunnel(sandbox.url)
        assert await ip_through(client, sandbox) == sandbox.exits[0]
        assert await idle.reader.read() == b""


async def test_a_reported_ban_holds_for_every_client(start):
    with Sandbox(Shop(), proxies=2) as sandbox:
        client = await start(sandbox, {"proxies.session_ttl": 1}, token="sesame")
        banned = await ip_through(client, sandbox, "session-a:sesame")
        report = json.dumps({"session": "a", "site": sandbox.url}).encode()
        answer = await client.ask("/ban", "POST", headers={"Authorization": "Bearer sesame"}, body=report)
        assert (answer.status, json.loads(answer.body)["site"]) == (200, "127.0.0.1")
        for login in ("session-a:sesame", "any:sesame", "any:sesame"):
            assert (await client.ask(sandbox.url + "ip", login=login)).body.decode().strip() != banned


@pytest.mark.parametrize(
    ("token", "method", "query", "headers", "status"),
    [
        ("sesame", "POST", "session=a&site=shop.example", {}, 401),
        ("sesame", "POST", "session=a&site=shop.example", {"Authorization": "Bearer other"}, 401),
        (None, "POST", "session=a&site=shop.example", {"Origin": "http://shop.example"}, 403),
        (None, "POST", "session=a&site=shop.example", {"Host": "shop.example"}, 403),
        (None, "GET", "session=a&site=shop.example", {}, 405),
        (None, "POST", "session=a", {}, 400),
        (None, "POST", "session=a&site=shop.example&seconds=-1", {}, 400),
        (None, "POST", "session=unknown&site=shop.example", {}, 404),
    ],
)
async def test_a_report_that_is_not_in_order_is_refused(start, token, method, query, headers, status):
    with Sandbox(Shop(), proxies=1) as sandbox:
        answer = await (await start(sandbox, token=token)).ask(f"/ban?{query}", method, headers=headers)
    assert (answer.status, bool(answer.error)) == (status, True)
