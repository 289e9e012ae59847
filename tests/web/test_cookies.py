import time

import pytest

from crawler.web import CookieJar
from crawler.web.cookies import MAX_COOKIES, MAX_PER_DOMAIN

URL = "https://www.shop.co.uk/cart/view?x=/y"


def jar_with(*lines, url=URL):
    jar = CookieJar()
    jar.store(url, lines)
    return CookieJar.load(jar.dump())


def test_cookies_of_an_address_return_byte_for_byte():
    jar = jar_with("sid=ab/c+d==", "lb{1}=x; HttpOnly", 'q="a b"', "raw=\udcff", url="http://127.0.0.1:81/")
    assert jar.header("http://127.0.0.1:82/") == 'sid=ab/c+d==; lb{1}=x; q="a b"; raw=\udcff'


@pytest.mark.parametrize(
    ("attributes", "url", "sent"),
    [
        ("", "https://www.shop.co.uk/cart", True),
        ("", "https://www.shop.co.uk/cartoon", False),
        ("", "https://a.www.shop.co.uk/cart/", False),
        ("Path=/; Domain=.SHOP.co.uk", "https://api.shop.co.uk/", True),
        ("Path=/; Domain=shop.co.uk", "https://myshop.co.uk/", False),
        ("Domain=co.uk", URL, False),
        ("Domain=other.co.uk", "https://other.co.uk/cart/", False),
        ("Secure", "http://www.shop.co.uk/cart/", False),
        ("Expires=Thu, 01-Jan-70 00:00:00 GMT", URL, False),
        ("Expires=Sun Nov  6 08:49:37 1994", URL, False),
        ("Expires=Thu, 01 Jan 1970 00:00:00 GMT; Max-Age=60", URL, True),
        ("Expires=31 Feb 1999 00:00:00; Max-Age=soon", URL, True),
        ("Max-Age=-1", URL, False),
    ],
)
def test_where_a_cookie_is_sent(attributes, url, sent):
    assert jar_with(f"a=1; {attributes}").header(url) == ("a=1" if sent else None)


def test_longer_paths_come_first_and_a_new_value_keeps_its_place():
    assert jar_with("a=1; Path=/", "b=1", "c=1", "b=2", "d=1", "d=; Max-Age=0").header(URL) == "b=2; c=1; a=1"


def test_a_cookie_expires_while_stored(monkeypatch):
    jar, later = jar_with("a=1; Max-Age=60", "b=1"), time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert jar.header(URL) == "b=1"


@pytest.mark.parametrize(
    ("lines", "header"),
    [
        (["a=1", "k7f3"], "a=1; k7f3"),
        ([" old ; HttpOnly", "a=", "=new"], "new; a="),
        (["a=1", "k7f3", "k7f3; Max-Age=0"], "a=1"),
    ],
)
def test_a_cookie_with_no_name_returns_as_its_value(lines, header):
    assert jar_with(*lines).header(URL) == header


def test_junk_is_ignored():
    assert not jar_with("", "=", "; Path=/", "=a=b", "__Host-x", "a=b\rc", "big=" + "x" * 5000)


def test_the_jar_is_bounded():
    lines = [f"c{n}=1" for n in range(200)]
    jar = jar_with(*lines)
    assert len(jar) == MAX_PER_DOMAIN
    assert jar.header(URL).endswith("c199=1")
    for n in range(4):
        jar.store(f"https://site{n}.test/", lines)
    assert len(jar) == MAX_COOKIES
