"""Runs one crawl of a noisy world from the command line, and collects what was seen and what held."""

import json
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support.simulator import SimulatedCli

SPIDERS = Path(__file__).with_name("spiders.py")
QUICK = {
    "proxies.interval": 0.05,
    "site.rate": 0,
    "engine.backoff": 0.05,
    "engine.timeout": 2,
    "engine.connect_timeout": 2,
}
"""For the small size. At full size, every setting has its default."""
LONG = 600
"""A quarantine with more seconds than this to go is a long one."""


@dataclass
class Outcome:
    """What one run left behind."""

    status: int | None
    """None if it had to be stopped."""
    seconds: float
    first_item: float | None
    summary: dict
    log: str
    rows: list
    proxies: list
    """As `proxies list --json` gave them afterwards."""

    @property
    def stored(self):
        return Counter(row["path"] for row in self.rows if "path" in row)

    @property
    def failed(self):
        """The rows that the errback made, by path."""
        return {row["failed"]: row for row in self.rows if "failed" in row}

    @property
    def junk(self):
        """Rows for a product that were made from some other page."""
        products = (row for row in self.rows if row.get("path", "").startswith("/product/"))
        return sum(row["title"] != f"Product {row['path'].rpartition('/')[2]}" for row in products)

    @property
    def blamed(self):
        """Proxies that are resting, for one site or for all."""
        return sum(proxy["back_in"] is not None for proxy in self.proxies)

    @property
    def quarantined(self):
        """Proxies in long quarantine."""
        return sum(any(ban["seconds_left"] > LONG for ban in proxy["quarantines"]) for proxy in self.proxies)


class Trial:
    """One case of a row, on one store, at full size or small."""

    def __init__(self, cli, redis=None, *, full=False, seed=1, patience=None, processes=1):
        self.cli, self.redis, self.full, self.seed = cli, redis, full, seed
        self.patience = patience or (400 if full else 60)
        self.processes = processes
        self.tls = not isinstance(cli, SimulatedCli)
        """Handshakes would be most of what a simulated crawl costs."""
        self.figures = {}
        self.claims = {}
        self._folder = None

    def size(self, full, small):
        return full if self.full else small

    def saw(self, **figures):
        self.figures |= {name: round(n, 1) if isinstance(n, float) else n for name, n in figures.items()}

    def must(self, claim, holds):
        self.claims[claim] = bool(holds) and self.claims.get(claim, True)

    def must_store(self, outcome, paths, failing=()):
        """The job ends with a true row for each of `paths` but the `failing`, which reach the errback."""
        good = set(paths) - set(failing)
        self.saw(stored=f"{len(good & set(outcome.stored))}/{len(good)}", failed=len(outcome.failed), junk=outcome.junk)
        self.must("the job finishes", outcome.status in ((0, 3) if failing else (0,)))
        self.must("each page is stored once", outcome.stored == Counter(good))
        self.must("no junk row", not outcome.junk)
        self.must("only the bad requests reach the errback", set(outcome.failed) == set(failing))

    @property
    def broken(self):
        return [claim for claim, holds in self.claims.items() if not holds]

    def crawl(self, spider, sandbox, paths=(), *, proxies=None, resume=False, meanwhile=None, settings=(), **arguments):
        """Run a spider to its end, on an empty store unless `resume`. `meanwhile` is called as it runs."""
        if not resume:
            self._folder = self.cli.folder / f"crawl-{len(self.cli.runs)}"
            self._folder.mkdir()
        (self._folder / "paths.txt").write_text("\n".join(paths))
        (self._folder / "proxies.txt").write_text("\n".join(proxies or sandbox.proxies))
        words = ["run", f"{SPIDERS}:{spider}", "--proxies", "proxies.txt", "-o", "out.jsonl"]
        words += ["--processes", self.processes]
        words += [f"-a{name}={value}" for name, value in {"url": sandbox.url, **arguments}.items()]
        words += [f"--set={key}={value}" for key, value in (self.size({}, QUICK) | dict(settings)).items()]
        outcome = self._watch(self._start(*words, env=sandbox.env), meanwhile)
        record = sandbox.record
        self.saw(status=outcome.status, seconds=outcome.seconds, requests=record.requests)
        self.saw(**{verdict.replace(" ", "_"): n for verdict, n in record.verdicts.items() if verdict != "ok"})
        self.saw(resting=outcome.blamed, long_quarantines=outcome.quarantined)
        self.must(
            "no exit sends two requests at once, and none goes direct", record.overlaps == record.direct_hits == 0
        )
        self.must("the log has no traceback or password", not re.search("Traceback|secret-", outcome.log))
        return outcome

    def _start(self, *words, env=None):
        store = ["--redis", self.redis, f"--set=redis.namespace={self._folder.name}"] if self.redis else []
        return self.cli.start(*words, *store, "--json", cwd=self._folder, env=env)

    def _watch(self, run, meanwhile):
        output, began, first_item = self._folder / "out.jsonl", time.monotonic(), None
        while run.running and time.monotonic() - began < self.patience:
            if first_item is None and output.exists() and output.stat().st_size:
                first_item = time.monotonic() - began
            if meanwhile:
                meanwhile()
            time.sleep(0.1)
        status, seconds = run.status, time.monotonic() - began
        if run.running:
            run.stop()
        rows = [json.loads(line) for line in output.read_bytes().splitlines()] if output.exists() else []
        proxies = self._start("proxies", "list").wait(status=0).json()
        first_item = first_item or (seconds if rows else None)
        return Outcome(status, seconds, first_item, run.json() if run.stdout else {}, run.stderr, rows, proxies)
