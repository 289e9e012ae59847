"""Shapes tell kinds of page apart, and digests tell pages apart."""

import json
import subprocess
import sys

import pytest
from msgspec import msgpack

from crawler import Response
from crawler.bans.shapes import KnownShapes, Shape, alike, content_digest, shape_of

HEAD = (
    '<!doctype html><html><head><title>Tea shop</title><link rel="stylesheet" href="/main.css">'
    '<script src="/js/shop.js"></script></head><body><header class="top"><a class="logo" href="/">Tea</a>'
    '<form class="search"><input name="q"></form><ul class="menu"><li class="entry">Green</li></ul></header><main>'
)
FOOT = '</main><footer class="bottom"><a class="legal" href="/terms">Terms</a><span id="year"></span></footer></html>'
REVIEW = '<article class="review"><b class="author">Ann</b><p class="words">Smoky.</p><i class="stars"></i></article>'
BLOCKS = {
    "shell": '<div id="root"></div><script src="/gate.js"></script>',
    "login": '<h1>Welcome</h1><form class="signin"><input type="password"><button class="go">Go</button></form>',
    "notice": '<h1>Hetkinen</h1><div class="notice"><p>Odota.</p></div>',
}


def page(body, url="https://shop.example/product/1", kind="text/html"):
    return Response(url, body=body, headers={"Content-Type": kind})


def shape(body, kind="text/html"):
    return shape_of(page(body, kind=kind))


def product(number, reviews=0, extra=""):
    content = (
        f'<h1>Tea {number}</h1><span class="price">{number * 7}</span>{extra}<img class="photo" src="/{number}.png">'
        f'<button class="buy" id="buy-{number}">Buy</button>'
    )
    return HEAD + content + REVIEW * reviews + FOOT


SIZES = pytest.mark.parametrize("reviews", [0, 30, 250, 3500])


@SIZES
def test_two_products_agree(reviews):
    assert alike(shape(product(1, reviews)), shape(product(98765, reviews * 5 // 4, '<em class="sale">-5%</em>')))


@SIZES
def test_two_fetches_agree_despite_tokens_and_adverts(reviews):
    first = product(1, reviews, '<input name="csrf" value="9f8e7d6c"><div id="slot-a81f3"></div>')
    second = product(
        1, reviews, '<input name="csrf" value="0a1b"><div id="slot-77c"><iframe src="//ads"></iframe></div>'
    )
    assert alike(shape(first), shape(second + "<!-- made at 12:00:01 -->"))


@SIZES
@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_page_is_unlike_a_product_however_it_is_dressed(block, reviews):
    real, content = product(1, reviews), BLOCKS[block]
    padding = f"<script>{'x' * (len(real) - len(HEAD + FOOT))}</script>"
    for body in (f"<html><body>{content}</body></html>", HEAD + content + FOOT, HEAD + content + padding + FOOT):
        assert not alike(shape(real), shape(body))
        assert not alike(shape(body), shape(real))


def test_json_is_judged_by_its_keys():
    def of(value):
        return shape(json.dumps(value), "application/json")

    assert alike(of({"id": 1, "title": "Tea", "price": 4}), of({"id": 22, "title": "Pot", "price": 9, "sale": True}))
    assert not alike(of({"id": 1, "title": "Tea", "price": 4}), of({"id": 1, "error": "wait", "retry": 4}))


def test_other_types_are_judged_by_kind_and_size():
    photo = shape(b"\1" * 50_000, "image/png")
    assert alike(photo, shape(b"\2" * 70_000, "image/png"))
    assert not alike(photo, shape(b"\1" * 50, "image/png"))
    assert not alike(photo, shape(b"\1" * 50_000, "text/html"))


@pytest.mark.parametrize("body", [b"", b"<", b"<" * 100_000, b"\xff\0" * 9000, b"</h1>", b"1" * 5000])
def test_any_body_is_like_itself(body):
    assert alike(shape(body), shape(body))
    assert content_digest(page(body)) == content_digest(page(body))


def test_a_shape_is_small_and_the_same_after_storage_and_in_another_process():
    body = product(1, 250)
    packed = msgpack.encode(shape(body))
    assert len(packed) < 500
    assert {Shape(*msgpack.decode(packed)), msgpack.decode(packed, type=Shape)} == {shape(body)}
    code = (
        "import sys; from crawler import Response; from crawler.bans.shapes import *;"
        "page = Response('https://shop.example/product/1', body=sys.stdin.read());"
        "print(shape_of(page), content_digest(page))"
    )
    said = subprocess.check_output([sys.executable, "-c", code], input=body, text=True)
    assert said == f"{shape(body)} {content_digest(page(body))}\n"


def test_known_shapes_hold_kinds_and_forget_the_one_unseen_for_longest():
    known, (shell, login) = KnownShapes(limit=2), (shape(BLOCKS[name]) for name in ("shell", "login"))
    for reviews in range(30, 36):
        known.add(shape(product(1, reviews)))
    known.add(shell)
    assert len(known) == 2
    assert shell in known
    assert login not in known
    assert shape(product(2, 33)) in known
    known.add(login)
    assert shell not in known
    assert login in known
    assert shape(product(2, 33)) in known


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("https://shop.example/a?x=1&amp;y=2", "https://shop.example/product/22"),
        ("/login?to=%2Fa%3Fx%3D1%26y%3D2", "/login?to=%2Fproduct%2F22"),
        ("No access to /a.", "No access to /product/22."),
        ("Your IP: 10.0.0.1", "Your IP: 192.168.100.200"),
        ("2001:db8::1", "2001:db8:0:7::a2"),
        ("2030-01-31T09:59:59.123Z", "2030-01-31T10:00:00.5Z"),
        ("Thu, 31 Jan 2030 09:59:59 GMT", "Thu, 31 Jan 2030 10:00:04 GMT"),
        ("t=1893456000", "t=1893456007"),
        ("<code>8f3a9c01d2e4b567</code>", "<code>fade01d2e4b5678a</code>"),
        ("Ray ID: <b>17</b>", "Ray ID: <b>x9</b>"),
        ("Reference #18.2d351ab8.1557333295.a4e16ab", "Reference #18.6f64d440.1557333301.2fc0"),
        ("123e4567-e89b-12d3-a456-426614174000", "f47ac10b-58cc-4372-a567-0e02b2c3d479"),
    ],
)
def test_a_digest_leaves_out_what_a_page_echoes(first, second):
    one = page(f"{HEAD}<p>{first}</p>{FOOT}", "https://shop.example/a?x=1&y=2")
    other = page(f"{HEAD}<p>{second}</p>{FOOT}", "https://shop.example/product/22")
    assert content_digest(one) == content_digest(other)


@pytest.mark.parametrize(
    "values",
    [
        (1, 2),
        ("10.50", "10.51"),
        (4006381333931, 4006381333932),
        ("AB123456", "AB123457"),
        ("0a1b2c3d4e", "0a1b2c3d4f"),
    ],
)
def test_tiny_products_that_differ_only_in_a_number_have_different_digests(values):
    assert len({content_digest(page(f"<h1>{v}</h1>", f"https://shop.example/{v}")) for v in values}) == 2


@SIZES
def test_products_have_different_digests(reviews):
    assert len({content_digest(page(product(number, reviews))) for number in range(100, 140)}) == 40
