"""`crawler history`."""

from argparse import ArgumentParser, Namespace

from msgspec import Raw

from crawler.base.errors import CrawlerError
from crawler.cli.changes import add_history, as_json, cells, local_time, print_json
from crawler.cli.reports import printable
from crawler.cli.tables import table
from crawler.history import Change, Run, read_history
from crawler.history.values import PRICE, shown
from crawler.settings import Settings
from crawler.watch.messages import clipped


def configure(parser: ArgumentParser) -> None:
    add_history(parser)
    parser.add_argument("key", metavar="KEY", help="the value of item_key; of several values, any that tell it apart")


async def main(args: Namespace, settings: Settings) -> int:
    with read_history(args.history, settings.engine.state_path) as history:
        watches = {run.watch: run for run in history.runs() if run.job.startswith(args.job or "")}
        found = [(watches[one.watch], history.timeline(one)) for one in history.find(args.key) if one.watch in watches]
        if not found:
            raise CrawlerError(f"{history.label} holds no item with the key {args.key!r}.")
    if args.json:
        print_json(as_json(change) | {"item": Raw(change.data)} for _, timeline in found for change in timeline)
    else:
        print("\n\n".join(describe_item(run, timeline) for run, timeline in found))
    return 0


def describe_item(run: Run, timeline: list[Change]) -> str:
    arguments = "" if run.arguments == "{}" else f" {clipped(run.arguments, 80)}"
    heading = f"{timeline[-1].label}  {clipped(timeline[-1].title, 100)}  ({run.spider}{arguments})"
    rows = [(local_time(change.at), change.change, *cells(change)) for change in timeline]
    # The first row has no field of its own, so it shows what the item started with.
    first = timeline[0].fields
    fields = dict.fromkeys([*([PRICE] if PRICE in first else []), *(one.field for one in timeline if one.field)])
    starts = [(field, "", clipped(shown(first.get(field)), 48), "", "") for field in fields]
    rows[:1] = [(*rows[0][:2], *start) for start in starts] or rows[:1]
    return f"{printable(heading)}\n{table(('AT', 'CHANGE', 'FIELD', 'OLD', 'NEW', '%', ''), rows)}"
