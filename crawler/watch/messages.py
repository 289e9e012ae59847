"""Composing a job's message, and cutting it to fit a service. Pure."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import count

from msgspec import Struct, field

from crawler.history import Change
from crawler.history.values import decode, shown
from crawler.settings.schema import NotifySettings

MOST_LINES = 200
_LONGEST_TITLE, _LONGEST_VALUE, _LONGEST_URL = 80, 60, 200
_ORDER = ("cheaper", "changed", "new", "back", "gone")


class Message(Struct):
    """What is sent to the `--notify` services about one job."""

    title: str
    lead: str
    """The first paragraph. For changes, it counts them all, however many are listed."""
    lines: list[str] = field(default_factory=list)
    """The most important first."""
    unlisted: int = 0
    alarming: bool = False

    def body(self, fits: Callable[[str], bool]) -> str:
        """The text with as many lines as fit, and the number of those that do not."""
        for kept in range(len(self.lines), -1, -1):
            rest = len(self.lines) - kept + self.unlisted
            listed = [*self.lines[:kept], *([f"... and {rest:,} more"] if rest else [])]
            if fits(text := "\n".join([self.lead, *listed])):
                return text
        text = self.lead
        while text and not fits(text):
            text = clipped(text, len(text) * 9 // 10) if len(text) > 4 else ""
        return text


def about_changes(subject: str, changes: Iterable[Change], wanted: NotifySettings, note: str = "") -> Message | None:
    """None if the filters leave nothing to tell. The steepest drops in price come first."""
    counts: Counter[str] = Counter()
    serial = count()

    def rank(change: Change) -> tuple[int, Decimal, int]:
        drop = change.drop
        group = "cheaper" if drop else change.change
        counts[group] += 1
        return _ORDER.index(group), -drop, next(serial)

    listed = heapq.nsmallest(MOST_LINES, (change for change in changes if is_wanted(change, wanted)), key=rank)
    if not listed:
        return None
    lead = ", ".join(f"{counts[group]:,} {group}" for group in _ORDER if counts[group]) + f". {note}".rstrip()
    total = counts.total()
    title = f"{subject}: {total:,} change{'' if total == 1 else 's'}"
    return Message(title, lead, [_line(change) for change in listed], total - len(listed))


def about_failed_checks(subject: str, job: str, failures: list[str]) -> Message:
    lead = f"The job {job} failed {'a check' if len(failures) == 1 else 'checks'}, so no change is announced."
    return Message(f"{subject}: a check failed", lead, [clipped(line, 300) for line in failures], alarming=True)


def about_giving_up(subject: str, job: str, reason: str) -> Message:
    lead = f"The run{f' of {job}' if job else ''} gave up: {clipped(reason, 1500)}"
    return Message(f"{subject}: the run gave up", lead, alarming=True)


def is_wanted(change: Change, wanted: NotifySettings) -> bool:
    if change.change not in wanted.changes:
        return False
    if change.change != "changed" or wanted.min_drop is None:
        return True
    return bool(drop := change.drop) and drop >= Decimal(str(wanted.min_drop))


def percentage(change: Change) -> str:
    share = change.share
    return "" if share is None else f"{share:+.1%}".replace(".0%", "%")


def clipped(text: str, length: int) -> str:
    """On one line, with nothing unprintable, so that scraped text cannot pose as a line of ours."""
    start = text[: length * 4]
    if not start.isprintable():
        start = "".join(char if char.isprintable() else " " for char in start)
    line = " ".join(start.split())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def _line(change: Change) -> str:
    fields, key = change.fields, clipped(change.label, _LONGEST_VALUE)
    url = fields.get("url")
    linkable = isinstance(url, str) and url.startswith(("http://", "https://")) and url == clipped(url, _LONGEST_URL)
    name = clipped(change.title, _LONGEST_TITLE) or key
    # A key of several parts is long, and says no more than the link does.
    if name != key and not (linkable and change.key.startswith("[")):
        name += f" ({key})"
    if change.field is None:
        price = clipped(shown(fields.get("price")), _LONGEST_VALUE) if change.change != "gone" else ""
        line = f"{change.change}: {name}" + (f", {price}" if price else "")
    else:
        old, new = (clipped(shown(decode(value)), _LONGEST_VALUE) or "none" for value in (change.old, change.new))
        remarks = ", ".join(filter(None, (percentage(change), "all-time low" if change.low else "")))
        line = f"{name}: {clipped(change.field, _LONGEST_VALUE)} {old} → {new}" + (f" ({remarks})" if remarks else "")
    return f"{line} {url}" if linkable and url != change.title else line
