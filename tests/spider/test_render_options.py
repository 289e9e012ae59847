"""How `render` and `on_page` are given, queued and told apart."""

import msgpack
import pytest

from crawler import Request, Response, Spider, UsageError
from crawler.spider import build_spider, decode_request, encode_request, render_mode
from crawler.web import CookieJar, fingerprint

URL = "https://shop.test/"


class Shop(Spider):
    render = "auto"

    async def scroll(self, page): ...


def test_a_request_keeps_its_own_choice_or_takes_the_spiders():
    spider = Shop()
    requests = [Request(URL), Request(URL, render=False), Response(URL).follow("/a", on_page=spider.scroll)]
    queued = [decode_request(encode_request(request, spider), spider) for request in requests]
    assert [(one.render, one.on_page) for one in queued] == [("auto", None), (False, None), (True, spider.scroll)]
    with pytest.raises(UsageError, match='use True, False or "auto"'):
        Request(URL, render="yes")


def test_only_a_request_for_a_browser_is_in_a_format_that_a_release_without_one_refuses():
    formats = [msgpack.unpackb(encode_request(Request(URL, render=one), Spider()))[0] for one in (False, True, "auto")]
    assert formats == [1, "1+browser", "1+browser"]


def test_a_rendered_page_is_no_repeat_of_its_plain_copy():
    plain, auto, rendered = (fingerprint(Request(URL, render=one)) for one in (None, "auto", True))
    assert plain == auto != rendered


def test_a_spiders_own_render_keeps_its_meaning():
    class Report:
        def render(self):
            return "a report"

    class Mixed(Spider, Report): ...

    class Formatted(Spider):
        render: str

    assert Mixed().render() == "a report"
    assert not render_mode(Request(URL), Mixed())
    assert not render_mode(Request(URL), build_spider(Formatted, {"render": "pdf"}))
    with pytest.raises(UsageError, match="needs the argument render"):
        build_spider(Formatted, {})


def test_a_stored_jar_remembers_which_cookies_are_hidden_from_scripts():
    jar = CookieJar()
    jar.store(URL, ["sid=1; HttpOnly", "theme=dark"])
    assert {len(row) for row in msgpack.unpackb(jar.dump())} == {7}
    assert {cookie.name: cookie.http_only for cookie in CookieJar.load(jar.dump())} == {"sid": True, "theme": False}
