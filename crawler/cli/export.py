"""`crawler export`."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from crawler.base.words import counted
from crawler.cli.options import add_outputs, overrides_of
from crawler.cli.reports import report, visit_store
from crawler.settings import Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("job", nargs="?", metavar="JOB", help="a job, or a spider for its latest job")
    parser.add_argument("--job", dest="named", metavar="JOB", help="the same")
    add_outputs(parser)
    parser.add_argument("--copy", action="store_true", help="write all that the log holds, and not only what is new")


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.base.logs import get_logger
    from crawler.engine.jobs.control import choose_job, spider_spec
    from crawler.engine.jobs.export import export
    from crawler.engine.running.plan import dated, make_spider, target_of
    from crawler.reports.records import info_of

    name, overwrite = args.job or args.named, [*map(target_of, args.overwrite)]
    append = [*map(target_of, args.output)] or ([] if overwrite else ["-"])
    async with visit_store(settings) as store:
        job, state = await choose_job(store, name and dated(name))
        spider = partial(make_spider, spider_spec(state), info_of(state).arguments, args.config, overrides_of(args))
        results = await export(store, state, settings, spider, append, overwrite, args.copy)
    lines = []
    for result in results:
        if result.missing:
            get_logger().warning(
                f"The log no longer holds the first {counted(result.missing, 'item')}: they were delivered elsewhere,"
                " and it keeps only job.keep_items of those",
                output=result.output,
            )
        lines.append(f"Wrote {counted(result.items, 'item')} of {job.name} to {result.output}.")
        if state.items > result.missing and not result.items:
            lines[-1] += " It has had them all; --copy writes them again."
    data = {"job": job.name, "outputs": [result._asdict() for result in results]}
    data_on_stdout = any(result.output == "-" for result in results)
    report(args.json, data, "\n".join(lines), sys.stdout if args.json and not data_on_stdout else sys.stderr)
    return 0
