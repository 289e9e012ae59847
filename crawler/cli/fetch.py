"""`crawler fetch`, and the options and steps that `shell` shares with it."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from crawler.base.errors import CrawlerError, UsageError
from crawler.cli.options import add_arguments, add_route, overrides_of, pairs
from crawler.cli.reports import printable, report, visit_store
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.engine.single import Fetched
    from crawler.spider import Spider
    from crawler.web import Request


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL")
    parser.add_argument("--headers", "-i", action="store_true", help="show the response's headers too")
    parser.add_argument("--screenshot", metavar="FILE", help="render the page, and save a picture of it as PNG")
    add_fetching(parser)


def add_fetching(parser: ArgumentParser) -> None:
    parser.add_argument("--spider", help="use its headers, tier, settings and ban rules")
    parser.add_argument("-H", dest="send", metavar="'NAME: VALUE'", action="append", default=[], help="send a header")
    parser.add_argument("--render", action="store_true", help="load the page in a browser")
    add_arguments(parser)
    add_route(parser)


def spider_of(args: Namespace) -> "Spider":
    from crawler.engine.running.plan import make_spider
    from crawler.spider import Spider

    return make_spider(args.spider or Spider, pairs(args.arguments, "-a"), args.config, overrides_of(args))


def request_of(url: str, args: Namespace) -> "Request":
    from crawler.web import Request

    if not all(":" in header for header in args.send):
        raise UsageError("-H takes 'NAME: VALUE', with a colon.")
    headers = {name.strip(): value.strip() for name, _, value in (header.partition(":") for header in args.send)}
    return Request(url, headers=headers, render=args.render or None)


async def fetch(spider: "Spider", request: "Request", screenshot: bool = False) -> "Fetched":
    from crawler.engine.single import fetch_one

    async with visit_store(spider.config, create=bool(spider.config.proxies.sources)) as store:
        return await fetch_one(store, spider, request, screenshot)


def describe(fetched: "Fetched", headers: bool = False) -> str:
    from crawler.bans.shells import is_script_shell
    from crawler.base.logs import redact_url

    response = fetched.response
    how = f"{fetched.via}, rendered" if response.rendered else fetched.via
    lines = [f"{response.status} {redact_url(response.url)} ({len(response.body):,} bytes, {how})"]
    lines += [f"{name}: {value}" for name, value in response.headers.items() if headers]
    lines.append(f"Verdict: refused: {response.verdict.reason}" if response.verdict else "Verdict: no sign of a ban")
    if response.status < 300 and not response.rendered and is_script_shell(response):
        lines.append("The page is an empty shell that JavaScript fills; try --render")
    return printable("\n".join(lines))


def _save_screenshot(png: bytes, path: str) -> None:
    if not png:
        raise CrawlerError("There is no screenshot, since the answer is not a page that a browser shows.")
    try:
        Path(path).expanduser().write_bytes(png)
    except OSError as error:
        raise UsageError(f"Cannot write the screenshot to {path}: {error.strerror}.") from None


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.base.logs import redact_url
    from crawler.download import MISSING

    args.render |= bool(args.screenshot)
    fetched = await fetch(spider_of(args), request_of(args.url, args), bool(args.screenshot))
    response = fetched.response
    if args.json:
        data = {
            "url": redact_url(response.url),
            "status": response.status,
            "via": fetched.via,
            "verdict": response.verdict and response.verdict.reason,
            "headers": {name.lower(): printable(", ".join(response.headers.getall(name))) for name in response.headers},
            "body": response.text,
        }
        report(True, data, "")
    else:
        if sys.stdout.isatty():
            print(printable("\n".join(response.text.expandtabs().splitlines())), flush=True)
        else:
            sys.stdout.buffer.write(response.body)
        print(describe(fetched, args.headers), file=sys.stderr)
    if args.screenshot:
        _save_screenshot(fetched.screenshot, args.screenshot)
    return 1 if response.verdict or (response.status >= 400 and response.status not in MISSING) else 0
