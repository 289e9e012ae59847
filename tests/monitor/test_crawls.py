"""The commands, against real crawls of the sandbox shop."""

import json
import re
import shlex
import signal
import subprocess
from collections import Counter
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from crawler.monitor.metrics import HELP
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.programs import Program, free_port, need
from tests.support.runs import ROOT, wait_until

CONFIGS = ROOT / "configs"
SPIDER = """
    import time

    from crawler import Request, Spider
    from tests.support.spiders import meet_the_others

    class Shop(Spider):
        name = "shop"
        url: str = ""
        work: float = 0

        async def open(self):
            await meet_the_others()

        async def start(self):
            yield Request(self.url)

        def parse(self, response):
            yield from response.follow_all(css="a.item", callback=self.product)
            yield from response.follow_all(css="a.next")

        def product(self, response):
            until = time.process_time() + self.work
            while time.process_time() < until:
                pass
            yield {"title": response.css("h1::text").get()}
"""
UNPACED = ("--set", "site.rate=0", "--set", "proxies.interval=0")


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def start_crawl(cli, sandbox, *words, proxies="proxies.txt", output="items.jsonl"):
    if not (cli.folder / "shop.py").exists():  # An earlier crawl may be reading them.
        cli.write("shop.py", SPIDER)
        sandbox.write_proxies(cli.folder / "proxies.txt", "country=de")
    return cli.start("run", "shop.py", "-a", f"url={sandbox.url}", "--proxies", proxies, "-o", output, *words)


def start_monitor(cli, *words):
    monitor = cli.start("monitor", "--port", "0", *words)
    return wait_until(lambda: re.search(r"http://\S+/", monitor.stderr), what="the monitor's address")[0]


def await_finding(url, words):
    def found():
        jobs = json.loads(fetch(url + "api/status"))["jobs"]
        return [finding for job in jobs for finding in job["diagnosis"] if words in finding["text"]]

    return wait_until(found, what=f"the finding {words!r}")[0]


def totals(metrics, name, label):
    found = Counter()
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            if sample.name == name:
                found[sample.labels[label]] += sample.value
    return +found


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_after_three_processes_meet_bans_the_counts_equal_the_shops_record(cli, request, kind):
    store = ("--redis", request.getfixturevalue("redis_url")) if kind == "redis" else ()
    cli.together(3)
    with Sandbox(Shop(products=100), proxies=20) as sandbox:
        sandbox.shop.banned.update(sandbox.exits[:3])
        sandbox.shop.soft_banned.update(sandbox.exits[3:5])
        url = start_monitor(cli, *store)
        pace = ("--set", "site.rate=0", "--set", "proxies.interval=0.2", "--set", "proxies.strikes=1")
        start_crawl(cli, sandbox, "--processes", "3", *pace, *store).wait(status=0)
        record = sandbox.record
    refused = record.verdicts["banned"] + record.verdicts["captcha"]
    assert refused >= 5

    status = cli.run("status", "--json", *store, status=0).json()
    [job], [pool] = status["jobs"], status["pools"]
    assert (job["state"], job["done"], job["items"], job["failed"], job["queued"]) == ("done", 105, 100, 0, 0)
    assert job["attempts"] == sum(node["attempts"] for node in job["nodes"]) == record.requests
    assert job["outcomes"]["banned"] == sum(job["bans"].values()) == refused
    assert [node["state"] for node in job["nodes"]] == ["left"] * 3
    assert (pool["exits"]["quarantined"], pool["exits"]["free"]) == (5, 15)

    metrics = fetch(url + "metrics")
    assert totals(metrics, "crawler_requests_total", "outcome") == {"ok": record.requests - refused, "banned": refused}
    assert totals(metrics, "crawler_exits", "state") == {"quarantined": 5, "free": 15}

    text = cli.run("status", job["name"], *store, status=0).stdout
    assert f"refused {refused}" in text
    assert "joined" in text
    assert "secret-" not in text + metrics + json.dumps(status)


