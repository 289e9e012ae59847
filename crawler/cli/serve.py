"""Run an HTTP proxy in front of the pool, for any client."""

import asyncio
import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from crawler.cli.options import add_route, overrides_of
from crawler.settings import Settings, load_settings

_DEFAULTS = {"engine.concurrency": 1000}
"""Each open tunnel holds a lease, and a crawl's default would allow too few."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="where to listen; beyond loopback it needs a token")
    parser.add_argument("--port", type=int, default=9411, help="default 9411; 0 takes any free port")
    parser.add_argument("--token", help="the password that clients give; CRAWLER_SERVE_TOKEN keeps it out of `ps`")
    parser.add_argument(
        "--intercept", action="store_true", help="pace, judge and retry https too; clients must trust serve-ca.pem"
    )
    add_route(parser)


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.base.aio import first
    from crawler.serve import serve

    settings = load_settings(spider=_DEFAULTS, config=args.config, overrides=overrides_of(args))
    given = os.environ.get("CRAWLER_SERVE_TOKEN") if args.token is None else args.token
    token = given and given.strip()
    async with serve(settings, args.host, args.port, token=token, intercept=args.intercept) as proxy:
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        lines = [f"Proxy: {proxy.url}" + (" (its password is the token)" if token else ""), f"Job: {proxy.job}"]
        lines += [f"Clients must trust {proxy.certificate}"] if proxy.certificate else []
        print("\n".join(lines), file=sys.stderr, flush=True)
        stopped_by = await first(signals.get(), asyncio.wait([proxy.running]))
        if proxy.running.done():
            proxy.running.result()
        return 128 + int(stopped_by)
