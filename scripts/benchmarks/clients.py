"""Other people's clients on the pool: through `crawler serve`, and Scrapy with the add-on."""

import json
import shutil
import socket
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from urllib.parse import urlsplit

from benchmarks.children import BenchError, Child
from benchmarks.report import Figure
from benchmarks.rig import CONTENDERS, PAGE_SIZE, UNPACED, Options, Rig, open_rig
from crawler.sandbox import Sandbox, Shop

Listener = tuple[Child, str]
"""A proxy's process, and its URL."""


def _listening(rig: Rig, name: str, port: int, *command: object) -> Listener:
    def is_open() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    child = rig.start(name, *command)
    child.run_until(is_open)
    return child, f"http://127.0.0.1:{port}"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _start_serve(rig: Rig, *words: str) -> Listener:
    words += ("--proxies", "proxies.txt", *(("--redis", rig.redis.url) if rig.redis else ()))
    words += tuple(f"--set={key}={value}" for key, value in UNPACED.items())
    return _listening(
        rig, "serve", port := _free_port(), sys.executable, "-m", "crawler", "serve", "--port", port, *words
    )


def _start_tinyproxy(rig: Rig) -> Listener:
    if not (program := shutil.which("tinyproxy")):
        raise BenchError("tinyproxy is not installed.")
    port, upstream = _free_port(), urlsplit(rig.sandbox.proxies[0]).netloc
    (rig.folder / "tinyproxy.conf").write_text(
        f"Port {port}\nListen 127.0.0.1\nLogLevel Error\nUpstream http {upstream}\n"
    )
    return _listening(rig, "tinyproxy", port, program, "-d", "-c", "tinyproxy.conf")


def _compare(rig: Rig, case: str, mode: str, site: str, count: int, proxies: dict[str, Listener]) -> Iterator[Figure]:
    before = {name: child.cpu() for name, (child, _) in proxies.items()}
    urls = [rig.sandbox.proxies[0], *(url for _, url in proxies.values())]
    client = rig.start("client", sys.executable, CONTENDERS / "proxy_client.py", mode, f"{site}product/1", count, *urls)
    client.finish()
    bare, *medians = json.loads(client.output)
    for (name, (child, _)), median in zip(proxies.items(), medians, strict=True):
        target = ("under", 2) if (case, name) == ("warm tunnel", "serve") else None
        yield Figure(f"{case}: {name} adds", median - bare, "ms", target)
        yield Figure(f"{case}: {name}, CPU a request", (child.cpu() - before[name]) / count * 1000, "ms")


def serve(options: Options, run: int) -> Iterator[Figure]:
    """What `crawler serve` and tinyproxy add to a request for a 30 KB page, each in front of the sandbox's proxies.

    One client asks through each in turn, and through a sandbox proxy alone, whose median is taken off theirs.
    Plain requests each have a new connection, as tinyproxy keeps none. Redis's CPU is not counted.
    Interception is measured only where the extra `serve` is installed.
    """
    count, shop = 100 if options.quick else 1000, Shop(1, page_size=PAGE_SIZE, latency=0)
    with open_rig(shop, options.store, proxies=60) as rig, Sandbox(shop, proxies=0, keep_visits=False) as plain:
        proxies = {"serve": _start_serve(rig), "tinyproxy": _start_tinyproxy(rig)}
        yield from _compare(rig, "warm tunnel", "warm", rig.sandbox.url, count * 2, proxies)
        yield from _compare(rig, "new tunnel", "fresh", rig.sandbox.url, count // 2, proxies)
        yield from _compare(rig, "plain http", "fresh", plain.url, count, proxies)
        proxies["serve"][0].stop()
        if find_spec("cryptography") and (trusted := rig.sandbox.ca_file):
            intercepting = _start_serve(rig, "--intercept")
            trusted.write_bytes(trusted.read_bytes() + (rig.folder / ".crawler/serve-ca.pem").read_bytes())
            yield from _compare(rig, "intercepted", "warm", rig.sandbox.url, count, {"serve": intercepting})


def addon(options: Options, run: int) -> Iterator[Figure]:
    """Three Scrapy processes with the add-on, on 60 exits at a 1 s interval, with 100 ms of latency.

    They have a new project's settings, and share 1,800 URLs. The shop bans an IP's sixth request in 4.5 s, and
    site.rate is off. As in `pool`, it is judged on a steady stretch: without the first and the last 3 s.
    """
    exits, count = 60, 360 if options.quick else 1800
    folders = list(options.peers.parents[1].glob("lib/*/site-packages")) if options.peers else []
    if not (folders or find_spec("scrapy")):
        raise BenchError("This measure needs Scrapy: leave out --no-peers.")
    shop = Shop(count, page_size=PAGE_SIZE, latency=0.1, limit=(5, 4.5))
    with open_rig(shop, options.store, exits, keep_visits=True) as rig:
        ours = {"proxies.sources": "proxies.txt", "site.rate": 0, "redis.url": rig.redis and rig.redis.url}
        command = (sys.executable, CONTENDERS / "scrapy_addon.py", rig.sandbox.url)
        children = [rig.start(f"scrapy-{n}", *command, n, 3, count, json.dumps(ours), *folders) for n in (1, 2, 3)]
        for child in children:
            child.finish()
        (rig.folder / "items.jsonl").write_bytes(b"".join(one.read_bytes() for one in rig.folder.glob("items-*.jsonl")))
        rig.check_items(children[0], count)
    record = rig.sandbox.record
    visits = record.visits_to("/product/")
    first, last = visits[0].arrived, visits[-1].arrived
    margin = 1 if options.quick else 3
    seconds = int(last - first) - 2 * margin
    rate = sum(0 <= visit.arrived - first - margin < seconds for visit in visits) / seconds
    yield Figure("pages a second", rate)
    yield Figure("of the ceiling", rate / exits * 100, "%", ("at least", 90))
    # The last wave of requests takes an interval too.
    yield Figure("of the ceiling, first page to last", count / (last - first + 1) / exits * 100, "%")
    yield Figure("bans", record.bans, "", ("at most", 0), every_run=True)
    yield Figure("overlaps on one exit", record.overlaps, "", ("at most", 0), every_run=True)