class Prometheus(Program):
    """With the configuration that is shipped, but for the target and the pace."""

    def __init__(self, target):
        super().__init__()
        config = (CONFIGS / "prometheus.yml").read_text().replace("127.0.0.1:9410", target).replace("15s", "500ms")
        (self.folder / "prometheus.yml").write_text(config.replace("alerts.yml", str(CONFIGS / "alerts.yml")))

    def command(self):
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        return [need("prometheus"), *options, f"--web.listen-address=127.0.0.1:{self.port}"]

    def ready(self):
        return "ready to receive" in self.log

    def values(self, query):
        answer = json.loads(fetch(f"http://127.0.0.1:{self.port}/api/v1/query?{urlencode({'query': query})}"))
        return [series for series in answer["data"]["result"] if series["value"][1] != "NaN"]


def test_prometheus_scrapes_a_crawl_and_every_dashboard_query_returns_data(cli):
    url = start_monitor(cli, "--per-proxy")
    with Sandbox(Shop(products=5000), proxies=20) as sandbox, Prometheus(url.split("/")[2]) as prometheus:
        sandbox.shop.banned.update(sandbox.exits[:2])
        start_crawl(cli, sandbox, "--set", "proxies.price.datacenter=1")
        assert await_finding(url, "limited by site.rate (10/s)")["text"] == "limited by site.rate (10/s) on 127.0.0.1"
        panels = json.loads((CONFIGS / "grafana-dashboard.json").read_text())["panels"]
        for query in [
            target["expr"].removesuffix(" or on() vector(0)") for panel in panels for target in panel["targets"]
        ]:
            wait_until(lambda query=query: prometheus.values(query), what=query)
        subprocess.run([need("promtool"), "check", "metrics"], input=fetch(url + "metrics").encode(), check=True)


def test_the_alert_rules_pass_their_tests_and_use_metrics_that_exist():
    subprocess.run([need("promtool"), "check", "config", CONFIGS / "prometheus.yml"], check=True)
    subprocess.run([need("promtool"), "test", "rules", CONFIGS / "alerts.test.yml"], check=True)
    assert set(re.findall(r"(?<!:)crawler_(\w+)", (CONFIGS / "alerts.yml").read_text())) <= set(HELP)


def test_a_small_pool_an_outage_and_a_lost_node_are_diagnosed_in_turn(cli):
    url = start_monitor(cli)
    with Sandbox(Shop(products=5000), proxies=6) as sandbox:
        sandbox.shop.banned.add(sandbox.exits[0])
        pace = ("--set", "site.rate=0", "--set", "proxies.interval=0.2", "--set", "cluster.lease_ttl=2")
        crawl = start_crawl(cli, sandbox, *pace)
        await_finding(url, "limited by the pool: 5 of 6 exits usable, next back in 60 min")
        assert "limited by the pool" in cli.run("status", status=0).stdout
        sandbox.shop.outage = 503
        assert re.match("site paused: .*503.* for all exits", await_finding(url, "site paused")["text"])
        crawl.kill()
        await_finding(url, "no process is working")
        await_finding(url, "1 node lost")
        assert "crawler_node_silent_seconds{" in fetch(url + "metrics")


def test_a_second_node_with_another_list_that_brings_bans_is_diagnosed(cli):
    url = start_monitor(cli)
    with Sandbox(Shop(products=5000, latency=0.1), proxies=60) as sandbox:
        start_crawl(cli, sandbox, *UNPACED, "--concurrency", "2")
        await_finding(url, "limited by engine.concurrency (2)")
        wait_until(lambda: sandbox.record.requests > 130)
        cli.write("other.txt", "\n".join(sandbox.proxies[1:]))
        start_crawl(cli, sandbox, *UNPACED, "--concurrency", "2", proxies="other.txt")
        await_finding(url, "nodes disagree about the proxy list or strategy")
        sandbox.shop.banned.update(sandbox.exits[:45], list(sandbox.record.hits_by_ip)[:2])
        await_finding(url, "bans rose after nodes joined")


