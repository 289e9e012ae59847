"""Redis as people run it: resharded, behind one address, with a thin INFO, and with options in its URL."""

import asyncio
import shlex
import subprocess

import pytest

from crawler.base.errors import StoreError, StoreUnavailable
from crawler.store.job import End
from crawler.store.pool import Booking, Write
from crawler.store.redis.clients import make_clients
from tests.support.runs import eventually
from tests.support.servers import Link, RedisCluster, RedisServer, free_port, need
from tests.support.stores import HOUR, Tenant, commit, counts, entries, lines, logged, open_redis, start_job

ROOT = "crawler:{job:job}"


async def test_scripts_declare_every_key_but_lanes_and_backlogs(shared_redis, redis_url, closing):
    store = closing(await open_redis(redis_url))
    with shared_redis.client(encoding_errors="replace") as client, client.monitor() as monitor:
        first = await start_job(store)
        (claim,) = await first.claim(entries=entries("ab", session="s"), notes=[("nodes", "a", b"1")])
        await first.commit(commit(claim, End.FAILED, items=lines("1")), counters=[("a", 1)], leave=True)
        await first.job.acknowledge("out", "reader", (await first.job.take("out", "reader", 100)).batch, 0)
        await first.job.retry()
        await first.job.delete()
        tenant = await Tenant(store.pool("pool"), "first").live()
        await tenant.ask("a", spacing=1)
        await tenant.send(writes=[Write("a", b"1", HOUR)], bookings=[Booking("other", 1, 1)], samples=[("a", b"1")])
        shared_redis.call("ECHO", "the-end")
        declared, undeclared = set(), set()
        while (seen := monitor.next_command())["command"] != "ECHO the-end":
            keys = {word for word in seen["command"].split() if word.startswith("crawler:{")}
            if seen["client_type"] == "lua":
                undeclared |= keys - declared
            elif seen["command"].startswith("EVAL"):
                declared = keys
    assert {key.removeprefix(ROOT).split(":")[1] for key in undeclared} == {"lane", "backlog"}


async def test_a_batch_waits_while_its_slot_moves_and_is_then_applied_whole(closing):
    with RedisCluster() as cluster:
        source = cluster.server_of(ROOT)
        target = next(server for server in cluster.servers if server is not source)
        first = await start_job(closing(await open_redis(cluster.url, timeout=60)))
        (claim,) = await first.claim(1, entries=entries("ab"))
        slot, new_owner = source.call("CLUSTER KEYSLOT", ROOT), target.call("CLUSTER MYID")
        target.call("CLUSTER SETSLOT", slot, "IMPORTING", source.call("CLUSTER MYID"))
        source.call("CLUSTER SETSLOT", slot, "MIGRATING", new_owner)
        sending = asyncio.create_task(first.commit(commit(claim, entries=entries("bc"), items=lines("1"))))

        def turned_away():
            errors = [server.call("INFO", "errorstats").get("errorstat_TRYAGAIN") for server in (source, target)]
            return sum(error["count"] for error in errors if error)

        # The root goes first: a script that trusted it alone would then run beside none of its other keys.
        for keys in ([], [ROOT], source.call("KEYS", f"{ROOT}:*")):
            if keys:
                source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)
            before = turned_away()
            await eventually(lambda before=before: sending.done() or turned_away() > before + 1)
            assert not sending.done()
        for server in (target, source):
            server.call("CLUSTER SETSLOT", slot, "NODE", new_owner)
        await sending
        assert await counts(first.job) == {"pending": 2, "done": 1, "items": 1}
        assert await logged(first.job) == ["1"]


async def test_a_failover_behind_one_address_is_followed(closing):
    with RedisServer() as old, RedisServer() as new, Link(old.port) as address:
        store = closing(await open_redis(old.url_through(address)))
        await asyncio.gather(*(store.jobs() for _ in range(5)))
        old.call("REPLICAOF", "127.0.0.1", new.port)
        address.target = new.port
        with pytest.raises(StoreUnavailable):
            await store.pool("pool").beat("first", 2**50)
        await asyncio.gather(*(store.pool("pool").beat(f"member{n}", 2**50) for n in range(5)))
        assert new.call("ZCARD", "crawler:{pool:pool}:members") == 5


@pytest.mark.parametrize("report", [{"used_memory": 7}, {"maxmemory": 7}, {}])
@pytest.mark.parametrize("url", ["redis", "cluster"], indirect=True)
async def test_a_thin_info_is_enough(url, report, closing, monkeypatch):
    async def info(*_, target_nodes=None):
        return {"a:1": report} if target_nodes else report

    for client in ("Redis", "RedisCluster"):
        monkeypatch.setattr(f"redis.asyncio.{client}.info", info)
    assert await closing(await open_redis(url)).info() == ("redis", report.get("used_memory", 0), [])


@pytest.mark.parametrize("cap", ["", "?max_connections=2"])
@pytest.mark.parametrize("url", ["redis", "cluster"], indirect=True)
async def test_calls_beyond_the_cap_on_connections_wait_their_turn(url, cap, closing):
    store = closing(await open_redis(url + cap, timeout=60))
    assert await asyncio.gather(*(store.jobs() for _ in range(150))) == [[]] * 150


async def test_the_cap_on_connections_is_kept(closing):
    with RedisServer() as server:
        store = closing(await open_redis(f"{server.url}?max_connections=2&client_name=ours"))
        await asyncio.gather(*(store.jobs() for _ in range(20)))
        assert [client["name"] for client in server.call("CLIENT LIST")].count("ours") == 2


def test_the_options_of_a_sentinel_or_a_cluster_have_their_types():
    query = "?ssl_check_hostname=false&max_connections=7&health_check_interval=3"
    cluster, sentinel = make_clients(f"rediss+cluster://a,b{query}"), make_clients(f"rediss+sentinel://a,b/s{query}")
    assert (cluster.connections, sentinel.connections) == (7, 7)
    assert cluster.client.get_connection_kwargs()["ssl_check_hostname"] is False
    for client in (sentinel.client, *sentinel.sentinel.sentinels):
        assert client.connection_pool.make_connection().check_hostname is False


async def test_a_plain_self_made_authority_is_trusted_and_each_refusal_gets_its_own_advice(tmp_path, closing):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for words in (
        f"req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {key} -subj /CN=localhost -keyout redis.key -out redis.csr",
        "x509 -req -in redis.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out redis.pem",
    ):
        (tmp_path / "names").write_text("subjectAltName=DNS:localhost")
        subprocess.run([need("openssl"), *shlex.split(words)], cwd=tmp_path, check=True, capture_output=True)
    server = RedisServer()
    files = {"tls-cert-file": tmp_path / "redis.pem", "tls-key-file": tmp_path / "redis.key"}
    server.config |= files | {"tls-port": (port := free_port()), "tls-auth-clients": "no"}
    authority = f"ssl_ca_certs={tmp_path / 'ca.pem'}"
    with server:
        closing(await open_redis(f"rediss://localhost:{port}?{authority}"))
        closing(await open_redis(f"rediss://127.0.0.1:{port}?{authority}&ssl_check_hostname=false"))
        for url, advice in {
            f"rediss://localhost:{port}": "ssl_ca_certs=FILE",
            f"rediss://127.0.0.1:{port}?{authority}": "ssl_check_hostname=false",
            f"rediss://localhost:{port}?{authority}&ssl_include_verify_flags=VERIFY_X509_STRICT": "ssl_exclude_verify",
        }.items():
            with pytest.raises(StoreError, match=advice):
                await open_redis(url)
