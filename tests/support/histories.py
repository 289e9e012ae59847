"""Put runs into a history as the engine does, and read its changes back."""

import itertools
import json
import time
from contextlib import closing, contextmanager
from pathlib import Path

from crawler.history import Outcome, Watch, open_history, read_history
from crawler.history.records import timestamp
from crawler.settings.schema import HistorySettings
from tests.support.outputs import encoded

_ticks = itertools.count(1)


def priced(prices, **more):
    """Items from {id: price}."""
    return [{"id": id, "title": f"Product {id}", "price": price, **more} for id, price in prices.items()]


def brief(change):
    """(change, key), and for a field also its name and both values."""
    values = (change.field, *(json.loads(text or "null") for text in (change.old, change.new))) if change.field else ()
    return change.change, json.loads(change.key), *values


class Runs:
    """One watch's runs."""

    def __init__(self, target, name="shop", key=("id",), **settings):
        self.target, self.name = str(target), name
        self.watch = Watch(name, name, "{}", key, HistorySettings(**settings))

    @contextmanager
    def locked(self):
        with closing(open_history(f"history:{self.target}", Path(".crawler"), self.watch)) as output:
            while not output.lock():
                time.sleep(0.002)
            yield output

    def deliver(self, job, batch, items):
        with self.locked() as output:
            output.start(job, job)
            if output.last_batch(job) != batch:
                output.write(job, batch, encoded(items))

    def finish(self, job, items, at=None, **outcome):
        with self.locked() as output:
            time.sleep(0.002)  # Two runs never end in one millisecond.
            at = at or timestamp(time.time())
            self.last = output.finish(job, job, Outcome(at, items, **outcome))
            return [brief(change) for change in output.changes(self.last)]

    def run(self, items, **outcome):
        """A whole job. Returns what it announced."""
        job = f"{self.name}.{next(_ticks)}"
        self.deliver(job, 1, items)
        return self.finish(job, len(items), **outcome)

    def read(self):
        return read_history(self.target, Path(".crawler"))
