"""`crawler proxies`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from typing import TYPE_CHECKING, Any

from crawler.base.errors import UsageError
from crawler.base.words import counted, span
from crawler.cli.options import overrides_of, positive
from crawler.cli.reports import add_actions, report, visit_store
from crawler.cli.tables import table
from crawler.proxies import TIERS
from crawler.settings import Settings, load_settings

if TYPE_CHECKING:
    from crawler.store import Store

_SUMMARIES = {
    "add": "put proxies in the pool; a source that is added again replaces its own entries",
    "list": "show each proxy and its state",
    "remove": "take proxies out of the pool",
    "unban": "end quarantines, and revive dead proxies",
    "check": "fetch a URL through each proxy; an address-echo page teaches the pool its exit IPs",
}
_BAR = 30
_NAMES = "a label, an id, host:port, the proxy written out, or a source"


def configure(parser: ArgumentParser) -> None:
    add, _, remove, unban, check = add_actions(parser, _SUMMARIES).values()
    add.add_argument("sources", metavar="SOURCE", nargs="+", help="a file, a URL, - for standard input, or a proxy")
    add.add_argument("--tier", type=str.lower, choices=TIERS, help="for the entries that name none")
    add.add_argument("--country", metavar="CODE", type=_country, help="for the entries that name none")
    for action in (remove, unban, check):
        action.add_argument("names", metavar="PROXY", nargs="*", help=_NAMES)
    for action in (remove, unban):
        action.add_argument("--all", action="store_true", help="every proxy of the pool")
    unban.add_argument("--site", help="only the quarantines for this site")
    check.add_argument("--url", required=True, help="what to fetch")
    check.add_argument("--proxies", metavar="FILE|URL", action="append", help="add this list, and check only it")
    check.add_argument("--concurrency", metavar="N", type=positive, help="probes at once")


def _country(text: str) -> str:
    if not (len(text) == 2 and text.isascii() and text.isalpha()):
        raise ArgumentTypeError(f"{text!r} is not a two-letter country code, such as de")
    return text.lower()


async def main(args: Namespace, settings: Settings) -> int:
    if getattr(args, "all", False) and args.names:
        raise UsageError("Name some proxies or give --all, not both.")
    act = {"add": _add, "list": _list, "remove": _remove, "unban": _unban, "check": _check}[args.action]
    async with visit_store(settings, create=args.action in ("add", "check")) as store:
        return await act(store, args, settings) or 0


async def _add(store: "Store", args: Namespace, settings: Settings) -> None:
    from crawler.broker import add_listings, read_listings

    listings = await read_listings(args.sources, settings, args.tier, args.country)
    loaded = await add_listings(store.pool(settings.proxies.pool), listings)
    lines = (
        f"{one.source}: {_proxies(one.proxies)}, {one.added:,} new"
        + (f", {one.dropped:,} no longer listed" if one.dropped else "")
        for one in loaded
    )
    report(args.json, [one._asdict() for one in loaded], "\n".join(lines))


async def _list(store: "Store", args: Namespace, settings: Settings) -> None:
    from crawler.monitor.proxies import proxy_rows

    rows = await proxy_rows(store, settings.proxies.pool)
    if args.json or not rows:
        report(args.json, rows, f"The pool {settings.proxies.pool} is empty. Fill it with `crawler proxies add FILE`.")
        return
    header = ("PROXY", "TIER", "COUNTRY", "EXIT IP", "STATE", "SUCCESS", "LATENCY", "SOURCE", "RESTING")
    states = Counter(row["state"] for row in rows)
    print(table(header, map(_cells, rows)))
    print(f"\n{_proxies(len(rows))}: " + ", ".join(f"{count:,} {state}" for state, count in states.most_common()))


def _cells(row: dict[str, Any]) -> list[str]:
    sites = ", ".join(row["quarantined"] or row["cooling"]) if row["state"] != "dead" else "all sites"
    return [
        row["label"] + (f" ×{row['slots']}" if row["slots"] > 1 else ""),
        row["tier"],
        row["country"] or "-",
        row["exit_ip"] or "-",
        row["state"],
        "-" if row["success"] is None else f"{row['success']:.0%}",
        "-" if row["latency_ms"] is None else f"{row['latency_ms']} ms",
        row["source"],
        ""
        if row["back_in"] is None
        else f"{span(row['back_in']) if row['back_in'] else 'on trial'} for {sites}: {row['reason']}",
    ]


async def _remove(store: "Store", args: Namespace, settings: Settings) -> None:
    from crawler.broker import remove

    if not (args.names or args.all):
        raise UsageError(f"Say what to remove ({_NAMES}), or give --all.")
    removed = await remove(store.pool(settings.proxies.pool), args.names)
    report(args.json, {"removed": removed}, f"Removed {_proxies(removed)}.")


async def _unban(store: "Store", args: Namespace, settings: Settings) -> None:
    from crawler.broker import unban

    pardon = await unban(store.pool(settings.proxies.pool), args.names, args.site)
    revived = f", and revived {_proxies(pardon.revived)}" if pardon.revived else ""
    report(args.json, pardon._asdict(), f"Ended {counted(pardon.unbanned, 'quarantine')}{revived}.")


async def _check(store: "Store", args: Namespace, settings: Settings) -> int:
    from crawler.base.logs import StatusLine, configure_logs
    from crawler.broker import choose_proxies
    from crawler.download.proxy_check import DEFAULTS, Probe, check_proxies

    overrides = overrides_of(args) | {"proxies.direct": False}
    settings = load_settings(spider=DEFAULTS, config=args.config, overrides=overrides)
    configure_logs(settings.log)
    ids = await choose_proxies(store.pool(settings.proxies.pool), settings, args.names or args.proxies or ())
    line, results = StatusLine(), Counter[str]()

    def advance(probe: Probe) -> None:
        results[probe.result] += 1
        bar = "#" * (_BAR * results.total() // len(ids))
        line.show(f"[{bar:-<{_BAR}}] {results.total():,} of {len(ids):,}, {results['ok']:,} ok")

    try:
        probes = await check_proxies(store, settings, args.url, ids, advance)
    finally:
        line.clear()
    rows = [
        (p.label, p.result, p.status or "-", f"{p.latency_ms} ms" if p.status else "-", p.exit_ip or "-", p.reason)
        for p in probes
    ]
    ips = {probe.exit_ip for probe in probes if probe.exit_ip}
    closing = f"{results['ok']:,} of {_proxies(len(probes))} ok" + (
        f", with {counted(len(ips), 'exit IP')}" if ips else ""
    )
    closing += f" (proxies.shard {settings.proxies.shard})" if settings.proxies.shard else ""
    header = ("PROXY", "RESULT", "STATUS", "LATENCY", "EXIT IP", "REASON")
    report(args.json, probes, f"{table(header, rows)}\n\n{closing}")
    return 0 if results["ok"] else 1


def _proxies(count: int) -> str:
    return "1 proxy" if count == 1 else f"{count:,} proxies"
