"""`crawler demo`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import aclosing
from typing import TYPE_CHECKING

from crawler.cli.options import add_outputs, overrides_of, process_count
from crawler.cli.reports import report
from crawler.cli.tables import table
from crawler.settings import Settings

if TYPE_CHECKING:
    from crawler.demo.stage import Stage
    from crawler.engine.jobs.summary import Summary
    from crawler.engine.running.stopping import Stopper
    from crawler.store import Store

_KEPT_PRODUCTS = 100_000


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--spider", choices=("wildberries", "ozon", "avito"), help="run it on a look-alike of its site")
    parser.add_argument("--watch", action="store_true", help="watch a shop's prices over four editions")
    parser.add_argument("--keep-alive", "--keep", action="store_true", help="go on crawling until Ctrl-C")
    parser.add_argument("--processes", metavar="N", type=process_count, help="default 3; with --watch, 1")
    add_outputs(parser)
    parser.set_defaults(prepare=_ignore_own_settings)


def _ignore_own_settings(args: Namespace) -> None:
    """The user's settings are for real sites. Child processes inherit the variables, so those are removed."""
    args.config = args.config or os.devnull
    for name in [name for name in os.environ if name.startswith("CRAWLER_") and not name.startswith("CRAWLER_LOG_")]:
        del os.environ[name]


async def main(args: Namespace, settings: Settings) -> int:
    from msgspec.structs import replace

    from crawler.base.logs import get_logger
    from crawler.cli.demo_watch import show_watching
    from crawler.cli.progress import run_with_progress
    from crawler.demo.stage import PROXIES, staged
    from crawler.engine.running.plan import target_of
    from crawler.engine.running.stopping import Stopper
    from crawler.monitor.connection import Connection
    from crawler.monitor.server import serve

    if args.watch:
        return await show_watching(args)
    args.processes = args.processes or 3
    log, stopper = get_logger(), Stopper(owns_process=True)
    stopper.listen()
    async with (
        staged(args.spider, args.config, overrides_of(args)) as stage,
        aclosing(Connection(stage.settings)) as connection,
        serve(connection, "127.0.0.1", 0, None) as page,
    ):
        log.info(f"Live page: {page}")
        log.info("Crawling a sandbox", shop=stage.sandbox.url, proxies=PROXIES, processes=args.processes)
        outputs = [*stage.plan.outputs, *map(target_of, (*args.output, *args.overwrite))]
        plan = replace(
            stage.plan, outputs=outputs, overwrite=[*map(target_of, args.overwrite)], processes=args.processes
        )
        summary, status = await run_with_progress(plan, stopper)
        if stopper.asked.is_set() or not summary:
            return status or 1
        kept = await _report(stage, summary, await connection.store(), page, args)
        if not args.keep_alive:
            return 0 if kept else 1
        log.info(f"Crawling on until Ctrl-C. Live page: {page}")
        await _crawl_on(stage, await connection.store(), args.processes, stopper)
        return stopper.status


async def _report(stage: "Stage", summary: "Summary", store: "Store", page: str, args: Namespace) -> bool:
    from crawler.demo.audit import audit
    from crawler.monitor.proxies import proxy_rows

    quarantined = sum(bool(row["quarantined"]) for row in await proxy_rows(store, stage.settings.proxies.pool))
    checks = audit(stage, summary, quarantined)
    kept = all(check.kept for check in checks)
    data = {
        "ok": kept,
        "checks": [check._asdict() for check in checks],
        "crawler": vars(summary) | {"quarantined": quarantined},
        "shop": stage.sandbox.record.summary() | {"products": stage.expected},
        "monitor": page,
    }
    rows = [(*check[:3], "ok" if check.kept else "BROKEN") for check in checks]
    closing = "The shop's record agrees." if kept else "The shop's record DISAGREES with the promises."
    text = f"\n{table(('PROMISE', 'THE CRAWLER', 'THE SHOP', ''), rows)}\n\n"
    text += f"{summary.pages:,} pages in {summary.seconds:.1f} s. {closing}"
    report(args.json, data, text, sys.stderr if "-" in (*args.output, *args.overwrite) else sys.stdout)
    return kept


async def _crawl_on(stage: "Stage", store: "Store", processes: int, stopper: "Stopper") -> None:
    """One job after another, of which only the last two are kept."""
    from msgspec.structs import replace

    from crawler.cli.progress import run_with_progress
    from crawler.engine.jobs.control import all_jobs

    stage.sandbox.shop.products = _KEPT_PRODUCTS
    while not stopper.asked.is_set():
        for state in (await all_jobs(store))[:-1]:
            await store.job(state.name).delete()
        await run_with_progress(replace(stage.plan, outputs=[os.devnull], processes=processes), stopper)
