"""Plain URLs take a short cut past the parser, which must never change the result."""

from urllib.parse import unquote

from ada_url import join_url, normalize_url
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.web import urls
from crawler.web.fingerprints import canonical_url

ORIGINS = [
    "https://shop.test",
    "http://shop.test:80",
    "http://127.1",
    "http://a..b:81",
    "http://xn--a",
    "http://u@h",
    "",
]
PIECES = [*map(chr, range(0x20, 0x80)), *"////..??##", "%2e", "%2E", "%2F", "é"]
links = st.builds("{}/{}".format, st.sampled_from(ORIGINS), st.lists(st.sampled_from(PIECES), max_size=6).map("".join))


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return None


@settings(derandomize=True, deadline=None, max_examples=500)
@given(links, links)
def test_links_resolve_as_the_standards_parser_resolves_them(base, link):
    assert outcome(urls.normalize, link) == outcome(normalize_url, link)
    if outcome(normalize_url, base):
        assert urls.join(base, link) == (outcome(join_url, base, link) or link)


def test_every_escape_has_one_canonical_spelling():
    for byte in range(256):
        char = unquote(f"%{byte:02x}", "latin-1")
        expected = char if char.isascii() and (char.isalnum() or char in "-._~") else f"%{byte:02X}"
        assert canonical_url(f"/%{byte:02x}") == canonical_url(f"/%{byte:02X}") == f"/{expected}"
