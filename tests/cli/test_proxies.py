"""`crawler proxies`."""

import pytest

from crawler.broker import admin
from crawler.broker.notes import Cooldown
from crawler.broker.replica import DAY, PoolReplica
from crawler.broker.sources import store_listing
from crawler.proxies import parse_proxy
from crawler.sandbox import Sandbox, Shop
from crawler.settings import load_settings
from crawler.store import open_store
from crawler.store.pool import PoolBatch
from crawler.store.sqlite import SqliteStore
from tests.support.crawls import every, well_behaved
from tests.support.runs import wait_until


def listed(crawls):
    return crawls.command("proxies", "list", "--json", status=0).json()


def test_proxies_are_added_and_removed_by_every_kind_of_name(local, cli):
    cli.write("a.txt", "127.0.0.1:1:ann:secret-a tier=datacenter country=fr\n127.0.0.1:2:bob:secret-b\n127.0.0.1:3\n")
    cli.write("b.txt", "127.0.0.1:7\n")
    words = ("a.txt", "b.txt", "-", "cy:secret-c@127.0.0.1:5", "--tier", "mobile", "--country", "DE")
    cli("proxies", "add", *words, stdin="127.0.0.1:4:di:secret-d\n127.0.0.1:6\n", status=0)
    rows = {int(row["label"].partition("#")[0][-1]): row for row in listed(local)}
    assert [(rows[port]["tier"], rows[port]["country"]) for port in (1, 2)] == [("datacenter", "fr"), ("mobile", "de")]

    assert "matches" in cli("proxies", "remove", "a.txt", "eve:secret-e@127.0.0.1:9", status=2).stderr
    (cli.folder / "b.txt").unlink()
    names = (rows[1]["label"], rows[2]["id"], "127.0.0.1:4", "127.0.0.1:5:cy:secret-c", "./b.txt")
    assert cli("--json", "proxies", "remove", *names, status=0).json() == {"removed": 5}
    assert cli("proxies", "--json", "remove", "--all", status=0).json() == {"removed": 2}
    assert not any("secret-" in run.stdout + run.stderr for run in cli.runs)


@pytest.mark.parametrize("crawls", ["redis", "simulated"], indirect=True)
def test_an_unbanned_exit_goes_back_to_work_in_a_running_crawl(crawls):
    with Sandbox(Shop(10_000), proxies=4) as sandbox:
        sandbox.shop.banned.add(ip := sandbox.exits[0])
        crawls.start("Products", sandbox, count=500, settings={"proxies.interval": 0.3})
        wait_until(lambda: sandbox.record.verdicts["banned"] and crawls.quarantined())
        sandbox.shop.banned.clear()
        before = sandbox.record.hits_by_ip[ip]
        assert crawls.command("proxies", "unban", "--site", sandbox.url, "--json", status=0).json()["unbanned"] == 1
        wait_until(lambda: sandbox.record.hits_by_ip[ip] > before)


async def test_unban_keeps_to_its_proxies_and_its_site():
    store = await SqliteStore.open(None)
    pool, replica = store.pool("default"), PoolReplica()
    await admin.add_listings(pool, listings := await admin.read_listings(["127.0.0.1:1", "127.0.0.1:2"], None))
    await replica.sync(pool)
    rest = Cooldown("ban", "status 403", 0, replica.clock.now() + DAY)
    for (proxy,) in listings.values():
        replica.dead.put(proxy.id, rest)
        for number in range(300):
            replica.bans.put(f"{proxy.id} site{number}.test", rest)
    await replica.sync(pool)
    assert await admin.unban(pool, [], "www.site7.test") == (2, 0)
    assert await admin.unban(pool, ["127.0.0.1:1"]) == (299, 1)
    assert await admin.unban(pool, []) == (299, 1)
    await store.close()


async def test_a_new_list_keeps_the_figures_of_the_proxies_that_stay_and_no_others(crawls):
    place = {"redis.url": crawls.redis} if crawls.redis else {"engine.state_dir": str(crawls.cli.folder)}
    first, second, third = (parse_proxy(f"127.0.0.1:{port}") for port in (1, 2, 3))
    store = await open_store(load_settings(overrides=place, environ={}))
    pool = store.pool("default")
    await store_listing(pool, "vendor", [first, second])
    await pool.exchange(PoolBatch("", 0, samples=[(first.id, b"1"), (second.id, b"2")]))
    await store_listing(pool, "vendor", [second, third])
    assert (await pool.read()).samples == {second.id: b"2"}
    await store.close()


def test_check_tells_working_from_dead_and_refused_and_learns_ips(simulated):
    with Sandbox(proxies=5) as sandbox:
        sandbox.farm[1].ip = sandbox.farm[0].ip
        sandbox.farm[2].kill()
        sandbox.shop.banned.add(sandbox.exits[3])
        simulated.cli.write("list.txt", "\n".join([*sandbox.proxies, sandbox.gateway.url]))
        check = ("proxies", "check", "--url", sandbox.url + "ip", "--json")
        probes = simulated.command(*check, "--proxies", "list.txt", status=0).json()
        assert [probe["result"] for probe in probes] == ["ok", "ok", "dead", "refused", "ok", "ok"]
        assert probes[3]["status"] == 403
        rows, ips = listed(simulated), sandbox.exits
        assert [row["exit_ip"] for row in rows] == [ips[0], ips[0], None, None, ips[4], None]
        assert rows[2]["reason"] == probes[2]["reason"] != ""

        simulated.command(*check, rows[2]["id"], status=1)
        sandbox.farm[2].revive()
        simulated.command(*check, rows[2]["id"], status=0)
        assert listed(simulated)[2]["state"] == "free"


def test_check_beside_a_crawl_keeps_the_promises_and_the_bans(local):
    with Sandbox(Shop(100, latency=0.1), proxies=5) as sandbox:
        sandbox.shop.soft_banned.add(sandbox.exits[0])
        settings = {"proxies.interval": 0.4, "proxies.strikes": 1, "bans.second_opinion": False}
        run = local.start("Products", sandbox, "--keep-alive", count=40, settings=settings)
        wait_until(lambda: sandbox.record.captchas and local.quarantined())
        sandbox.shop.soft_banned.clear()
        probes = local.command("proxies", "check", "--url", sandbox.url + "echo", "--json", status=0).json()
        wait_until(lambda: sum(visit.verdict == "ok" for visit in sandbox.record.visits_to("/product")) >= 40)
        run.signal(15)
        run.wait()
    assert [probe["exit_ip"] for probe in probes] == sandbox.exits
    assert [row["exit_ip"] for row in local.quarantined()] == sandbox.exits[:1]
    assert local.ids() == every(40)
    assert well_behaved(sandbox.record)
    assert sandbox.record.min_gap > 0.2


@pytest.mark.parametrize("strategy", ["modulo", "ring"])
def test_check_keeps_to_a_fixed_shard_and_leaves_it_as_it_was(cli, strategy):
    with Sandbox(proxies=6) as sandbox:
        sandbox.write_proxies(cli.folder / "list.txt")
        check = ("proxies", "check", "--url", sandbox.url + "ip", "--proxies", "list.txt", "--json")
        env = {"CRAWLER_PROXIES_STRATEGY": strategy, "CRAWLER_PROXIES_DIRECT": "true"}
        shards = [cli(*check, "-s", f"proxies.shard={place}/2", env=env, status=0).json() for place in (0, 1)]
    assert sorted(probe["exit_ip"] for probes in shards for probe in probes) == sorted(sandbox.exits)
    assert sandbox.record.requests == 6
