"""The price history: an output that keeps each item's present state and its changes, and the ways to read it."""

from crawler.history.output import HistoryOutput, open_history
from crawler.history.reader import History, read_history
from crawler.history.records import Change, Outcome, Run, Watch
from crawler.history.targets import PREFIX, is_history

__all__ = [
    "PREFIX",
    "Change",
    "History",
    "HistoryOutput",
    "Outcome",
    "Run",
    "Watch",
    "is_history",
    "open_history",
    "read_history",
]
