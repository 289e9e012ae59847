"""The JSON behind the monitor's view of a history: its changes, and one item over time."""

import asyncio
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from aiohttp import web
from msgspec import json

from crawler.base.errors import UsageError
from crawler.history import Change, History, Run, read_history
from crawler.history.reader import Item
from crawler.history.values import PRICE, decode, label_of, number_of, shown, title_of

PAGE = 100
_RUNS_SHOWN = 60
_ITEMS_FOUND = 30
_LONGEST_VALUE = 300


class HistoryView:
    """Answers the requests of the history page.

    It opens the history anew for each, in a thread, so that it never holds a file that a run is writing.
    """

    def __init__(self, target: str, state_dir: Path) -> None:
        self._target, self._state_dir = target, state_dir

    @classmethod
    def checked(cls, target: str, state_dir: Path) -> "HistoryView":
        """Raises UsageError now if there is no such history."""
        with read_history(target, state_dir):
            return cls(target, state_dir)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/history", self.changes), web.get("/api/history/item", self.item)]

    async def changes(self, request: web.Request) -> web.Response:
        """A page of the changes of one `run`, or of all with the latest first, filtered by `kind` and `search`."""
        run, offset = _number(request, "run"), _number(request, "offset")
        kind, search = request.query.get("kind", ""), request.query.get("search", "").replace("\0", "").strip()

        def read(history: History) -> dict[str, Any]:
            runs = history.runs()[::-1]
            found = _matching(history, [one for one in runs if run in (0, one.id)], kind, search.casefold())
            rows = [_row(change) for change in islice(found, offset, offset + PAGE + 1)]
            items = history.search(search, _ITEMS_FOUND) if search else []
            return {
                "label": history.label,
                "runs": [one._asdict() for one in runs[:_RUNS_SHOWN]],
                "changes": rows[:PAGE],
                "more": len(rows) > PAGE,
                "items": [_brief(item) for item in items],
            }

        return await self._answer(read)

    async def item(self, request: web.Request) -> web.Response:
        id = _number(request, "id")

        def read(history: History) -> dict[str, Any]:
            if not (item := history.item(id)):
                raise web.HTTPNotFound(text="There is no such item.\n")
            timeline = history.timeline(item)
            field = _charted_field(timeline)
            values = {change.at: _charted_value(change, field) for change in timeline}
            ends = [run.finished for run in history.runs() if run.watch == item.watch and run.status != "rejected"]
            return _brief(item) | {
                "fields": {name: _text(value) for name, value in decode(item.data).items() if value is not None},
                "timeline": [_row(change) | _price_on_arrival(change) for change in timeline],
                "charted": field,
                "points": [{"at": at, "value": value} for at, value in values.items()],
                "until": max(filter(None, ends), default=timeline[-1].at),
            }

        return await self._answer(read)

    async def _answer(self, read: Callable[[History], dict[str, Any]]) -> web.Response:
        def encoded() -> bytes:
            with read_history(self._target, self._state_dir) as history:
                return json.encode(read(history))

        try:
            return web.Response(body=await asyncio.to_thread(encoded), content_type="application/json")
        except UsageError as error:
            raise web.HTTPServiceUnavailable(text=f"{error}\n") from None


def _number(request: web.Request, name: str) -> int:
    if not (text := request.query.get(name) or "0").isdecimal() or len(text) > 15:
        raise web.HTTPBadRequest(text=f"{name} must be a whole number.\n")
    return int(text)


def _matching(history: History, runs: list[Run], kind: str, search: str) -> Iterator[Change]:
    for run in runs:
        for change in history.changes(run):
            of_kind = kind in ("", change.change) or (kind == "cheaper" and change.drop)
            if of_kind and (not search or search in f"{change.label} {change.title}".casefold()):
                yield change


def _text(value: Any) -> str:
    """Values go as text, since JavaScript would round a long number."""
    return shown(value)[:_LONGEST_VALUE]


def _row(change: Change) -> dict[str, Any]:
    return {
        "item": change.item,
        "key": change.label,
        "title": _text(change.title),
        "change": change.change,
        "field": change.field,
        "old": _text(decode(change.old)),
        "new": _text(decode(change.new)),
        "share": None if change.share is None else float(change.share),
        "low": change.low,
        "at": change.at,
    }


def _brief(item: Item) -> dict[str, Any]:
    fields = decode(item.data)
    texts = {"key": label_of(item.key), "title": _text(title_of(fields)), "price": _text(fields.get(PRICE))}
    return texts | {"item": item.id, "gone": bool(item.gone)}


def _price_on_arrival(change: Change) -> dict[str, str]:
    return {"new": _text(change.fields.get(PRICE))} if change.change in ("new", "back") else {}


def _charted_field(timeline: list[Change]) -> str:
    """The price; in an item that has none, the first number that changed."""
    numeric = (change.field for change in timeline if change.field and change.share is not None)
    return PRICE if PRICE in timeline[-1].fields else next(numeric, PRICE)


def _charted_value(change: Change, field: str) -> float | None:
    number = None if change.change == "gone" else number_of(change.fields.get(field))
    return None if number is None else float(number)
