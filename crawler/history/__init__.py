"""The price history: an output that keeps each item's present state and its changes, and the ways to read it."""

from crawler.history.database import PREFIX, is_history
from crawler.history.output import HistoryOutput, open_history
from crawler.history.reader import History, read_history
from crawler.history.records import Change, Outcome, Run, Watch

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