def test_robots_txt_a_retry_and_a_pause_are_diagnosed_in_turn(cli):
    url, broken = start_monitor(cli), {"/robots.txt", "/product/2"}
    shop = Shop(products=3, handler=lambda visit: Reply("oops", 500) if visit.path in broken else None)
    with Sandbox(shop, proxies=3) as sandbox:
        first = start_crawl(cli, sandbox, *UNPACED, "--set", "engine.backoff=600", "--job", "first")
        await_finding(url, "waiting for robots.txt of 127.0.0.1: status 500")
        cli.run("jobs", "cancel", "first", status=0)
        first.wait()
        broken.remove("/robots.txt")
        start_crawl(cli, sandbox, *UNPACED, "--set", "engine.backoff=600", "--job", "second")
        await_finding(url, "waiting to retry 1 request")
        cli.run("jobs", "pause", "second", status=0)
        assert "crawler jobs resume second" in await_finding(url, "job paused")["remedy"]


def test_a_site_that_pushes_back_a_broken_output_and_an_emptied_pool_are_diagnosed_in_turn(cli):
    def refuse_some(visit):
        return Reply("", 429, {"Retry-After": "1"}) if pushing and visit.path.endswith("0") else None

    url, pushing = start_monitor(cli), True
    with Sandbox(Shop(products=5000, handler=refuse_some), proxies=3) as sandbox:
        start_crawl(cli, sandbox, "--set", "proxies.interval=0")
        await_finding(url, "times slower than configured: 127.0.0.1 pushed back")
        pushing, output = False, cli.folder / "items.jsonl"
        output.with_suffix(".link").symlink_to("absent/items.jsonl")
        output.with_suffix(".link").replace(output)
        await_finding(url, "1 node held up: Cannot write")
        output.unlink()
        cli.run("proxies", "remove", "proxies.txt", status=0)
        await_finding(url, "no exit can serve")


def test_a_frozen_nodes_share_is_diagnosed(cli, redis_url):
    url, words = start_monitor(cli, "--redis", redis_url), ("--redis", redis_url, "--set", "cluster.lease_ttl=2")
    with Sandbox(Shop(products=5000), proxies=1) as sandbox:
        first = start_crawl(cli, sandbox, *words)
        wait_until(lambda: sandbox.record.requests > 1)
        first.signal(signal.SIGSTOP)
        await_finding(url, "no process is working")
        start_crawl(cli, sandbox, *words, output="other.jsonl")  # The first may hold its file's lock.
        await_finding(url, "waiting for a silent node's share")


def test_a_job_that_is_held_to_another_jobs_rate_says_so(cli):
    url = start_monitor(cli)
    with Sandbox(Shop(products=5000), proxies=30) as sandbox:
        for rate in (3, 50):
            start_crawl(cli, sandbox, "--set", f"site.rate={rate}", "--job", f"at {rate}", output=f"{rate}.jsonl")
        await_finding(url, "limited by site.rate (3/s)")
        await_finding(url, "limited by the site.rate of another job")


def test_a_spider_that_computes_is_diagnosed_as_cpu_bound(cli):
    url = start_monitor(cli)
    with Sandbox(Shop(products=5000), proxies=10) as sandbox:
        start_crawl(cli, sandbox, *UNPACED, "-a", "work=0.03")
        await_finding(url, "CPU-bound")


def test_status_of_nothing_says_so_and_leaves_nothing_behind(simulated):
    assert "No jobs yet" in simulated.command("status", status=0).stdout
    assert "no job 'nope'" in simulated.command("status", "nope", status=2).stderr
    assert not (simulated.cli.folder / ".crawler").exists()


def test_with_the_store_down_status_fails_but_a_watch_goes_on(cli):
    store = ("--redis", f"redis://:hunter22@127.0.0.1:{free_port()}")
    watch = cli.start("status", "--watch", "--json", *store)
    assert "unreachable" in cli.run("status", *store, status=1).stderr
    wait_until(lambda: watch.stdout.count("\n") >= 2)
    watch.signal(signal.SIGINT)
    assert {line["store"]["up"] for line in watch.wait(status=130).items()} == {False}
    assert "hunter22" not in watch.stdout + watch.stderr


