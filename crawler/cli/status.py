"""Show jobs, nodes and pools, and why each job goes no faster."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec import json, structs

from crawler.base.commands import store_flags
from crawler.base.errors import StoreError, UsageError
from crawler.cli.options import overrides_of
from crawler.cli.tables import table
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.monitor.watcher import Snapshot, Watcher

_PERIOD = 2.0
_CLEAR = "\x1b[H\x1b[2J"


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="only this job, or this spider's latest, in detail")
    parser.add_argument("--job", dest="named", metavar="JOB", help="the same")
    parser.add_argument("--watch", action="store_true", help="show it again every 2 s; with --json, a line each time")


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.monitor.connection import Connection
    from crawler.monitor.watcher import Watcher

    async with aclosing(Connection(settings)) as connection:
        watcher = Watcher(connection, store_flags(settings, args.config, overrides_of(args)))
        while True:
            snapshot = await watcher.snapshot()
            try:
                if not (snapshot.store.up or args.watch):
                    raise StoreError(snapshot.store.error)
                text = await _report(watcher, snapshot, args)
            except StoreError:
                if not args.watch:
                    raise
            else:
                print(_CLEAR + text if args.watch and not args.json and sys.stdout.isatty() else text, flush=True)
            if not args.watch:
                return 0
            await asyncio.sleep(_PERIOD)


async def _report(watcher: "Watcher", snapshot: "Snapshot", args: Namespace) -> str:
    from crawler.engine.running.plan import dated
    from crawler.monitor.text import describe

    name, failures = args.job or args.named, None
    if name and snapshot.store.up:
        named = [job for job in snapshot.jobs if job.name == dated(name)]
        job = max(
            named or [job for job in snapshot.jobs if job.spider == name], key=lambda job: job.created, default=None
        )
        if not job:
            raise UsageError(f"There is no job {name!r} in {snapshot.store.label}. `crawler jobs list` names them.")
        snapshot = structs.replace(snapshot, jobs=[job], pools=[p for p in snapshot.pools if p.name == job.pool])
        failures = (await watcher.failures(job.name)).summary
    if not args.json:
        return describe(snapshot, failures, table) + ("\n" if args.watch else "")
    data = json.encode(structs.asdict(snapshot) | ({"failures": failures} if failures else {}))
    return (data if args.watch else json.format(data)).decode()
