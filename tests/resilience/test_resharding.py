"""A crawl on a Redis Cluster whose slots are moved under it."""

import subprocess

from redis.crc import key_slot

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import Crawls, every
from tests.support.mishaps import repeats
from tests.support.runs import wait_until
from tests.support.servers import RedisCluster, need


def test_a_crawl_rides_through_rebalancing(cli):
    with RedisCluster() as cluster, Sandbox(Shop(150), proxies=10) as sandbox:
        # A name and a pool in the first slots, so that moving a few slots moves them.
        first, second, _ = cluster.servers
        job = next(f"j{n}" for n in range(10**5) if key_slot(f"job:j{n}".encode()) < 50)
        pool = next(f"p{n}" for n in range(10**5) if key_slot(f"pool:p{n}".encode()) < 50)
        crawls = Crawls(cli, cluster.url)
        run = crawls.start("Catalogue", sandbox, "--job", job, settings={"site.rate": 40, "proxies.pool": pool})
        wait_until(lambda: sandbox.record.requests >= 10)
        weights = [f"{server.call('CLUSTER MYID')}={weight}" for server, weight in ((first, 0.98), (second, 1.02))]
        rebalance = ["rebalance", first.address, "--cluster-threshold", "1", "--cluster-pipeline", "1"]
        subprocess.run([need("redis-cli"), "--cluster", *rebalance, "--cluster-weight", *weights], check=True)
        assert second.call("EXISTS", f"crawler:{{job:{job}}}") and first.call("KEYS", "crawler:{*") == []
        run.wait(status=0)
    assert crawls.ids() == every(150)
    assert not repeats(sandbox.record)
