"""Deliver one edition of a catalogue to an output, as the engine does, and print what that alone cost."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crawler.history import HistoryOutput, Outcome, Watch, is_history, open_history
from crawler.history.records import timestamp
from crawler.outputs import open_output
from crawler.settings.schema import HistorySettings

BATCH = 5000
"""About the megabyte that the engine delivers at a time."""
_STRIDES = (1, 7919)
_ITEM = (
    '{"id":%d,"title":"Kettle with a whistle, model %d","price":%d.5,"url":"https://shop.example/product/%d",'
    '"fetched_at":"2026-01-0%dT07:00:00+00:00"}'
)


def batches(count: int, edition: int) -> Iterator[list[bytes]]:
    """The second edition comes in another order, and every hundredth price in it is lower."""
    for start in range(0, count, BATCH):
        numbers = (n * _STRIDES[edition] % count for n in range(start, min(start + BATCH, count)))
        yield [(_ITEM % (n, n, 100 + n % 900 - (edition and not n % 100), n, edition + 1)).encode() for n in numbers]


def main(target: str, count: int, edition: int) -> None:
    watch, job = Watch("shop", "shop", "{}", ("id",), HistorySettings()), f"shop.{edition}"
    output = open_history(target, Path("state"), watch) if is_history(target) else open_output(target, Path("state"))
    spent = {"cpu": 0.0, "wall": 0.0}

    @contextmanager
    def turn() -> Iterator[None]:
        cpu, wall = time.process_time(), time.monotonic()
        assert output.lock()
        output.identity(job)
        yield
        output.unlock()
        spent["cpu"] += time.process_time() - cpu
        spent["wall"] += time.monotonic() - wall

    for number, items in enumerate(batches(count, edition), 1):
        with turn():
            output.write(job, number, items)
    if isinstance(output, HistoryOutput):
        with turn():
            output.finish(job, job, Outcome(timestamp(time.time()), count))
    print(json.dumps(spent))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
