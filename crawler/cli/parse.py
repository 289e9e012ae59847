"""`crawler parse`."""

import sys
import traceback
from argparse import ArgumentParser, Namespace

from msgspec import json

from crawler.base.errors import Banned, CrawlerError, Retry
from crawler.cli.options import add_arguments, overrides_of, pairs
from crawler.settings import Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a name from `crawler list`, or path/to/file.py[:Class]")
    parser.add_argument("file", metavar="FILE", help="the saved page; - is standard input")
    parser.add_argument("--url", required=True, help="where the page came from")
    parser.add_argument("--callback", "-c", metavar="NAME", help="by default, the one that a start page gets")
    parser.add_argument("--status", metavar="N", type=int, default=200, help="that the page came with; default 200")
    parser.add_argument("--links", action="store_true", help="list the requests that it yields, on standard error")
    add_arguments(parser)


async def main(args: Namespace, settings: Settings) -> int:
    from contextlib import redirect_stdout

    from crawler.base.logs import get_logger
    from crawler.engine.running.plan import make_spider
    from crawler.testing import make_response, run_callback_async, saved_page

    # What a spider prints must not end up among its items.
    with redirect_stdout(sys.stderr):
        spider = make_spider(args.spider, pairs(args.arguments, "-a"), args.config, overrides_of(args))
        if args.file == "-":
            response = make_response(sys.stdin.buffer.read(), args.url, status=args.status)
        else:
            response = saved_page(args.file, args.url, status=args.status)
        name = args.callback or "parse"
        known = callable(getattr(spider, name, None))
        try:
            result = await run_callback_async(spider, response, args.callback)
        except Banned as ban:
            raise CrawlerError(f"{args.file} is a block page: {ban.reason}") from None
        except Retry as retry:
            raise CrawlerError(f"{args.file} gives no items, and a crawl would fetch it again: {retry}") from None
        except CrawlerError as error:
            if not known:
                raise
            raise CrawlerError(f"{name} failed on {args.file}: {error}") from None
        except Exception as error:
            raise CrawlerError(f"{name} failed on {args.file}:\n{_trace(error)}") from None
    sys.stdout.buffer.writelines(json.encode(item) + b"\n" for item in result.items)
    for request in result.requests if args.links else ():
        print(request.method, request.url, file=sys.stderr)
    get_logger().info("Parsed", items=len(result.items), requests=len(result.requests), skipped=len(result.skipped))
    return 0


def _trace(error: Exception) -> str:
    return "".join(traceback.format_exception(error)).rstrip()
