"""The statuses that a spider says it handles itself, in Scrapy's spelling."""

from typing import Any

from crawler.base.errors import UsageError
from crawler.web import Request


def handles_status(spider: object, request: Request, status: int) -> bool:
    """Whether an answer with this status is for the request's callback. Its `meta` overrules the spider."""
    meta = request.meta
    if meta.get("handle_httpstatus_all"):
        return True
    if "handle_httpstatus_list" in meta:
        return status in _statuses(meta["handle_httpstatus_list"])
    if meta.get("handle_httpstatus_all", getattr(spider, "handle_httpstatus_all", False)):
        return True
    return status in _statuses(getattr(spider, "handle_httpstatus_list", None))


def _statuses(declared: Any) -> list[int]:
    try:
        return [int(each) for each in ([declared] if isinstance(declared, int | str) else declared or ())]
    except (TypeError, ValueError):
        raise UsageError(f"handle_httpstatus_list is {declared!r}; give a list of numbers, such as [304]") from None
