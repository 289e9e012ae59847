"""Whole crawls on each kind of Redis, and on one that fills up, forgets, or fails over."""

import time

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import Crawls, every, well_behaved
from tests.support.mishaps import LIMIT, PACED, repeats
from tests.support.runs import wait_until
from tests.support.servers import RedisSentinel, RedisServer


def requests_reach(record, count):
    wait_until(lambda: record.requests >= count, what=f"{count} requests")


def test_a_redis_that_comes_back_empty_is_an_error_and_no_finished_job(cli):
    cli.together(3)
    with RedisServer() as redis, Sandbox(Shop(200), proxies=10) as sandbox:
        crawls = Crawls(cli, redis.url)
        runs = [crawls.start("Products", sandbox, "--processes", count, count=200, settings=PACED) for count in (1, 2)]
        requests_reach(sandbox.record, 50)
        redis.restart()
        for run in runs:
            assert "came back empty" in run.wait(status=1).stderr
    assert sandbox.record.direct_hits == 0


def test_a_redis_that_is_rolled_back_is_reported_and_no_item_is_lost(cli):
    with RedisServer() as redis, Sandbox(Shop(120), proxies=20) as sandbox:
        crawls = Crawls(cli, redis.url)
        run = crawls.start("Catalogue", sandbox, settings=PACED)
        requests_reach(sandbox.record, 15)
        redis.call("SAVE")
        requests_reach(sandbox.record, sandbox.record.requests + 45)
        redis.kill()
        redis.start()
        assert "rolled back" in run.wait(status=0).stderr
    assert sorted(set(crawls.ids())) == every(120)
    assert repeats(sandbox.record)


def test_a_full_redis_pauses_the_crawl_without_loss_and_an_evicting_one_gets_a_warning(cluster, redis):
    redis.call("CONFIG SET", "maxmemory-policy", "allkeys-lru")
    with Sandbox(Shop(100), proxies=20) as sandbox:
        run = cluster.start("Catalogue", sandbox, settings=PACED | {"cluster.lease_ttl": 3})
        requests_reach(sandbox.record, 20)
        assert "Set noeviction" in run.stderr
        redis.call("CONFIG SET", "maxmemory-policy", "noeviction", "maxmemory", 1)
        wait_until(lambda: "is full" in run.stderr)
        requests = sandbox.record.requests
        time.sleep(1)
        assert sandbox.record.requests == requests < 100
        redis.call("CONFIG SET", "maxmemory", 0)
        run.wait(status=0)
    assert cluster.ids() == every(100)
    assert not repeats(sandbox.record)


@pytest.mark.parametrize("how", ["kill", "forced"])
def test_a_crawl_finishes_whole_across_a_sentinel_failover(cli, how):
    with RedisSentinel(password="p@ss") as redis, Sandbox(Shop(160, limit=LIMIT), proxies=24) as sandbox:
        crawls, promoted = Crawls(cli, redis.url), redis.replica
        run = crawls.start("Catalogue", sandbox, "--processes", 2, settings=PACED)
        requests_reach(sandbox.record, 30)
        if how == "kill":
            redis.failover(synced=False)
        else:
            redis.sentinels[0].call("SENTINEL FAILOVER", redis.service)
        job = run.wait(status=0).json()["job"]
        assert promoted.call("ROLE")[0] == "master"
        assert promoted.call("HGET", f"crawler:{{job:{job}}}", "state") == "done"
    assert crawls.ids() == every(160)
    assert sandbox.record.bans == sandbox.record.direct_hits == 0


def test_a_crawl_on_a_cluster_with_its_job_and_pool_on_different_shards(cli, shared_cluster, cluster_url):
    shard_of, crawls = shared_cluster.server_of, Crawls(cli, cluster_url)
    job = next(name for name in "abcdefgh" if shard_of(f"{{job:{name}}}") is not shard_of("{pool:default}"))
    with Sandbox(Shop(120, limit=LIMIT), proxies=30) as sandbox:
        crawls.run("Catalogue", sandbox, "--processes", 2, "--job", job, settings=PACED)
    assert crawls.ids() == every(120)
    assert well_behaved(sandbox.record)


def test_a_crawl_over_tls_as_a_user_confined_to_its_namespace(cli):
    acl = "~crawler:* +@all -@admin -@dangerous +info"
    with RedisServer(tls=True, username="ann", password="s3cret/#", acl=acl) as redis, Sandbox(Shop(40)) as sandbox:
        crawls = Crawls(cli, f"{redis.url}?ssl_ca_certs={redis.ca_file}")
        run = crawls.run("Catalogue", sandbox, "--processes", 2)
    assert crawls.ids() == every(40)
    assert "s3cret" not in run.stderr + run.stdout
