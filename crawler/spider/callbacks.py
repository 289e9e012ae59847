"""Gives a page to the right method of a spider."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from crawler.spider.base import Spider
from crawler.spider.results import iterate
from crawler.spider.rules import CrawlSpider
from crawler.web.referer import referring
from crawler.web.request import Callback, Request
from crawler.web.response import Response


def default_callback(spider: Spider) -> Callback:
    """The callback of requests that name none. A CrawlSpider is free to write `parse` and to name it in a rule."""
    return spider._parse_start if isinstance(spider, CrawlSpider) else spider.parse


def call_back(spider: Spider, response: Response, callback: Callback | None = None) -> Any:
    """What a page's callback returns, for `iterate`. With `follow.referer`, its requests say where they came from."""
    request = response.request
    results = (callback or request.callback or default_callback(spider))(response, **request.cb_kwargs)
    if not spider.config.follow.referer or any(name.lower() == "referer" for name in spider.headers):
        return results
    return _with_referers(results, response)


async def _with_referers(results: Any, response: Response) -> AsyncIterator[Any]:
    add_referer = referring(response)
    async with aclosing(iterate(results)) as each_result:
        async for result in each_result:
            if isinstance(result, Request):
                add_referer(result)
            yield result
