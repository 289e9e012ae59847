"""Noticing requests that count as duplicates although they carry different `cb_kwargs`."""

from crawler.base.logs import get_logger, redact_url
from crawler.web import Request

_REMEMBERED = 20_000


class TwinWatch:
    """Warns, once, of a request that is dropped as a duplicate although its `cb_kwargs` differ.

    Its callback never runs, so its items would be missing with no sign of it.
    """

    def __init__(self) -> None:
        self._arguments: dict[bytes, int] = {}
        self._warned = False

    def see(self, id: bytes, request: Request) -> None:
        # Whoever gives a `dedupe_key` has said what counts as the same request.
        if self._warned or request.dont_filter or request.dedupe_key is not None:
            return
        if not request.cb_kwargs and id not in self._arguments:
            return
        if len(self._arguments) >= _REMEMBERED:
            self._arguments.clear()
        arguments = hash(repr(sorted(request.cb_kwargs.items())))
        if self._arguments.setdefault(id, arguments) != arguments:
            self._warned = True
            self._arguments.clear()
            get_logger().warning(
                "Requests with the same URL and different cb_kwargs are duplicates, and only the first is fetched."
                " If each needs its callback, give each a dedupe_key, or dont_filter=True",
                url=redact_url(request.url),
            )
