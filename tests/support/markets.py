"""Drive the marketplace spiders with no engine: on one saved page, or through a look-alike."""

import json
from collections import deque
from urllib.parse import urlsplit

import msgspec
from multidict import CIMultiDict

from crawler import Failure, Request, Response, Retry
from crawler.sandbox import Visit
from crawler.spider import build_spider, decode_request, encode_request, iterate
from crawler.web import fingerprint, redirected


def answer(url, body, status=200, **meta):
    body = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    return Response(url, status=status, body=body.encode(), request=Request(url, meta=meta))


def rows(spider_class, url, body, **meta):
    """The records that `parse` gives for a page."""
    results = spider_class().parse(answer(url, body, **meta))
    return [msgspec.to_builtins(result) for result in results if not isinstance(result, Request)]


def pick(found, *names):
    return [tuple(row[name] for name in names) for row in found]


async def walk(spider_class, market, **arguments):
    """The records of a whole crawl, each key once. Blocked pages and retries are asked for again."""
    spider = build_spider(spider_class, market.endpoints("http://market.test") | arguments)
    queue, seen, found = deque(), set(), {}

    async def take(results):
        async for result in iterate(results):
            if not isinstance(result, Request):
                row = msgspec.to_builtins(result)
                found.setdefault(tuple(row[name] for name in spider.item_key), row)
            elif fingerprint(result) not in seen:
                seen.add(fingerprint(result))
                queue.append(decode_request(encode_request(result, spider), spider))

    await take(spider.start())
    for _ in range(500):
        if not queue:
            return list(found.values())
        request = queue.popleft()
        response = _fetch(market, request)
        if hop := redirected(request, response):
            queue.appendleft(hop)
        elif spider.detect_ban(response):
            queue.appendleft(request)
        elif response.status == 404:
            await take(request.errback(Failure(request, "not found", response)))
        else:
            try:
                await take(request.callback(response))
            except Retry:
                queue.append(request)
    raise AssertionError("the crawl does not end")


def _fetch(market, request):
    url = urlsplit(request.url)
    reply = market.handler(Visit(0, "", "", "GET", f"{url.path}?{url.query}", url.path, CIMultiDict(), b""))
    body = reply.body.encode() if isinstance(reply.body, str) else reply.body
    return Response(request.url, status=reply.status, headers=dict(reply.headers), body=body, request=request)
