"""Proxy lists are read from files, standard input and URLs, whose keys are never shown."""

import io

import pytest

from crawler.base.errors import UsageError
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport import read_source, source_label
from tests.support.wire import answer, once, replies

LIST = "gw.test:8000:ann:pw\r\n".encode("utf-16")
POOL = [Proxy("http", "gw.test", 8000, "ann", "pw")]


async def test_every_kind_of_source_gives_the_same_pool(serve, tmp_path, monkeypatch):
    (tmp_path / "list.txt").write_bytes(LIST)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LIST)))
    vendor = await serve(replies(answer(b"", 302, ["Location: /list", "Connection: close"]), answer(LIST)))
    written = ["gw.test:8000:ann:pw", "http://ann:pw@gw.test:8000"]
    for source in (str(tmp_path / "list.txt"), "-", vendor.url, *written):
        assert await read_source(source, Settings()) == POOL


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (answer(status=401), "status 401"),
        (answer(b"<html>Log in</html>"), "web page"),
        (answer(b"gw.test:80\ngw.test:x"), "line 2"),
        (answer(b"", 302, ["Location: /again", "Connection: close"]), "too many redirects"),
        (answer(b"", 302, ["Location: file:///s3cret"]), "not valid"),
        (b"", "no answer"),
    ],
    ids=range(6),
)
async def test_a_failed_download_names_the_cause_but_no_key(serve, reply, words):
    vendor = await serve(once(reply))
    with pytest.raises(UsageError, match=words) as caught:
        await read_source(f"{vendor.url}s3cret/list?key=s3cret".replace("//", "//ann:s3cret@"), Settings())
    assert "s3cret" not in str(caught.value)


async def test_a_missing_file_is_named_but_a_mistyped_proxy_is_not():
    with pytest.raises(UsageError, match=r"no-such\.txt"):
        await read_source("no-such.txt", Settings())
    with pytest.raises(UsageError, match="port") as caught:
        await read_source("gw.test:99999:ann:s3cret", Settings())
    assert "s3cret" not in str(caught.value)


def test_labels_are_distinct_and_hold_no_secret():
    sources = [
        *(
            "https://vendor.test/s3cret1/list",
            "https://vendor.test/s3cret2/list",
            "https://vendor.test?k=s3cret",
        ),
        *(
            "https://ann:s3cret@vendor.test/list",
            "http://ann:s3cret/x@vendor.test/list",
            "ann:s3cret@gw.test:80",
        ),
        *("gw.test:0:ann:s3cret", "http://gw.test:81:ann:s3cret", "list.txt", "-"),
    ]
    labels = {source_label(source) for source in sources}
    assert len(labels) == len(sources)
    assert not any("s3cret" in label for label in labels)


@pytest.mark.parametrize(
    "reply",
    [answer(status=400), answer(status=407), answer(b"<html>Statistics"), answer(b"It works"), b""],
    ids=range(5),
)
@pytest.mark.parametrize("end", ["", "/"])
async def test_a_bare_address_that_serves_no_list_is_one_proxy(serve, reply, end):
    server = await serve(once(reply))
    assert await read_source(server.url.rstrip("/") + end, Settings()) == [server.proxy()]


async def test_a_bare_address_that_serves_a_list_is_a_list_even_with_a_bad_line(serve):
    address = (await serve(replies(answer(LIST), answer(b"gw.test:80\ngw.test:x")))).url.rstrip("/")
    assert await read_source(address, Settings()) == POOL
    with pytest.raises(UsageError, match="line 2"):
        await read_source(address, Settings())
