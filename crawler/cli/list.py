"""`crawler list`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from crawler.cli.reports import report
from crawler.cli.tables import table
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.spider.loading import SpiderEntry


def configure(parser: ArgumentParser) -> None:
    """It has only the common options."""


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.base.logs import get_logger
    from crawler.spider import list_spiders

    rows = [_row(entry) for entry in list_spiders()]
    cells = [
        (row["name"], "bundled" if row["bundled"] else "./spiders", ", ".join(row["arguments"]) or "-", row["summary"])
        for row in rows
        if not row["error"]
    ]
    report(args.json, rows, table(("SPIDER", "FROM", "ARGUMENTS", "ABOUT"), cells))
    for row in rows:
        if row["error"]:
            get_logger().warning(row["error"])
    return 0


def _row(entry: "SpiderEntry") -> dict[str, Any]:
    from crawler.spider.arguments import declared_arguments

    return {
        "name": entry.name,
        "path": str(entry.path),
        "bundled": entry.bundled,
        "summary": entry.summary,
        "tier": entry.spider and entry.spider.tier,
        "arguments": [*declared_arguments(entry.spider)] if entry.spider else [],
        "error": entry.error,
    }
