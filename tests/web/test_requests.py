import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.base.errors import UsageError
from crawler.web import Request, Response, fingerprint, origin_of, redirected, site_of

SHOP = "https://shop.test"


def print_of(path, **options):
    return fingerprint(Request(SHOP + path, **options))


@pytest.mark.parametrize(
    ("given_url", "url"),
    [
        (" HTTP://Shop.Test:80/a/../b c\n", "http://shop.test/b%20c"),
        ("https://пример.рф/цена?q=я", "https://xn--e1afmkfd.xn--p1ai/%D1%86%D0%B5%D0%BD%D0%B0?q=%D1%8F"),
        ("https://shop.test/a%2Fb%7e", "https://shop.test/a%2Fb%7e"),
    ],
)
def test_urls_are_serialised_as_in_a_browser(given_url, url):
    assert Request(given_url).url == url


def test_params_join_the_query_before_the_fragment():
    request = Request(f"{SHOP}/?a=%2f#top", params={"q": "a b&c", "id": [1, 2], "gone": None})
    assert request.url == f"{SHOP}/?a=%2f&q=a+b%26c&id=1&id=2#top"


def test_a_body_brings_its_type_and_post():
    as_json, as_form = Request(SHOP, json={"a": 1}), Request(SHOP, data={"a": "я"}, method="put")
    assert (as_json.method, as_json.body, as_json.json) == ("POST", b'{"a":1}', {"a": 1})
    assert (as_form.method, as_form.body, as_form.data) == ("PUT", b"a=%D1%8F", {"a": "я"})
    assert Request(SHOP, json=[], headers={"content-type": "x/y"}).headers == {"content-type": "x/y"}


@pytest.mark.parametrize(
    "url", ["mailto:a@b.test", "file:///etc/hosts", "http://[", "shop.test", "", None, "http://u:secret@h:x/"]
)
def test_a_bad_url_is_a_problem_and_not_an_exception(url):
    request = Request(url)
    assert request.problem
    assert "secret" not in request.problem + request.url
    assert request.replace(url=SHOP).problem is None


def test_credentials_leave_the_url_for_a_header_that_stays_with_the_origin():
    request = Request("https://ann:p%40ss@shop.test/@home")
    assert (request.url, request.headers) == (f"{SHOP}/@home", {"Authorization": "Basic YW5uOnBAc3M="})
    page = Response(request.url, request=request)
    assert page.follow("/next").headers == request.headers
    assert page.follow("https://other.test/").headers == {}


@pytest.mark.parametrize(
    "options",
    [{"headers": {"A": "b\r\nC: d"}}, {"headers": {"A:": "b"}}, {"method": "GET /"}, {"json": 1, "data": {}}],
)
def test_a_malformed_request_is_refused(options):
    with pytest.raises(UsageError):
        Request(SHOP, **options)


def test_replace_keeps_the_rest_and_shares_nothing():
    request = Request(SHOP, data={"a": 1}, meta={"k": 1}, session="s")
    request.depth, request.allow_private = 3, True
    other = request.replace(json={"b": 2}, priority=5)
    other.meta["k"] = request.replace().headers["X"] = 2
    assert (other.depth, other.allow_private, other.session, other.json) == (3, True, "s", {"b": 2})
    assert request.meta == {"k": 1}
    assert "X" not in request.headers


def test_escapes_and_letter_case_keep_urls_apart():
    paths = [
        "/lot%231",
        "/lot%232",
        "/off-30%25",
        "/v/aB",
        "/v/Ab",
        "/a%2Fb",
        "/a/b",
        "/?a=1%26b=2",
        "/?a=1&b=2",
    ]
    assert [Request(SHOP + path).url for path in paths] == [SHOP + path for path in paths]
    assert len(set(map(print_of, paths))) == len(paths)


@pytest.mark.parametrize(
    ("one", "other"),
    [("/p?a=1&b=2", "/p?b=2&a=1#top"), ("/%7ex%2f", "/~x%2F"), ("/p?", "/p"), ("/?q=a+b", "/?q=a%20b")],
)
def test_spellings_of_one_url_share_a_fingerprint(one, other):
    assert print_of(one) == print_of(other)


