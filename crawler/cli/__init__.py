"""The command line. Each command is a module with `configure(parser)` and `async main(args, settings)`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from crawler.base.commands import store_flags, with_flags
from crawler.base.errors import CrawlerError
from crawler.base.logs import StatusLine, configure_logs, get_logger, redact_argument, scrub
from crawler.base.version import __version__
from crawler.cli.options import add_common, overrides_of, redact_word

_COMMANDS = {
    "run": "run a spider; start the same command elsewhere to share the work",
    "demo": "crawl a sandbox shop with three processes, and show what the shop saw",
    "sandbox": "keep a shop and its proxies open on this host, to practise on",
    "list": "list the spiders that can be run",
    "new": "write a new spider, and its test",
    "fetch": "fetch one URL as a spider would, and print its body",
    "shell": "try selectors on a URL or a saved page",
    "parse": "print the items that a spider takes from a saved page",
    "export": "write a job's items to outputs",
    "changes": "show what changed in a history's last run, or since some time",
    "history": "show one item of a history over time",
    "status": "show jobs, nodes and the pool, and what limits them",
    "monitor": "serve a live page and Prometheus metrics",
    "serve": "run an HTTP proxy in front of the pool, for any client",
    "proxies": "add, list, remove, check and unban proxies",
    "jobs": "list, pause, resume, cancel, retry and delete jobs, and add URLs to one",
}


def _without_secrets(message: str, words: Sequence[str]) -> str:
    """argparse quotes the words that it cannot place, whole or after their `=`."""
    for before, word in zip(("", *words), words, strict=False):
        if before.startswith("--") and not word.startswith("-"):
            message = message.replace(f"{before} {word}", f"{before} {redact_argument(before, word)}")
        for part in (word, word.partition("=")[2]):
            message = message.replace(part, redact_word(part))
    return scrub(message)


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    class Parser(argparse.ArgumentParser):
        """An argument parser whose error messages show no password."""

        def error(self, message: str) -> NoReturn:
            super().error(_without_secrets(message, words))

    parser = Parser(
        prog="crawler", description="Scrape through a shared proxy pool, on one process or many.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"crawler {__version__}")
    add_common(parser, defaults=True)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        add_common(command)
        if name in words:
            import_module(f"crawler.cli.{name}").configure(command)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Scraped text may hold any character, and items on stdout are UTF-8 in every locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    args = _parser(words).parse_args(words)

    from crawler.engine.running.loop import run_loop
    from crawler.settings import load_settings

    json_logs = False
    flags: list[str] = []
    try:
        if "prepare" in args:
            args.prepare(args)
        # A spider's settings may be what makes the others consistent, so `run` loads them itself.
        overrides = overrides_of(args)
        settings = load_settings(config=args.config, overrides=overrides, checked="spider" not in args)
        configure_logs(settings.log)
        json_logs = settings.log.format == "json"
        flags = store_flags(settings, args.config, overrides)
        status: int = run_loop(import_module(f"crawler.cli.{args.command}").main(args, settings))
        sys.stdout.flush()
        return status
    except CrawlerError as error:
        StatusLine().clear()
        if json_logs:
            get_logger().error(with_flags(str(error), flags))
        else:
            print(f"crawler: {scrub(with_flags(str(error), flags))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Or Python would try to flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
