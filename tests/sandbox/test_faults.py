"""The noisy world: faults, their answers, logins and long-tailed latency."""

import http.client
import statistics

import pytest

from crawler import Response, UsageError, detect_ban
from crawler.bans.shapes import alike, content_digest, shape_of
from crawler.sandbox import Fault, Sandbox, Shop, answers, log_normal
from tests.support.clients import Browser, get
from tests.support.runs import wait_until


def fetched(box, path, proxy=None):
    answer = get(box, path, proxy)
    return Response(box.url + path[1:], status=answer.status, headers=answer.getheaders(), body=answer.body)


def refused(numbers, seed):
    fault = Fault([answers.DENIED, answers.CAPTCHA], share=0.2, seed=seed)
    with Sandbox(Shop(300, latency=0, faults=[fault]), 0) as box, Browser(box) as browser:
        for number in numbers:
            browser.get(f"/product/{number}")
    return {visit.path: visit.verdict for visit in box.record.visits if visit.verdict != "ok"}


def test_chance_refusals_follow_the_seed_and_not_the_order():
    first = refused(range(1, 301), seed=1)
    assert 40 <= len(first) <= 80
    assert set(first.values()) == {"denied", "captcha"}
    assert first == refused(range(300, 0, -1), seed=1) != refused(range(1, 301), seed=2)


def test_each_try_of_one_url_has_its_own_chance():
    with Sandbox(Shop(latency=0, faults=[Fault(answers.DENIED, share=0.5)]), 0) as box, Browser(box) as browser:
        assert {browser.get("/").status for _ in range(20)} == {200, 403}


def test_a_fault_keeps_to_its_exits_and_paths():
    with Sandbox(Shop(latency=0), 2) as box:
        box.shop.faults.append(Fault(answers.SERVER_ERROR, ips=box.exits[0], paths="/product/[12]"))
        statuses = [get(box, path, proxy).status for proxy in box.proxies for path in ("/product/1", "/product/12")]
    assert statuses == [500, 200, 200, 200]


def test_a_fault_begins_after_some_visits_and_ends_by_itself():
    fault = Fault(answers.DENIED, after=2, lasts=0.2)
    with Sandbox(Shop(latency=0, faults=[fault]), 0) as box, Browser(box) as browser:
        assert [browser.get("/").status for _ in range(3)] == [200, 200, 403]
        wait_until(lambda: browser.get("/").status == 200)
    assert box.record.visits[-1].arrived >= fault.began + 0.2
    assert fault.struck == box.record.verdicts["denied"]


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize(
    ("answer", "error", "verdict"),
    [
        (answers.RESET, ConnectionError, "reset"),
        (answers.CUT, http.client.IncompleteRead, "cut"),
        (answers.SILENCE, TimeoutError, "hung up"),
    ],
)
def test_broken_answers_reach_the_client_through_a_proxy(answer, error, verdict, tls):
    with Sandbox(Shop(faults=[Fault(answer)]), 1, tls=tls) as box, Browser(box, box.proxies[0]) as browser:
        browser.send("/")
        wait_until(lambda: box.record.requests)
        browser.connection.sock.settimeout(0.1 if answer is answers.SILENCE else 10)
        with pytest.raises(error):
            browser.receive()
        browser.close()
        wait_until(lambda: box.record.verdicts == {verdict: 1})


def test_a_reset_is_no_orderly_close():
    with Sandbox(Shop(faults=[Fault(answers.RESET)]), 0) as box, pytest.raises(ConnectionResetError) as caught:
        get(box, "/")
    assert not isinstance(caught.value, http.client.RemoteDisconnected)


