"""A request to a JSON API."""

import json
from collections.abc import Mapping
from typing import Any, Self

from crawler.web.request import Callback, Request


class JsonRequest(Request):
    """Sends `data` as JSON, by POST unless it names its method, and asks for JSON in return.

    Keys are sorted, so that equal data makes a duplicate. `dumps_kwargs` go to `json.dumps`.
    """

    dumps_kwargs: Mapping[str, Any] = {}

    def __init__(
        self,
        url: str,
        callback: Callback | None = None,
        *,
        data: Any = None,
        dumps_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.dumps_kwargs = dumps_kwargs or {}
        super().__init__(url, callback, **self._with_body(data, options))
        self._default_header("Content-Type", "application/json")
        self._default_header("Accept", "application/json, text/javascript, */*; q=0.01")

    def replace(self, **changes: Any) -> Self:
        data = changes.pop("data", None)
        if data is not None and self.method == "GET" and not self.body:
            changes.setdefault("method", "POST")
        return super().replace(**self._with_body(data, changes))

    def copy(self) -> Self:
        new = super().copy()
        new.dumps_kwargs = self.dumps_kwargs
        return new

    def _with_body(self, data: Any, options: dict[str, Any]) -> dict[str, Any]:
        """As in Scrapy, a `body` takes the place of `data`."""
        if data is None or options.get("body") is not None:
            return options
        return options | {"body": json.dumps(data, **{"sort_keys": True, **self.dumps_kwargs})}
