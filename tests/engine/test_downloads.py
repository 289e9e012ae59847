"""`response.download`."""

from pathlib import Path

import pytest

from crawler import Request, Response, Spider, crawl
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED

PHOTO = b"\xff\xd8\xff\xe0" + bytes(range(256)) * 40


class Photos(Spider):
    allowed_domains = ["127.0.0.1"]
    url: str
    links: list[str]

    def start(self):
        yield Request(self.url, expect="a.item")

    def parse(self, response):
        for link in [*self.links, None]:
            file = response.download(link)
            yield file
            yield {"link": link, "path": file.path}

    def detect_ban(self, response):
        return not response.css("h1")


NOT_FILES = {
    "/wall.jpg": Reply("<html><h1>Please sign in</h1><p>Members see more.</p></html>", content_type="image/jpeg"),
    "/wall": Reply("<div><h1>Please sign in</h1></div>"),
    "/text.pdf": Reply("Come back tomorrow", content_type="text/plain"),
    "/json.png": Reply('{"try": "later"}', content_type="image/png"),
    "/empty.jpg": Reply(b"", content_type="image/jpeg"),
    "/cut.jpg": Reply(raw=b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n" + PHOTO),
}


def serve(visit):
    if visit.path == "/moved.jpg":
        return Reply("", 302, {"Location": "/photo.jpg?moved"})
    return Reply(PHOTO, content_type="image/jpeg") if "photo" in visit.path else NOT_FILES.get(visit.path)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Sandbox(Shop(handler=serve), proxies=4, sites=2) as sandbox:
        yield sandbox


async def download(sandbox, links):
    """Each link's path, and the summary."""
    settings = UNPACED | {"files.dir": "saved", "engine.retries": 1, "job.max_depth": 0}
    run = crawl(Photos(url=sandbox.url, links=links), proxies=sandbox.proxies, settings=settings)
    return {item["link"]: item["path"] async for item in run}, run.summary


def saved():
    return {path: path.read_bytes() for path in Path("saved").rglob("*") if path.is_file()}


async def test_each_file_is_fetched_once_in_all_runs(sandbox):
    good = ["/photo.jpg", "photo.jpg#top", f"{sandbox.urls[1]}moved.jpg", f"{sandbox.urls[1]}photo.png"]
    for already in (0, 3):
        paths, summary = await download(sandbox, good)
        assert (summary.failed, summary.skipped.get("saved", 0), paths[None]) == (0, already, None)
    assert saved() == {Path("saved", paths[link]): PHOTO for link in good}
    assert (sandbox.record.hits_by_path["/photo.jpg"], sandbox.record.direct_hits) == (2, 0)


async def test_nothing_but_the_whole_file_is_saved(sandbox):
    paths, summary = await download(sandbox, [*NOT_FILES, "/absent.jpg", "/photo.jpg"])
    assert (summary.failed, summary.missing) == (len(NOT_FILES), 1)
    assert saved() == {Path("saved", paths["/photo.jpg"]): PHOTO}


async def test_what_a_killed_process_left_is_replaced(sandbox):
    path = Path("saved", Response(sandbox.url).download("/photo.jpg").path)
    path.parent.mkdir(parents=True)
    path.with_name(f".{path.name}.0badf00d.part").write_bytes(PHOTO[:9])
    await download(sandbox, ["/photo.jpg"])
    assert saved() == {path: PHOTO}


async def test_a_folder_that_cannot_be_written_fails_the_files_and_keeps_the_items(sandbox):
    Path("saved").touch()
    paths, summary = await download(sandbox, ["/photo.jpg"])
    assert (len(paths), summary.failed) == (2, 1)
    assert "files.dir" in str(summary.failures)


def test_links_and_names():
    page = Response("https://shop.example/a/", body='<img src="x.JPG"><a href="get.php?id=7"></a><img id=none src="">')
    assert page.download(page.css("img")).path == page.download("/a/x.JPG", session="other").path
    assert Path(page.download("x.JPG").path).suffix == ".jpg"
    assert Path(page.download(page.css("a")).path).suffix == ""
    assert [page.download(link).path for link in (page.css("#none"), page.css("video"), " ")] == [None] * 3
    assert len({page.download(f"x.jpg?signed={time}", dedupe_key=7).path for time in (1, 2)}) == 1


def test_no_url_names_a_place():
    page = Response("https://shop.example/a/")
    for link in (
        "../../../x.jpg",
        "/%2e%2e%2f%2e%2e%2fx.JPG",
        "/x.jpg/..%5c..",
        "/a.b%00c",
        "/" + "x" * 999,
        "?n=../x",
    ):
        folder, name = Path(page.download(link).path).parts
        assert (len(folder), name.removesuffix(".jpg").isalnum(), len(name) < 30) == (2, True, True)
    assert page.download("file:///x.jpg").path is None
