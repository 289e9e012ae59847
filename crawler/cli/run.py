"""`crawler run`."""

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from crawler.base.commands import store_flags
from crawler.base.errors import UsageError
from crawler.cli.options import add_arguments, add_outputs, add_route, overrides_of, pairs, positive, process_count

if TYPE_CHECKING:
    from crawler.engine.run import Result
    from crawler.engine.running.plan import Plan
    from crawler.engine.running.stopping import Stopper
    from crawler.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a name from `crawler list`, or path/to/file.py[:Class]")
    add_arguments(parser)
    add_outputs(parser)
    add_route(parser)
    parser.add_argument("--job", metavar="NAME", help="the job to start or join; by default, by spider and arguments")
    parser.add_argument("--fresh", action="store_true", help="start again, and cancel the job that would be resumed")
    parser.add_argument("--concurrency", metavar="N", type=positive, help="requests at once in each process")
    parser.add_argument("--processes", metavar="N", type=process_count, default=1, help="processes on this host")
    parser.add_argument("--keep-alive", action="store_true", help="when the queue is empty, wait for `jobs add`")
    parser.add_argument("--cache", action="store_true", default=None, help="keep pages on disk, and reuse them")
    group = parser.add_argument_group("watching")
    group.add_argument("--notify", metavar="URL", action="append", help="where the job's message goes; may be repeated")
    group.add_argument("--every", metavar="TIME", help="run a round in each such period, as 6h")
    group.add_argument("--cron", metavar="WHEN", help='run a round at these times, as "0 7 * * *"')
    group.add_argument("--timezone", metavar="ZONE", help="for --cron, as Europe/Moscow; by default the host's")


async def main(args: argparse.Namespace, settings: "Settings") -> int:
    from crawler.engine.jobs.rounds import Round
    from crawler.engine.running.stopping import Stopper
    from crawler.engine.scheduled import run_rounds

    stopper, round = Stopper(owns_process=True), Round(args.every, args.cron, args.timezone)
    run = partial(_run, stopper=stopper, as_json=args.json)
    if round == Round():
        return (await run(_plan(args))).status
    if args.fresh:
        raise UsageError("--fresh does not go with a schedule, each of whose rounds is a new job. Leave it out.")
    return await run_rounds(partial(_plan, args, scheduled=True), round, run, stopper)


def _plan(args: argparse.Namespace, scheduled: bool = False) -> "Plan":
    from crawler.engine.running.plan import Plan, dated, target_of

    return Plan(
        spider=args.spider,
        arguments=pairs(args.arguments, "-a"),
        config=args.config,
        overrides=overrides_of(args),
        # A round's name has its date already.
        job=args.job and (args.job.replace("{date}", "") if scheduled else dated(args.job)),
        outputs=[target_of(target) for target in (*args.output, *args.overwrite)],
        overwrite=[target_of(target) for target in args.overwrite],
        keep_alive=args.keep_alive,
        processes=args.processes,
        fresh=args.fresh,
    )


async def _run(plan: "Plan", *, stopper: "Stopper", as_json: bool, **options: Any) -> "Result":
    from crawler.cli.progress import print_summary, run_with_progress

    spider = plan.make_spider()
    result = await run_with_progress(plan, stopper, spider, **options)
    if result.summary:
        file = sys.stdout if as_json and "-" not in plan.outputs else sys.stderr
        print_summary(
            result.summary, plan, store_flags(spider.config, plan.config, plan.overrides), as_json=as_json, file=file
        )
        file.flush()
    return result
