"""Answers that break the rules are read as a browser reads them."""

import asyncio

import pytest

from tests.support.wire import answer, once

OK, KEPT = b"HTTP/1.1 200 OK\r\n", b"Set-Cookie: a=\xff\r\n"
SIZED = KEPT + b"Content-Length: 4\r\n\r\npage"
CHUNKED = KEPT + b"Transfer-Encoding: chunked\r\n\r\n4\r\npage\r\n0\r\n\r\n"
UNTIDY = [
    b"http/1.1  200  OK\r\n" + SIZED,
    b"HTTP/2 200\r\n" + SIZED,
    b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"no colon\r\n" + SIZED,
    OK + OK + SIZED,
    OK + b"X Y: 1\r\n: 2\r\n\xd5: 3\r\nZ: 4\r\r\n" + SIZED,
    OK + KEPT + b"Content-Length : 4\r\n\r\npage",
    OK + b"Content-Length: 4, 4\r\n" + SIZED,
    OK + KEPT + b"Content-Length: -1\r\n\r\npage",
    OK + b"Transfer-Encoding: identity\r\n" + SIZED,
    OK + b"Content-Length: 2\r\n" + CHUNKED,
    OK + SIZED + b"<!-- cached -->",
    OK + CHUNKED + b"<!-- cached -->",
]


def in_pieces(data, size):
    async def script(peer):
        await peer.request()
        for start in range(0, len(data), size):
            await peer.send(data[start : start + size])
            await asyncio.sleep(0.001)

    return script


@pytest.mark.parametrize("size", [11, 1000])
async def test_an_untidy_answer_is_read_however_it_arrives(serve, client, size):
    for data in UNTIDY:
        response = await client.get((await serve(in_pieces(data, size))).url)
        assert (response.status, response.body, response.headers["Set-Cookie"]) == (200, b"page", "a=\udcff"), data


async def test_a_large_body_follows_a_mended_head(serve, client):
    body = bytes(range(256)) * 8000
    site = await serve(once(answer(body, headers=["no colon"]) + b"more"))
    assert (await client.get(site.url)).body == body


async def test_an_answer_whose_end_is_in_doubt_is_still_refused(serve, client):
    for data in (OK + b"Content-Length: 3\r\n" + SIZED, OK + b"no colon\r\n" + SIZED[:-1], OK + b"no colon\r\n"):
        assert (await client.fail((await serve(once(data))).url)).fault == "network"


async def test_an_untidy_head_has_the_same_limit(serve, client_with):
    site = await serve(in_pieces(OK + b"no colon\r\n" * 3000, 5000))
    assert "limits.headers" in (await client_with(limits={"headers": 10_000}).fail(site.url)).reason