@pytest.mark.parametrize("block", answers.UNKNOWN_BLOCKS)
def test_unknown_blocks_pass_the_detector_and_differ_from_the_shop_in_shape(block):
    with Sandbox(Shop(latency=0), 2) as box:
        box.shop.faults.append(Fault(block, ips=box.exits))
        first, second = (fetched(box, f"/product/{n + 9}", proxy) for n, proxy in enumerate(box.proxies))
        real = [fetched(box, path) for path in ("/", "/product/1", "/product/77")]
    assert first.status == 200
    assert not detect_ban(first)
    assert content_digest(first) == content_digest(second)
    assert alike(shape_of(first), shape_of(second))
    assert alike(shape_of(real[1]), shape_of(real[2]))
    assert not any(alike(shape_of(first), shape_of(page)) for page in real)


def test_odd_pages_are_ordinary_and_stay_as_they_are():
    with Sandbox(Shop(latency=0, faults=[Fault(answers.odd_page, paths="/about/.*")]), 0) as box:
        pages, product = [fetched(box, f"/about/{n}") for n in range(20)], fetched(box, "/product/1")
        assert fetched(box, "/about/0").body == pages[0].body
    assert len({shape_of(page) for page in pages}) == 20
    assert not any(detect_ban(page) or alike(shape_of(page), shape_of(product)) for page in pages)


def test_a_vendor_answers_inside_a_tunnel_or_refuses_to_open_it():
    vendor = Fault(answers.vendor_error(404, {"x-brd-error": "no"}))
    with Sandbox(Shop(faults=[vendor]), 1, tls=True) as box:
        answer = get(box, "/", box.proxies[0])
        assert (answer.status, answer.getheader("x-brd-error")) == (404, "no")
        box.farm[0].refuse(402)
        with pytest.raises(OSError, match="402"):
            get(box, "/", box.proxies[0])


def test_a_proxy_can_refuse_without_marking_its_answer():
    with Sandbox(proxies=1) as box:
        box.farm[0].refuse(402, headers={})
        answer = get(box, "/", box.proxies[0])
    assert (answer.status, answer.getheader("Proxy-Status"), box.record.requests) == (402, None, 0)


def test_rewrite_changes_the_catalogue_alone():
    with Sandbox(Shop(rewrite=lambda visit, body: body.replace(b"price", b"cost")), 0) as box:
        assert 'class="cost"' in get(box, "/product/1").text
        assert '"cost"' in get(box, "/api/product/1").text
        assert "price" in get(box, "/echo?price").text


def test_only_the_right_password_opens_the_account():
    with Sandbox(Shop(latency=0), 0) as box, Browser(box) as browser:
        assert 'type="password"' in browser.get("/login").text
        assert browser.get("/account").getheader("Location").startswith("/login")
        assert browser.get("/login", method="POST", body="password=x").getheader("Location").startswith("/login")
        cookie = browser.get("/login", method="POST", body="password=sesame").getheader("Set-Cookie")
        assert "Your account" in browser.get("/account", headers={"Cookie": cookie.partition(";")[0]}).text


def test_log_normal_latency_has_its_median_and_tail():
    latency = log_normal(0.3, 5)
    centiles = statistics.quantiles([latency(None) for _ in range(20_000)], n=100)
    assert (centiles[49], centiles[98]) == pytest.approx((0.3, 5), rel=0.1)


def test_two_thousand_sites_of_which_some_never_answer():
    shops = [Shop(latency=0)] * 1900 + [Shop(faults=[Fault(answers.SILENCE)])] * 100
    with Sandbox(shops, 1, tls=True) as box:
        assert len(set(box.urls)) == 2000
        assert get(box, "/", box.proxies[0], url=box.urls[1899]).status == 200
        with pytest.raises(TimeoutError):
            get(box, "/", box.proxies[0], url=box.urls[1999], timeout=0.2)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"share": 5}, "share is 5"), ({"paths": "("}, "no regular expression"), ({"answer": 403}, "answer is 403")],
)
def test_a_bad_fault_is_refused_by_name(options, said):
    with pytest.raises(UsageError, match=said):
        Fault(**{"answer": answers.DENIED} | options)
