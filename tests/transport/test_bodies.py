"""Bodies are decoded whole or refused, within the limits."""

import asyncio
import gzip
import random
import tracemalloc
import zlib
from contextlib import suppress

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.settings.schema import LimitSettings
from crawler.transport import FetchError
from crawler.transport.answers import Answer
from crawler.web.compression import zstd
from tests.support.wire import NotedTrip, answer, once, replies

PAGE = b"<p>" + random.Random(1).randbytes(50_000).hex().encode()
CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=2)),
    ("zstd", zstd.compress),
]
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def decode(coding, data, step=1 << 30, limit=1 << 20):
    reply = answer(data, headers=[f"Content-Encoding: {coding}"])
    read = Answer(LimitSettings(body=limit), head_only=False)
    for start in range(0, len(reply), step):
        read.feed(reply[start : start + step])
    return read.body()


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.binary(max_size=300), st.lists(st.sampled_from(CODINGS), max_size=3), st.integers(1, 50))
def test_any_stack_of_codings_decodes_however_it_is_split(body, stack, step):
    data = body
    for _, compress in stack:
        data = compress(data)
    assert decode(", ".join(name for name, _ in stack), data, step) == body


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_members_are_joined_and_trailing_rubbish_is_ignored(step):
    assert decode("GZIP", gzip.compress(b"a") + gzip.compress(b"b") + b"\0\0\r\n", step) == b"ab"
    assert decode("zstd", zstd.compress(b"a") + zstd.compress(b"b"), step) == b"ab"


def test_mislabelled_bodies_are_read_by_their_bytes():
    assert decode("gzip", PAGE) == decode("utf-8", PAGE) == decode("deflate", gzip.compress(PAGE)) == PAGE


@pytest.mark.parametrize(("name", "compress"), CODINGS)
def test_a_cut_stream_is_a_network_fault(name, compress):
    data = compress(PAGE)
    for cut in (1, len(data) // 2, len(data) - 1):
        with pytest.raises(FetchError) as caught:
            decode(name, data[:cut])
        assert caught.value.fault == "network"


@pytest.mark.parametrize(("name", "compress"), CODINGS)
def test_a_bomb_is_refused_in_bounded_memory(name, compress):
    assert len(decode(name, compress(bytes(1 << 20)))) == 1 << 20
    bomb = compress(bytes(24 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match=r"limits\.body"):
            decode(name, bomb)
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()


def test_endless_empty_members_and_layers_are_refused():
    with pytest.raises(FetchError, match="members"):
        decode("gzip", gzip.compress(b"") * 20_000)
    with pytest.raises(FetchError, match="codings"):
        decode("gzip," * 100, b"")


async def test_only_the_declared_codings_are_undone(serve, client):
    packed = gzip.compress(PAGE)
    for body, headers, expected in [
        (brotli.compress(packed, quality=2), ["Content-Encoding: gzip, br"], PAGE),
        (brotli.compress(packed, quality=2), ["Content-Encoding: gzip", "Content-Encoding: br"], PAGE),
        (gzip.compress(packed), ["Content-Encoding: gzip"], packed),
        (packed, [], packed),
    ]:
        site = await serve(once(answer(body, headers=headers)))
        assert (await client.get(f"{site.url}map.xml.gz")).body == expected


async def test_chunked_and_close_delimited_bodies(serve, client):
    for reply in (CHUNKED + b"2\r\npa\r\n2\r\nge\r\n0\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\npage"):
        assert (await client.get((await serve(once(reply))).url)).body == b"page"


async def test_cut_or_garbled_answers_are_network_faults(serve, client):
    for reply in [
        answer(b"x" * 3000, length=5000),
        answer(b"", length=5000),
        answer(gzip.compress(PAGE)[:-8], headers=["Content-Encoding: gzip"]),
        CHUNKED + b"2\r\npa\r\n",
        CHUNKED + b"2\r\npa\r\nzz\r\n",
        b"HTTP/1.1 200 OK\r\nServer: cut",
        b"nonsense\r\n\r\n",
    ]:
        assert (await client.fail((await serve(once(reply))).url)).fault == "network"


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 5000\r\n\r\nMoved",
        b"Content-Encoding: br\r\nContent-Length: 5\r\n\r\nMoved",
        b"Content-Length: 99999999999\r\n\r\nMoved",
    ],
)
async def test_a_redirect_stands_whatever_becomes_of_its_body(serve, client, rest):
    site = await serve(once(b"HTTP/1.1 302 Found\r\nLocation: /next\r\n" + rest))
    response = await client.get(site.url)
    assert (response.status, response.headers["Location"], response.body) == (302, "/next", b"")


async def test_a_reset_does_not_end_a_close_delimited_body(serve, client):
    async def script(peer):
        await once(b"HTTP/1.0 200 OK\r\n\r\nhalf a pa")(peer)
        await asyncio.sleep(0.05)
        peer.reset()

    assert (await client.fail((await serve(script)).url)).fault == "network"


def endless(start, piece, pause=0.0):
    async def script(peer):
        await once(start)(peer)
        for _ in range(5000):
            await peer.send(piece)
            await asyncio.sleep(pause)

    return script


