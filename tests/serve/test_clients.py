"""The command, with real clients."""

import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.request import HTTPSHandler, ProxyHandler, build_opener, urlopen

import pytest

from crawler.sandbox import Sandbox, Shop
from tests.support.crawls import Crawls, every, well_behaved
from tests.support.programs import free_port, need
from tests.support.runs import clean_environment, eventually, wait_until
from tests.support.serving import curl, start_serve

NODE = """
const [proxy, site] = process.argv.slice(1).map(text => new URL(text));
const headers = {"Proxy-Authorization": "Basic " + btoa("session-node:sesame")};
require("http").request(proxy, {method: "CONNECT", path: site.host, headers}).on("connect", (answer, socket) => {
  require("https").get(site, {socket, agent: false}, page => page.pipe(process.stdout));
}).end();
"""


def test_thirty_curls_and_a_crawl_share_thirty_exits(cli, redis_url):
    def fetch(first):
        return curl(
            url, "--cacert", cli.folder / ".crawler/serve-ca.pem", f"{sandbox.url}product/[{first}-{first + 9}]"
        )

    async def wait_for_the_curls(visit):
        """Or a quick crawl could be over before they begin."""
        if visit.path == "/page/8":
            await eventually(lambda: any(map(is_curl, sandbox.record.visits)))

    def is_curl(visit):
        return visit.headers["User-Agent"].startswith("curl")

    pace = {"proxies.interval": 0.1}
    with Sandbox(Shop(300, limit=(5, 0.35), handler=wait_for_the_curls), proxies=30, tls=True) as sandbox:
        sandbox.shop.soft_banned.update(sandbox.exits[::6])
        _, url = start_serve(cli, sandbox, "--intercept", "--redis", redis_url, settings=pace)
        crawls = Crawls(cli, redis_url)
        crawl = crawls.start("Catalogue", sandbox, settings=pace)
        wait_until(lambda: sandbox.record.visits_to("/product/"))
        with ThreadPoolExecutor(30) as threads:
            runs = list(threads.map(fetch, range(1, 301, 10)))
        crawl.wait(status=0)
    pages = "".join(run.stdout for run in runs)
    assert [int(part.partition("<")[0]) for part in pages.split("<h1>Product ")[1:]] == every(300)
    assert crawls.ids() == every(300)
    assert well_behaved(sandbox.record)
    agents = list(map(is_curl, sandbox.record.visits_to("/product/")))
    assert agents != sorted(agents), "the crawl was over before the curls began"


@pytest.mark.parametrize("intercept", [False, True], ids=["blind", "intercepted"])
def test_curl_urllib_and_node(cli, intercept):
    with Sandbox(Shop(), proxies=4, tls=True) as sandbox:
        run, url = start_serve(cli, sandbox, "--token", "sesame", *["--intercept"] * intercept)
        trusted = cli.folder / ".crawler/serve-ca.pem" if intercept else sandbox.ca_file
        proxy = url.replace("//", "//session-{}:sesame@").format
        context = ssl.create_default_context(cafile=trusted)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        opener = build_opener(ProxyHandler({"https": proxy("python")}), HTTPSHandler(context=context))
        node = [need("node"), "-e", NODE, url, sandbox.url + "ip"]
        environment = clean_environment() | {"NODE_EXTRA_CA_CERTS": str(trusted)}
        ips = [
            (
                curl(proxy("curl"), "--cacert", trusted, sandbox.url + "ip").stdout.strip(),
                opener.open(sandbox.url + "ip").read().decode().strip(),
                subprocess.check_output(node, env=environment, text=True, timeout=60).strip(),
            )
            for _ in range(2)
        ]
        run.signal(signal.SIGTERM)
        run.wait(status=143)
    assert ips[0] == ips[1] and len(set(ips[0]) & set(sandbox.exits)) == 3
    assert well_behaved(sandbox.record)
    assert not any(word in run.stderr for word in ("sesame", "secret-", "Traceback"))


def test_chromium_keeps_a_session(cli):
    playwright = pytest.importorskip("playwright.sync_api")
    with Sandbox(Shop(), proxies=3, tls=True, hosts=["shop.test"]) as sandbox, playwright.sync_playwright() as driver:
        _, url = start_serve(cli, sandbox, "--token", "sesame")
        browser = driver.chromium.launch(executable_path=need("chromium"))
        login = {"server": url, "username": "session-cart", "password": "sesame"}
        page = browser.new_context(proxy=login, ignore_https_errors=True).new_page()
        page.goto("https://shop.test/session/cart/1")
        for step in range(2, 6):
            page.click("a.next")
            page.wait_for_url(f"**/{step}")
        browser.close()
    record = sandbox.record
    assert (record.sessions_finished, record.ip_changes, record.direct_hits, len(record.hits_by_ip)) == (1, 0, 0, 1)


def test_its_traffic_bans_and_cost_are_shown(cli):
    def job():
        return cli.run("status", "--json", status=0).json()["jobs"][0]

    with Sandbox(Shop(), proxies=4) as sandbox:
        sandbox.shop.soft_banned.add(sandbox.exits[0])
        settings = {"proxies.price.datacenter": 1000, "proxies.interval": 0.2}
        run, url = start_serve(cli, sandbox, settings=settings)
        monitor = cli.start("monitor", "--port", port := free_port())
        assert curl(url, "--parallel", f"{sandbox.url}product/[1-12]").stdout.count("<h1>Product") == 12
        shown = wait_until(lambda: (now := job())["done"] == 12 and now)
        assert shown["bans"] and shown["cost"]["datacenter"] == pytest.approx(shown["bytes"]["datacenter"] / 1e6)
        assert shown["commands"]["run"].endswith("crawler serve")
        assert shown["bytes"]["datacenter"] > 12 * 4000 and [node["state"] for node in shown["nodes"]] == ["running"]
        wait_until(lambda: "Monitor:" in monitor.stderr)
        metrics = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        for name in ("bans_total", "cost_total", "traffic_bytes_total"):
            assert f'crawler_{name}{{job_name="{shown["name"]}"' in metrics
        run.signal(signal.SIGINT)
        run.wait(status=130)
    assert job()["state"] == "done"
