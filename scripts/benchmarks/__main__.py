"""Measure speed and scale, and print each median beside its target.

Exits with 1 if a run failed or a target was missed. With --quick, only a failed run counts.
"""

import argparse
import inspect
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import browser, clients, cost, fetching, footprint, history, noise, parsing, scale, sharing, throughput
from benchmarks.children import BenchError
from benchmarks.peers import install_peers, peer_versions
from benchmarks.report import Figure, describe_machine, format_measure, summarise
from benchmarks.rig import Options
from crawler.cli.options import positive


class Measure(NamedTuple):
    take: Callable[[Options, int], Iterator[Figure]]
    runs: int = 1
    peers: bool = False

    @property
    def method(self) -> str:
        return (inspect.getdoc(self.take) or "").replace("\n\n", "\n")


MEASURES = {
    "real": Measure(cost.real, runs=3, peers=True),
    "cpu": Measure(cost.cpu, runs=3, peers=True),
    "embedded": Measure(cost.embedded, runs=3),
    "fetch": Measure(fetching.fetch, runs=3),
    "pool": Measure(throughput.pool),
    "redis": Measure(cost.redis, runs=3),
    "tunnels": Measure(cost.tunnels, runs=3, peers=True),
    "lease": Measure(scale.lease),
    "queue": Measure(scale.queue),
    "slow-site": Measure(throughput.slow_site),
    "hosts": Measure(sharing.hosts, runs=3),
    "silent": Measure(sharing.silent, runs=3),
    "fair": Measure(sharing.fair, runs=3),
    "log-normal": Measure(sharing.long_tail, runs=3),
    "dedupe": Measure(footprint.dedupe),
    "memory": Measure(footprint.memory),
    "processes": Measure(throughput.processes),
    "idle": Measure(footprint.idle),
    "history": Measure(history.history),
    "parsing": Measure(parsing.parsing, runs=3, peers=True),
    "json": Measure(cost.json, peers=True),
    "refusals": Measure(noise.refusals, peers=True),
    "bad-pool": Measure(noise.broken_pool, peers=True),
    "render": Measure(browser.cpu, peers=True),
    "render-mem": Measure(browser.memory),
    "auto": Measure(browser.auto),
    "serve": Measure(clients.serve),
    "addon": Measure(clients.addon, peers=True),
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<11}{measure.method.splitlines()[0]}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("measures", metavar="MEASURE", nargs="*", help="by default, all")
    add("--runs", metavar="N", type=positive, help="by default, 3 or 1, by the measure")
    add("--quick", action="store_true", help="one small run of each, only to see that it works")
    add("--json", action="store_true", help="report as JSON")
    add("--no-peers", action="store_true", help="neither install nor run Scrapy and Crawlee")
    add("--store", choices=("redis", "embedded"), default="redis", help="for the measures that name no store")
    add("--pages", metavar="FOLDER", type=Path, help="saved product pages; by default, such pages are generated")
    add("--profile", metavar="FILE", type=Path, help="measure nothing; save a cProfile of the crawl of `cpu`")
    args = parser.parse_args()
    if unknown := [name for name in args.measures if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]!r}. Choose from {', '.join(MEASURES)}.")
    if sys.platform != "linux":
        parser.error("the measures read /proc, so they need Linux.")
    return args


def take(name: str, options: Options, runs: int | None) -> dict[str, Any]:
    measure, start = MEASURES[name], time.monotonic()
    runs = runs or (1 if options.quick else measure.runs)
    try:
        figures, error = summarise([list(measure.take(options, run)) for run in range(runs)]), None
    except BenchError as failure:
        figures, error = [], str(failure)
    seconds = time.monotonic() - start
    return {
        "name": name,
        "method": measure.method,
        "runs": runs,
        "seconds": seconds,
        "figures": figures,
        "error": error,
    }


def main() -> int:
    args = parse_arguments()
    if args.profile:
        cost.profile(Options(args.quick, args.store, None), args.profile)
        return 0
    names, machine = args.measures or list(MEASURES), describe_machine()
    peers = install_peers() if not args.no_peers and any(MEASURES[name].peers for name in names) else None
    machine |= peer_versions(peers) if peers else {}
    text = sys.stderr if args.json else sys.stdout
    print(", ".join(f"{key}: {value}" for key, value in (machine | {"store": args.store}).items()), file=text)
    if args.quick:
        print("A quick run: the sizes are smaller than those described, and the figures prove nothing.", file=text)
    results = []
    for name in names:
        results.append(take(name, Options(args.quick, args.store, peers, args.pages), args.runs))
        print(format_measure(results[-1]), file=text, flush=True)
    if args.json:
        print(json.dumps({"machine": machine, "quick": args.quick, "store": args.store, "measures": results}, indent=2))
    missed = any(row["met"] is False for result in results for row in result["figures"])
    return int(any(result["error"] for result in results) or (missed and not args.quick))


if __name__ == "__main__":
    # The children have sessions of their own, so they end only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
