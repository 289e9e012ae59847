"""Judging a whole job by the `checks.*` settings. Pure."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from crawler.base.words import counted
from crawler.settings.schema import CheckSettings


class Figures(NamedTuple):
    """What the checks look at."""

    items: int
    pages: int
    failed: int
    scraped: int
    """Items before deduplication."""
    filled: Mapping[str, int]
    """For each field, in how many of those it was not empty."""
    previous_items: int | None = None


def failed_checks(checks: CheckSettings, figures: Figures) -> list[str]:
    """A sentence for each check that fails, which starts with the check's name."""
    return list(_failures(checks, figures))


def _failures(checks: CheckSettings, figures: Figures) -> Iterator[str]:
    items, scraped, previous = figures.items, figures.scraped, figures.previous_items
    if items < checks.min_items:
        yield f"checks.min_items: {counted(items, 'item')}, and at least {checks.min_items:,} are expected"
    for spelt, limit in checks.max_empty.items():
        name = next((field for field in figures.filled if _plain(field) == _plain(spelt)), None)
        if scraped and (empty := (scraped - figures.filled.get(name or "", 0)) / scraped) > limit:
            found = f"{name} is empty in {_percent(empty)} of the items" if name else f"no item has a field {spelt}"
            yield f"checks.max_empty.{name or spelt}: {found}{_allowed(limit)}"
    requests = figures.pages + figures.failed
    if checks.max_failed is not None and requests and figures.failed / requests > checks.max_failed:
        found = f"{figures.failed:,} of {requests:,} requests failed ({_percent(figures.failed / requests)})"
        yield f"checks.max_failed: {found}{_allowed(checks.max_failed)}"
    if checks.max_shrink is not None and previous and (shrink := (previous - items) / previous) > checks.max_shrink:
        found = f"{counted(items, 'item')} after {previous:,} in the previous run, {_percent(shrink)} fewer"
        yield f"checks.max_shrink: {found}{_allowed(checks.max_shrink)}"


def _plain(name: str) -> str:
    """The names of settings lose their capitals, and in a variable also the difference between _ and a dot."""
    return name.lower().replace(".", "_")


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def _allowed(limit: float) -> str:
    return f"; {_percent(limit)} is allowed"
