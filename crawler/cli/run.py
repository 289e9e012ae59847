"""`crawler run`."""

import argparse
import sys
from typing import TYPE_CHECKING

from crawler.cli.options import add_arguments, add_outputs, add_route, overrides_of, pairs, positive, process_count

if TYPE_CHECKING:
    from crawler.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a name from `crawler list`, or path/to/file.py[:Class]")
    add_arguments(parser)
    add_outputs(parser)
    add_route(parser)
    parser.add_argument("--job", metavar="NAME", help="the job to start or join; by default, by spider and arguments")
    parser.add_argument("--concurrency", metavar="N", type=positive, help="requests at once in each process")
    parser.add_argument("--processes", metavar="N", type=process_count, default=1, help="processes on this host")
    parser.add_argument("--keep-alive", action="store_true", help="when the queue is empty, wait for `jobs add`")
    parser.add_argument("--cache", action="store_true", default=None, help="keep pages on disk, and reuse them")


async def main(args: argparse.Namespace, settings: "Settings") -> int:
    from crawler.cli.progress import print_summary, run_with_progress
    from crawler.engine.running.plan import Plan, dated, target_of

    plan = Plan(
        spider=args.spider,
        arguments=pairs(args.arguments, "-a"),
        config=args.config,
        overrides=overrides_of(args),
        job=args.job and dated(args.job),
        outputs=[target_of(target) for target in (*args.output, *args.overwrite)],
        overwrite=[target_of(target) for target in args.overwrite],
        keep_alive=args.keep_alive,
        processes=args.processes,
    )
    summary, status = await run_with_progress(plan)
    if summary:
        data_on_stdout = "-" in plan.outputs
        print_summary(
            summary, plan, as_json=args.json, file=sys.stdout if args.json and not data_on_stdout else sys.stderr
        )
    return status
