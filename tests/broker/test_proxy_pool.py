"""The broker alone. No proxy here is ever connected to."""

import asyncio
import time
from itertools import pairwise

import pytest

from crawler import CrawlerError, LeaseLost, ProxyPool, UsageError
from tests.support.runs import eventually
from tests.support.servers import Link, RedisServer

UNPACED = {"proxies.interval": 0, "site.rate": 0}


def listing(count):
    return [f"127.0.0.1:{port}" for port in range(10000, 10000 + count)]


@pytest.fixture(params=["sqlite", "redis"])
def make(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    redis = request.getfixturevalue("redis_url") if request.param == "redis" else None
    return lambda proxies, settings=(): ProxyPool(proxies, redis=redis, settings=UNPACED | dict(settings))


async def test_no_exit_is_in_two_hands_across_pools_and_sites(make):
    held = set()

    async def use(pool, site):
        for _ in range(10):
            async with pool.lease(site) as lease:
                assert lease.url not in held
                held.add(lease.url)
                await asyncio.sleep(0.002)
                held.remove(lease.url)

    async with make(listing(3)) as one, make(None) as other:
        await asyncio.gather(*(use(pool, site) for pool in (one, other) for site in ("a.test", "b.test") * 3))


async def test_a_released_exit_rests_for_its_site_only(make):
    async with make(listing(1), {"proxies.interval": 60}) as pool:
        async with pool.lease("https://www.a.test/page"):
            pass
        async with pool.lease("b.test", timeout=20):
            pass
        with pytest.raises(TimeoutError):
            async with pool.lease("a.test", timeout=0.5):
                pass


async def test_a_holder_can_keep_the_pace_between_its_own_requests(make):
    times = []
    async with make(listing(1), {"proxies.interval": 0.1}) as pool, pool.lease("a.test") as lease:
        for _ in range(3):
            times.append(time.monotonic())
            await lease.pace()
    assert all(later - earlier >= 0.1 for earlier, later in pairwise(times))


async def test_the_one_free_exit_among_many_banned_is_found_and_a_ban_ends_by_itself(make):
    async with make(listing(300)) as one:
        for _ in range(299):
            async with one.lease("a.test") as lease:
                lease.ban("captcha")
    async with make(None) as other:
        async with other.lease("a.test", timeout=20) as last:
            banned = time.monotonic()
            last.ban("captcha", seconds=0.5)
        async with other.lease("a.test", timeout=20) as again:
            assert again.label == last.label
            assert time.monotonic() - banned > 0.45


async def test_a_lease_is_renewed_past_its_ttl(make):
    settings = {"cluster.lease_ttl": 1.5}
    async with make(listing(1), settings) as one, make(None, settings) as other, one.lease("a.test"):
        with pytest.raises(TimeoutError):
            async with other.lease("a.test", timeout=3):
                pass


async def test_a_holder_that_is_cut_off_is_stopped_before_another_gets_its_exit():
    settings, order = UNPACED | {"cluster.lease_ttl": 2, "redis.timeout": 0.5}, []

    async def hold(pool):
        with pytest.raises(LeaseLost):
            async with pool.lease("a.test"):
                order.append("taken")
                link.cut(silent=True)
                await asyncio.sleep(30)
        order.append("stopped")

    with RedisServer() as server, Link(server.port) as link:
        cut_off = ProxyPool(listing(1), redis=server.url_through(link), settings=settings)
        async with cut_off, ProxyPool(redis=server.url, settings=settings) as other:
            holding = asyncio.create_task(hold(cut_off))
            await eventually(lambda: order)
            async with other.lease("a.test", timeout=20):
                assert order == ["taken", "stopped"]
            await holding


async def test_what_the_pool_lacks_is_named(make):
    with pytest.raises(UsageError, match="empty"):
        async with make(None):
            pass
    async with make(listing(1)) as pool:
        with pytest.raises(CrawlerError, match="tier=mobile"):
            async with pool.lease("a.test", tier="mobile"):
                pass


async def test_a_line_may_name_a_host_for_its_site(make):
    async with make(["127.0.0.1:1 sites=www.a.test", "127.0.0.1:2 sites=b.test"]) as pool:
        for site, port in (("a.test", 1), ("b.test", 2)):
            async with pool.lease(site, timeout=20) as lease:
                assert lease.url.endswith(f":{port}")


async def url_of(pool, site="a.test", **options):
    async with pool.lease(site, timeout=options.pop("timeout", 20), **options) as lease:
        return lease.url


async def test_a_session_has_one_exit_to_itself_across_pools(make):
    async with make(listing(3)) as one, make(None) as other:
        urls = await asyncio.gather(*(url_of(pool, session=name) for name in "ab" for pool in (one, other) * 2))
        assert len(set(urls[:4])) == len(set(urls[4:])) == 1
        assert len({urls[0], urls[4], *[await url_of(other) for _ in range(4)]}) == 3
        assert await url_of(other, "b.test", session="a") == urls[0]


async def test_a_session_leaves_an_exit_that_is_banned(make):
    async with make(listing(2)) as pool:
        async with pool.lease("a.test", session=0) as lease:
            lease.ban()
        assert await url_of(pool, session=0) != lease.url


async def test_a_session_frees_its_exit_only_once_it_goes_unused(make):
    async with make(listing(1), {"proxies.session_ttl": 0.6}) as pool:
        async with pool.lease("a.test", session="a"):
            await asyncio.sleep(0.8)
        with pytest.raises(TimeoutError):
            await url_of(pool, session="b", timeout=0.2)
        assert await url_of(pool, session="b")


async def test_schemes_choose_the_kind_of_proxy(make):
    async with make(["http://127.0.0.1:10000", "socks5://127.0.0.1:10001"]) as pool:
        assert {await url_of(pool, schemes=("http", "https")) for _ in range(3)} == {"http://127.0.0.1:10000"}
        assert await url_of(pool, schemes="socks5h", session="a") == "socks5://127.0.0.1:10001"
        with pytest.raises(CrawlerError, match=r"no socks4 proxy .* only http and socks5"):
            await url_of(pool, schemes=["socks4"])
        with pytest.raises(UsageError, match="ftp"):
            await url_of(pool, schemes=["ftp"])
