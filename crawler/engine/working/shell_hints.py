"""Tells the user when a plain crawl is getting empty script shells, which would otherwise give nothing in silence."""

from collections import Counter

from crawler.bans.shells import is_script_shell
from crawler.base.logs import get_logger, redact_url
from crawler.download.rendering import callback_name
from crawler.engine.working.callbacks import CallbackResult
from crawler.web import Response

_FIRST_LOOKS, _THEN_EVERY = 20, 50
"""Many good pages give no item, so of each callback's only so many are looked at."""
log = get_logger()


class ShellHints:
    """Warns, once for each callback, that its pages are empty without a browser."""

    def __init__(self) -> None:
        self._barren: Counter[str] = Counter()
        self._told: set[str] = set()

    def review(self, response: Response | None, result: CallbackResult | None) -> None:
        """`result` is None if the page was refused or its callback failed."""
        if result and result.fields and all(value or value == 0 for value in result.fields[0].values()):
            return
        if not response or response.status >= 300 or response.request.render or response.request.is_file:
            return
        callback = callback_name(response.request)
        self._barren[callback] += 1
        count = self._barren[callback]
        if (
            callback not in self._told
            and (count <= _FIRST_LOOKS or not count % _THEN_EVERY)
            and is_script_shell(response)
        ):
            self._told.add(callback)
            log.warning(
                "The page is an empty shell that JavaScript fills. To load such pages in a browser, set "
                'render = "auto" in the spider, or render=True in the request',
                url=redact_url(response.url),
                callback=callback,
            )
