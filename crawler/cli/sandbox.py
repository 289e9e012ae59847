"""`crawler sandbox`."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from crawler.cli.reports import report
from crawler.settings import Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", default="proxies.txt", help="where to list its proxies")


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.demo.practice import HOST, PROXIES, practice
    from crawler.engine.running.stopping import Stopper

    stopper = Stopper(owns_process=True)
    stopper.listen()
    with practice(Path(args.file), partial(print, file=sys.stderr)) as sandbox:
        shop, webhook = f"http://{HOST}/", sandbox.url.replace("http:", "json:") + "webhook"
        text = (
            f"The shop is open until Ctrl-C.\n"
            f"  To crawl it:        {shop} through the {PROXIES} proxies in {args.file}\n"
            f"  To look at it:      {sandbox.url}\n"
            f"  To see a message:   --notify {webhook}"
        )
        report(args.json, {"shop": shop, "proxies": args.file, "direct": sandbox.url, "notify": webhook}, text)
        sys.stdout.flush()
        await stopper.asked.wait()
    return stopper.status