def test_the_monitor_takes_its_token_from_the_environment_and_stops_on_a_signal(cli):
    monitor = cli.start("monitor", "--port", "0", env={"CRAWLER_MONITOR_TOKEN": "sesame"})
    url = wait_until(lambda: re.search(r"http://\S+/", monitor.stderr))[0]
    with pytest.raises(OSError, match="401"):
        fetch(url + "healthz")
    assert fetch(url + "healthz?token=sesame") == "ok\n"
    monitor.signal(signal.SIGTERM)
    assert "sesame" not in monitor.wait(status=143).stderr


def test_an_empty_token_is_refused_or_warned_of(cli):
    assert "--token is empty" in cli.run("monitor", "--port", "0", "--token", "", status=2).stderr
    monitor = cli.start("monitor", "--port", "0", env={"CRAWLER_MONITOR_TOKEN": ""})
    wait_until(lambda: "asks for no token" in monitor.stderr)


def test_a_broken_callback_is_failing_everywhere_and_the_advised_commands_mend_it(cli, redis_url):
    def paste(command, status=0):
        return cli.run(*shlex.split(command)[1:], status=status)

    store = ("--redis", redis_url, "--set", "redis.namespace=other")
    url = start_monitor(cli, *store)
    with Sandbox(Shop(products=30), proxies=3) as sandbox:
        cli.write("shop.py", SPIDER.replace("until = time", "int(response.url); until = time"))
        sandbox.write_proxies(cli.folder / "proxies.txt")
        run = start_crawl(cli, sandbox, *UNPACED, *store, "--job", "Ann's job").wait(status=3)
        assert "30 × ValueError at shop.py:" in run.stdout + run.stderr
        finding = await_finding(url, "30 of 32 requests failed: ValueError at shop.py:")
        [job] = cli.run("status", "--json", *store, status=0).json()["jobs"]
        assert (job["diagnosis"], job["recent"]["success"]) == ([finding], 2 / 32)
        assert finding["text"] in cli.run("status", *store, status=0).stdout
        metrics = fetch(url + "metrics")
        assert totals(metrics, "crawler_diagnosis", "code") == {"failing": 1}
        assert totals(metrics, "crawler_job_success_ratio", "spider") == {"shop": 2 / 32}

        cli.write("shop.py", SPIDER)
        see, retry = re.findall("`(.*?)`", finding["remedy"])
        assert paste(see).stdout.count("Traceback") == 30
        assert job["commands"]["run"] in paste(retry).stdout
        paste(job["commands"]["run"] + " -o items.jsonl " + shlex.join(UNPACED))
    assert len(cli.items("items.jsonl")) == 30
    assert cli.run("status", "--json", *store, status=0).json()["jobs"][0]["diagnosis"] == []


def test_a_crawl_that_breaks_midway_and_a_site_that_hangs_get_no_advice_to_go_faster(cli):
    def codes():
        return [finding["code"] for finding in json.loads(fetch(url + "api/status"))["jobs"][0]["diagnosis"]]

    def refuse(visit):
        return Reply("bad", 400) if broken and "product" in visit.path else None

    url, broken = start_monitor(cli), False
    with Sandbox(Shop(products=5000, handler=refuse), proxies=60) as sandbox:
        start_crawl(cli, sandbox, "--set", "site.rate=30", "--set", "proxies.interval=0")
        assert "Raise site.rate" in await_finding(url, "limited by site.rate")["remedy"]
        sandbox.shop.latency = 5
        await_finding(url, "no answer from 127.0.0.1")
        assert not {"rate", "concurrency"} & set(codes())
        sandbox.shop.latency, broken = 0, True
        assert re.fullmatch(r"\d+ of the last \d+ requests failed: status 400", await_finding(url, "failed")["text"])
        assert codes()[0] == "failing" and "rate" not in codes()


def test_a_pool_that_just_matches_the_rate_is_named_with_it(cli):
    url = start_monitor(cli)
    with Sandbox(Shop(products=5000), proxies=10) as sandbox:
        start_crawl(cli, sandbox)
        assert "both raise site.rate and add proxies" in await_finding(url, "limited by")["remedy"]