async def test_each_limit_fails_only_its_request(serve, client_with):
    client = client_with(limits={"body": 100_000, "headers": 10_000, "url": 100})
    for script, path, setting in [
        (once(answer(b"", length=10**12)), "", "limits.body"),
        (endless(CHUNKED, b"1000\r\n" + bytes(4096) + b"\r\n"), "", "limits.body"),
        (once(answer(headers=["X: " + "x" * 20_000])), "", "limits.headers"),
        (once(answer(headers=["X: " + "x" * 1000] * 11)), "", "limits.headers"),
        (endless(b"HTTP/1.1 200 OK\r\n", b"X: y\r\n" * 100), "", "limits.headers"),
        (endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 50), "", "limits.headers"),
        (once(answer()), "x" * 100, "limits.url"),
    ]:
        error = await client.fail((await serve(script)).url + path)
        assert (error.fault, setting in error.reason) == ("request", True)
    site = await serve(once(answer(bytes(100_000), headers=["X: y"] * 500)))
    assert len((await client.get(site.url)).body) == 100_000


async def test_a_trickle_is_refused_but_a_stall_may_be_retried(serve, client_with):
    client = client_with(engine={"timeout": 0.5})
    scripts = [endless(CHUNKED, b"1\r\nx\r\n", 0.02), endless(CHUNKED, b"1\r\nx\r\n", 60), lambda p: p.hang()]
    sites = [await serve(script) for script in scripts]
    errors = await asyncio.gather(*(client.fail(site.url) for site in sites))
    assert [error.fault for error in errors] == ["request", "network", "network"]
    assert all("engine.timeout" in error.reason for error in errors)


async def test_a_broken_chunk_ends_the_wait(serve, client):
    async def script(peer):
        await once(CHUNKED + b"2\r\npa\r\n")(peer)
        await asyncio.sleep(0.05)
        await peer.send(b"2\r\nlonger")
        await peer.hang()

    assert "timed out" not in (await client.fail((await serve(script)).url)).reason


@pytest.mark.parametrize(("name", "compress"), CODINGS)
async def test_a_length_that_is_the_unpacked_size_is_forgiven_if_the_body_is_whole(serve, client, name, compress):
    async def site(data, length):
        return (await serve(once(answer(data, headers=[f"Content-Encoding: {name}"], length=length)))).url

    for page in (PAGE, b"tiny"):
        assert (await client.get(await site(compress(page), len(page)))).body == page
    for data in (compress(PAGE)[:-1], compress(PAGE[:1000])):
        assert (await client.fail(await site(data, len(PAGE)))).fault == "network"


async def test_a_chunked_answer_keeps_its_connection_unless_more_follows_it(serve, client):
    whole = CHUNKED + b"4;note=x\r\npage\r\n0\r\nTrailer: y\r\n\r\n"
    site = await serve(replies(whole, whole + answer(b"unasked"), whole))
    assert [(await client.get(site.url)).body for _ in range(3)] == [b"page"] * 3
    assert site.connections == 2


async def test_a_trips_own_timeout_bounds_every_silence_but_not_the_whole(serve, client):
    async def slow(peer):
        await once(b"HTTP/1.0 200 OK\r\n\r\n")(peer)
        for _ in range(50):
            await peer.send(b"x")
            await asyncio.sleep(0.05)

    trip = NotedTrip()
    trip.timeout = 2  # far longer than a pause of the slow body, yet shorter than all of them together
    silent, stalled = await serve(lambda peer: peer.hang()), await serve(endless(CHUNKED, b"1\r\nx\r\n", 60))
    whole, *errors = await asyncio.gather(
        client.get((await serve(slow)).url, trip=trip),
        client.fail(silent.url, trip=trip),
        client.fail(stalled.url, trip=trip),
        client.fail(silent.url.replace("http", "https"), trip=trip),
        client.fail("https://shop.test/", silent.proxy(), trip),
    )
    assert whole.body == b"x" * 50
    assert ["2 s" in error.reason for error in errors[:2]] == [True, True]
    assert [(error.fault, error.sent) for error in errors[1:]] == [
        ("network", True),
        ("network", False),
        ("gateway", False),
    ]


async def test_a_body_may_end_with_a_close_that_tls_did_not_announce(serve, tls, client):
    async def script(peer):
        await once(b"HTTP/1.0 200 OK\r\n\r\npage")(peer)
        await asyncio.sleep(0.05)
        peer.writer.transport.abort()

    assert (await client.get((await serve(script, tls=tls)).url)).body == b"page"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, 120), st.binary(max_size=4), st.integers(1, 40), st.sampled_from(CODINGS))
def test_a_damaged_answer_gives_a_body_or_a_fetch_error(at, damage, step, coding):
    data = coding[1](b"page")
    reply = CHUNKED[:-2] + f"Content-Encoding: {coding[0]}\r\n\r\n{len(data):x}\r\n".encode() + data + b"\r\n0\r\n\r\n"
    reply = reply[:at] + damage + reply[at + 1 :]
    read = Answer(LimitSettings(), head_only=False)
    with suppress(FetchError):
        for start in range(0, len(reply), step):
            read.feed(reply[start : start + step])
        assert not read.status or isinstance(read.body(), bytes)
