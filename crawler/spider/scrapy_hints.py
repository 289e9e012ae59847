"""Warns of what Scrapy acts on and this framework does not, which would otherwise do nothing in silence."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from crawler.base.logs import get_logger

_STATUSES = "only 2xx answers reach a callback; an errback gets the others, in failure.response"
_ATTRIBUTES = {
    "custom_settings": "use `settings`, with keys such as site.rate",
    "download_delay": "set site.rate or proxies.interval in `settings`",
    "handle_httpstatus_list": _STATUSES,
    "closed": "name the method `close`, with no argument",
}
_META = {
    "proxy": "the request does not go through it; give proxies with --proxies",
    "cookiejar": "use Request(session=...)",
    "dont_redirect": "redirects are always followed",
    "handle_httpstatus_list": _STATUSES,
    "handle_httpstatus_all": _STATUSES,
}


def check_attributes(spider: Any) -> None:
    for name, advice in _ATTRIBUTES.items():
        if getattr(spider, name, None):
            spider.log.warning(f"{name} is ignored; {advice}")


def check_meta(meta: Mapping[str, Any]) -> None:
    if not _META.keys().isdisjoint(meta):
        for key in _META.keys() & meta.keys():
            _warn_once(key)


@cache
def _warn_once(key: str) -> None:
    get_logger().warning(f"meta[{key!r}] is only carried along; {_META[key]}")
