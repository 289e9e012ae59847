"""Reaching Redis: each form of URL, and what is said when it cannot be used."""

import asyncio
import traceback
from contextlib import suppress

import pytest

from crawler.base.errors import StoreError, StoreUnavailable, UsageError
from crawler.store.base import FORMAT
from crawler.store.job import End
from tests.support.runs import eventually
from tests.support.servers import RedisCluster, RedisSentinel, RedisServer, free_port
from tests.support.stores import Tenant, commit, entries, lines, logged, open_redis, start_job

PASSWORD = "s3cr3t/p@ss#w:rd"


async def exercise(url):
    """Take a job and a pool through their whole life."""
    store = await open_redis(url)
    try:
        assert "s3cr3t" not in store.label
        assert (await store.info()).warnings == []
        first = await start_job(store)
        (claim,) = await first.claim(entries=entries("a", session="s"), seeded=True)
        await first.commit(commit(claim, End.FAILED, items=lines("1")))
        await first.job.wait(0, 30)
        assert (await first.job.take("out", "reader", 100)).items == [b"1"]
        await first.job.retire(60_000)
        assert await first.job.retry() == 1
        await first.job.delete()
        assert (await (await Tenant(store.pool("pool"), "first").live()).ask("a", spacing=1)).granted
    finally:
        await store.close()


async def refusal(url, kind, match):
    with pytest.raises(kind, match=match) as caught:
        await exercise(url)
    assert type(caught.value) is kind
    assert "s3cr3t" not in "".join(traceback.format_exception(caught.value.with_traceback(None)))


@pytest.mark.parametrize(
    "login",
    [{}, {"username": "user"}, {"username": "user", "acl": "~crawler:* +@all -@dangerous"}],
    ids=["password", "user", "limited user"],
)
async def test_a_login_works_and_a_wrong_one_is_refused_for_good(login):
    with RedisServer(password=PASSWORD, **login) as server:
        await exercise(server.url)
        await refusal(server.url.replace("s3cr3t", "s3cr3t2"), StoreError, "Check the user and password")
        await refusal(f"redis://{server.address}", StoreError, "Check the user and password")


@pytest.mark.parametrize("acl", ["~other:* +@all", "~* +@all -@scripting", "~* +@all -hsetnx"])
async def test_a_user_without_the_rights_is_told_so(acl):
    with RedisServer(username="user", password=PASSWORD, acl=acl) as server:
        await refusal(server.url, StoreError, "refused access")


async def test_a_server_without_auth_does_not_get_the_password_quoted():
    with RedisServer(config={"rename-command": 'AUTH ""'}) as server:
        await refusal(f"redis://:s3cr3t@{server.address}", StoreError, "(?i)unknown command")


async def test_tls_needs_a_trusted_certificate():
    with RedisServer(tls=True, password=PASSWORD) as server:
        await exercise(f"{server.url}?ssl_ca_certs={server.ca_file}")
        await refusal(server.url, StoreError, "not trusted.*ssl_ca_certs")


async def test_a_unix_socket_works():
    server = RedisServer(password="s3cr3t")
    path = server.config["unixsocket"] = server.folder / "socket"
    with server:
        await exercise(f"unix://{path}?password=s3cr3t&db=1")
        await refusal(f"unix://{path}?password=s3cr3t2", StoreError, "refused access")


@pytest.mark.parametrize("form", ["redis://{}", "redis+cluster://{}", "redis+sentinel://{}/service"])
async def test_a_server_that_is_down_is_unavailable(form):
    port = free_port()
    await refusal(form.format(f":s3cr3t@127.0.0.1:{port}"), StoreUnavailable, f"127.0.0.1:{port}.* is unreachable")


@pytest.mark.parametrize(
    "form",
    [
        "{address}",
        "http://:s3cr3t@{address}",
        "redis+ring://:s3cr3t@{address}",
        "redis://:s3cr3t@{address}x",
        "redis://:s3cr3t@{address}/first",
        "redis://:s3cr3t@{address}?colour=red",
        "redis://{address}/s3cr3t@{address}",
        "redis://{address}?s3cr3t@{address}",
        "redis://{address}#s3cr3t@{address}",
        "redis+sentinel://:s3cr3t@{address}",
        "redis+sentinel://:s3cr3t@{address}/service?colour=red",
        "redis+cluster://:s3cr3t@{address}?colour=red",
    ],
)
async def test_a_malformed_url_is_bad_usage(shared_redis, form):
    await refusal(form.format(address=shared_redis.address), UsageError, "redis.url: cannot use")


async def test_a_url_of_the_wrong_topology_names_the_right_one(shared_cluster, cluster_url, shared_redis):
    for server in shared_cluster.servers:
        await refusal(server.url, StoreError, r"redis\+cluster://")
    await refusal(f"redis+cluster://{shared_redis.address}", StoreError, "not a Cluster")


async def test_a_cluster_holds_a_job_and_a_pool_on_different_shards(shared_cluster, cluster_url, closing):
    assert shared_cluster.server_of("{job:job}") is not shared_cluster.server_of("{pool:pool}")
    await exercise(cluster_url)
    assert (await closing(await open_redis(cluster_url)).info()).memory > 0


async def persist(attempt):
    for _ in range(100):
        with suppress(StoreUnavailable):
            return await attempt()
        await asyncio.sleep(0.1)
    pytest.fail("the new primary was never found")


async def test_sentinel_leads_to_the_new_primary_after_a_failover(closing):
    with RedisSentinel(sentinels=1, password=PASSWORD) as group:
        await exercise(group.url)
        await refusal(group.url.replace("s3cr3t", "s3cr3t2"), StoreError, "refused access")
        first = await start_job(closing(await open_redis(group.url)))
        (claim,) = await first.claim(entries=entries("a"), items=lines("1"))

        group.primary.call("CONFIG SET", "maxmemory", 1)
        assert (await first.job.take("out", "reader", 100)).items == [b"1"], "a full primary still drains"

        await asyncio.to_thread(group.failover)
        batch = first.batch(commits=[commit(claim, items=lines("2"))])
        assert not (await persist(lambda: first.job.exchange(batch))).rolled_back
        assert await persist(lambda: logged(first.job)) == ["1", "2"]


async def test_a_clusters_new_primary_is_found_though_the_old_one_only_went_silent(closing):
    with RedisCluster(replicas=True) as cluster:
        primary = cluster.server_of("{job:job}")
        await start_job(closing(await open_redis(cluster.url)))
        job = closing(await persist(lambda: open_redis(cluster.url, timeout=1))).job("job")
        await eventually(lambda: cluster.replica_of[primary].call("DBSIZE") == primary.call("DBSIZE"))
        primary.freeze()
        cluster.replica_of[primary].call("CLUSTER FAILOVER", "TAKEOVER")
        assert (await persist(job.read)).state == "running"


@pytest.mark.parametrize(("value", "advice"), [(FORMAT + 1, "Upgrade crawler"), ("text", "Set redis.namespace")])
async def test_a_newer_or_foreign_format_is_refused(shared_redis, redis_url, value, advice):
    shared_redis.call("SET", "crawler:format", value)
    await refusal(redis_url, StoreError, advice)


async def test_namespaces_share_nothing(shared_redis, redis_url, closing):
    await start_job(closing(await open_redis(redis_url, namespace="one")))
    assert await closing(await open_redis(redis_url, namespace="two")).jobs() == []
    assert {key.partition(":")[0] for key in shared_redis.call("KEYS", "*")} == {"one", "two"}
