"""What the commands that look into a store share: opening it, sub-commands, and printing either way."""

from argparse import ArgumentParser
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, TextIO

from msgspec import json

from crawler.cli.options import add_common
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.store import Store


def add_actions(parser: ArgumentParser, summaries: Mapping[str, str]) -> dict[str, ArgumentParser]:
    """A parser for each sub-command, whose name is then in `action`."""
    group = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions = {}
    for name, summary in summaries.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        actions[name] = group.add_parser(name, help=summary, description=description, allow_abbrev=False)
        add_common(actions[name])
    return actions


@asynccontextmanager
async def visit_store(settings: Settings, create: bool = False) -> AsyncIterator["Store"]:
    """Without `create`, a folder that has no embedded store is not given one."""
    from crawler.monitor.connection import Connection
    from crawler.store import open_store

    if create:
        store = await open_store(settings)
        try:
            yield store
        finally:
            await store.close()
    else:
        async with aclosing(Connection(settings)) as connection:
            yield await connection.store()


def report(as_json: bool, data: object, text: str, file: TextIO | None = None) -> None:
    print(json.format(json.encode(data)).decode() if as_json else text, file=file, flush=True)


def printable(text: str) -> str:
    """Scraped text must not reach a terminal as escape sequences."""
    return text.translate({ord(char): "?" for char in set(text) if not char.isprintable() and char != "\n"})