def test_what_a_fingerprint_covers():
    distinct = [{}, {"method": "POST"}, {"body": "a"}, {"body": "b"}, {"session": "de"}, {"country": "de"}]
    assert len({print_of("/", **options) for options in distinct}) == len(distinct)
    assert print_of("/") == print_of("/", headers={"A": "b"}, meta={"a": 1}, tier="mobile", priority=3)
    assert print_of("/a", dedupe_key=7) == print_of("/b", dedupe_key="7") != print_of("/a", dedupe_key=8)


def test_stored_fingerprints_do_not_change():
    assert print_of("/p?b=2&a=1").hex() == "ea8c9f23d4936c21515655f7"
    assert print_of("/", json={"a": 1}, session="s", country="DE").hex() == "4f49fda9ea5c942ae978993b"
    assert print_of("/", dedupe_key="k").hex() == "8f1fc8041d9584b9b76c742b"


queries = st.dictionaries(st.text(min_size=1, max_size=3), st.text(max_size=3), max_size=4)


@settings(derandomize=True, deadline=None)
@given(queries, queries, st.text(max_size=5))
def test_fingerprints_agree_exactly_when_queries_do(one, other, fragment):
    backwards = list(other.items())[::-1]
    assert (print_of("/", params=one) == print_of(f"/#{fragment}", params=backwards)) == (one == other)
    assert print_of("/", params=other) == print_of(f"/#{fragment}", params=backwards)


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://search.wb.ru/x", "wb.ru"),
        ("https://a.b.co.uk.:8443/", "b.co.uk"),
        ("https://ann.github.io/", "ann.github.io"),
        ("http://127.0.0.1:80/", "127.0.0.1"),
        ("http://[::1]:81/", "::1"),
        ("http://localhost/", "localhost"),
        ("WWW.Shop.test", "shop.test"),
    ],
)
def test_a_site_is_the_registrable_domain_or_the_address(url, site):
    assert site_of(url) == site


def test_an_origin_has_the_port_and_no_credentials():
    assert origin_of("https://u:p@shop.test:8443/a?b") == "https://shop.test:8443"


def hop(request, location, status=302):
    return redirected(request, Response(request.url, status=status, headers={"Location": location}))


@pytest.mark.parametrize(
    ("location", "kept"),
    [("/b", True), ("//other.test/", False), (f"{SHOP}:8443/", False), ("http://shop.test/", False)],
)
def test_credentials_follow_a_redirect_only_within_the_origin(location, kept):
    headers = {"authorization": "Bearer x", "Cookie": "a=b", "Accept": "*/*"}
    assert hop(Request(SHOP, headers=headers), location).headers == (headers if kept else {"Accept": "*/*"})


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [
        ("POST", 301, "GET"),
        ("POST", 302, "GET"),
        ("PUT", 302, "PUT"),
        ("PUT", 303, "GET"),
        ("POST", 307, "POST"),
    ],
)
def test_a_redirect_that_turns_into_get_drops_the_body(method, status, then):
    request = hop(Request(SHOP, method=method, json=[1]), "/b", status)
    assert request.method == then
    assert bool(request.body) == bool(request.headers) == (then != "GET")


def test_a_location_keeps_its_bytes_and_inherits_the_fragment():
    assert hop(Request(f"{SHOP}/#f"), "/\udcd6/я").url == f"{SHOP}/%D6/%D1%8F#f"


def test_other_answers_are_no_redirects():
    assert hop(Request(SHOP), "/b", 304) is None
    assert redirected(Request(SHOP), Response(SHOP, status=302)) is None


@pytest.mark.parametrize("location", ["file:///etc/hosts", "http://[", "javascript:x()"])
def test_a_redirect_off_the_web_is_refused(location):
    with pytest.raises(ValueError, match="bad redirect"):
        hop(Request(SHOP), location)


def test_headers_and_cookies_come_in_scrapys_shapes():
    headers = [("Accept", ["a/b", b"c/d"]), ("cookie", "a=1; b=2")]
    request = Request(SHOP, headers=headers, cookies=[{"name": "b", "value": b"3", "path": "/"}])
    assert request.headers == {"Accept": "a/b, c/d", "Cookie": "a=1; b=3"}


def test_a_request_can_be_written_in_a_legacy_encoding():
    request = Request(f"{SHOP}/я?a=я", params={"b": "я"}, data={"c": "я"}, encoding="cp1251")
    assert (request.url, request.body) == (f"{SHOP}/%D1%8F?a=%FF&b=%FF", b"c=%FF")
    with pytest.raises(UsageError, match="'rot13' is not an encoding"):
        Request(SHOP, encoding="rot13")
