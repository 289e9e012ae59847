"""What keeping a history costs beside a plain table, and how soon it answers."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.children import Child
from benchmarks.report import Figure
from benchmarks.rig import Options

_DELIVER = Path(__file__).parent / "contenders" / "outputs.py"


def _finished(folder: Path, *words: object) -> Child:
    child = Child("history", [sys.executable, *words], folder, {})
    try:
        child.finish()
    finally:
        child.kill()
    return child


def _deliver(folder: Path, target: str, count: int, edition: int) -> dict[str, float]:
    child = _finished(folder, _DELIVER, target, count, edition)
    return {**json.loads(child.output), "rss": child.peak_rss}


def history(options: Options, run: int) -> Iterator[Figure]:
    """A run of 1,000,000 items with 1% changed, into history:prices.db and into a plain SQLite table.

    Only the output is timed, with the end of the run and without a crawl. Items have five fields, and come in
    another order than in the baseline. Memory is compared with a run of 300,000; flat is 10%.
    """
    few, many = (3000, 10_000) if options.quick else (300_000, 1_000_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain = _deliver(folder, "plain.db", many, 1)
        small = [_deliver(folder, "history:small.db", few, edition) for edition in (0, 1)][-1]
        baseline = _deliver(folder, "history:prices.db", many, 0)
        size = (folder / "prices.db").stat().st_size
        second = _deliver(folder, "history:prices.db", many, 1)
        grown = (folder / "prices.db").stat().st_size / size
        began = time.monotonic()
        asked = _finished(folder, "-m", "crawler", "changes", "prices.db", "--json")
        answer = time.monotonic() - began
        if (found := len(json.loads(asked.output))) != many // 100:
            raise asked.failure(f"found {found} changes")
        began = time.monotonic()
        _finished(folder, "-m", "crawler", "changes", "prices.db")
        table = time.monotonic() - began
    yield Figure("plain SQLite, CPU", plain["cpu"], "s")
    yield Figure("history, CPU", second["cpu"], "s")
    yield Figure("history over plain, CPU", second["cpu"] / plain["cpu"], "×", ("at most", 2))
    yield Figure("history over plain, time", second["wall"] / plain["wall"], "×", ("at most", 2))
    yield Figure("the baseline run over plain, CPU", baseline["cpu"] / plain["cpu"], "×")
    yield Figure("peak RSS", second["rss"], "MB")
    yield Figure("RSS growth", second["rss"] / small["rss"], "×", ("at most", 1.1))
    yield Figure("the file's growth in the second run", grown, "×")
    yield Figure("changes --json, with start-up", answer, "s", ("under", 1))
    yield Figure("changes as a table, with start-up", table, "s", ("under", 1))
