"""Verdicts by status, header, address, `expect` and size, and the spider's last word."""

import asyncio

import pytest

from crawler import Banned, Request, Response, Spider, detect_ban
from crawler.bans import Detector, Verdict, judge
from crawler.base.errors import UsageError
from crawler.settings.schema import BanSettings

URL = "http://shop.test/item"
CHALLENGE = b"<script>window._cf_chl_opt={}</script>"
SQUID = b'<html><body id="ERR_CONNECT_FAIL"><h1>ERROR</h1></body></html>'
NOW = "Tue, 03 Mar 2026 10:00:00 GMT"


def answer(status=200, body=b"", headers=None, url=URL, **request):
    return Response(url, status=status, body=body, headers=headers, request=Request(url, **request))


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (403, b"", "ban"),
        (439, b"", "ban"),
        (498, b"", "ban"),
        (429, b"", "limit"),
        (429, CHALLENGE, "limit"),
        (503, b"", "outage"),
        (503, b"<h1>503 Service Unavailable</h1>Try again later.", "outage"),
        (503, CHALLENGE, "ban"),
        (401, CHALLENGE, "ban"),
        (407, b"", "proxy"),
        (502, SQUID, "proxy"),
        (503, SQUID, "proxy"),
        (401, b"<h1>Access denied</h1>", None),
        (500, b"", None),
        (502, b"<title>502 Bad Gateway</title>", None),
        (404, b"<h1>Are you a robot?</h1>", None),
        (410, b"", None),
        (302, b"", None),
    ],
)
def test_the_status_and_the_page_decide_the_kind(status, body, kind):
    verdict = detect_ban(answer(status, body))
    assert (verdict and verdict.kind) == kind


def test_a_proxy_page_inside_a_tunnel_is_the_sites():
    assert detect_ban(answer(503, SQUID, url="https://shop.test/")).kind == "outage"


def test_the_refusing_statuses_are_a_setting():
    detector = Detector(BanSettings(statuses=(418,)))
    assert "418" in detector.judge(answer(418)).reason
    assert detector.judge(answer(403, b"<h1>403 Forbidden</h1>")) is None


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("0", 0),
        (" 1.5 ", 1.5),
        ("86400", 3600),
        ("Tue, 03 Mar 2026 10:02:00 GMT", 120),
        ("Tue Mar  3 10:02:00 2026", 120),
        ("Tue, 03 Mar 2026 09:00:00 GMT", None),
        ("-5", None),
        ("soon", None),
        ("nan", None),
        ("", None),
        ("9" * 400, None),
    ],
)
def test_retry_after_is_read_and_bounded(value, seconds):
    verdict = detect_ban(answer(429, headers={"Retry-After": value, "Date": NOW}))
    assert (verdict.kind, verdict.retry_after) == ("limit", seconds)


def test_retry_after_makes_a_refusal_a_limit_but_is_none_itself():
    assert detect_ban(answer(503, headers={"Retry-After": "5"})).kind == "limit"
    assert detect_ban(answer(200, headers={"Retry-After": "5"})) is None


@pytest.mark.parametrize(
    ("headers", "rule"),
    [
        ({"CF-Mitigated": "Challenge"}, "cloudflare"),
        ({"x-amzn-waf-action": "captcha"}, "aws-waf"),
        ({"Server": "cloudflare", "cf-ray": "1"}, None),
    ],
)
def test_a_challenge_header_is_enough(headers, rule):
    verdict = detect_ban(answer(202, headers=headers))
    assert (verdict and verdict.rule) == rule


@pytest.mark.parametrize(
    ("path", "location", "rule"),
    [
        ("/item", "/showcaptcha?retpath=x", "captcha-address"),
        ("/item", "https://captcha.shop.test/", "captcha-address"),
        ("/item", "/sorry/index?continue=x", "captcha-address"),
        ("/item", "/accounts/login/?next=/item", "login-address"),
        ("/item", "/Login.aspx", "login-address"),
        ("/login", "/captcha", "captcha-address"),
        ("/login", "/auth/signin", None),
        ("/index.php?do=login", "/signin", None),
        ("/logout", "/login", None),
        ("/challenge", "/challenge/", None),
        ("/item", "/item/?from=login", None),
        ("/item", "/captcha-solver-mug", None),
        ("/w/captchas", "/wiki/CAPTCHA", None),
        ("/o/1", "/order/403", None),
        ("/item", "http://[bad", None),
    ],
)
def test_a_redirect_is_judged_by_its_address(path, location, rule):
    verdict = detect_ban(answer(302, headers={"Location": location}, url=f"http://shop.test{path}"))
    assert (verdict and verdict.rule) == rule


def test_a_redirect_after_a_post_is_no_ban():
    assert detect_ban(answer(303, headers={"Location": "/login"}, method="POST")) is None


def test_a_redirect_that_a_transport_followed_is_judged_too():
    assert detect_ban(Response("http://shop.test/captcha", request=Request(URL))).rule == "captcha-address"


@pytest.mark.parametrize(
    ("expect", "status", "body", "reason"),
    [
        ("h1.name", 200, b"<h1 class=name>Kettle</h1>", None),
        ("h1.name", 200, b"<h1>Kettle</h1>", "h1.name"),
        ("h1.name", 500, b"", None),
        ("h1.name", 204, b"", None),
        ("json", 200, b'{"id": 1}\n', None),
        ("json", 200, b"\xef\xbb\xbf 12", None),
        ("json", 200, b"<p>Kettle</p>", "HTML"),
        ("json", 200, b"", "empty"),
    ],
)
def test_expect_applies_to_successful_answers(expect, status, body, reason):
    verdict = detect_ban(answer(status, body, expect=expect))
    assert reason in verdict.reason if reason else verdict is None


def test_a_small_body_adds_to_other_evidence_for_its_callback_only():
    def product(response): ...

    detector = Detector(BanSettings())
    vague = b"<p>Something looks suspicious. Try again later.</p>"
    assert detector.judge(answer(body=vague, callback=product)) is None
    for _ in range(20):
        detector.judge(answer(body=b"<p>Kettle</p>" * 500, callback=product))
    assert detector.judge(answer(body=vague, callback=product))
    assert detector.judge(answer(body=vague)) is None
    assert detector.judge(answer(body=b"<p>The last kettle</p>", callback=product)) is None


def judged(hook, response):
    spider = type("Shop", (Spider,), {"name": "shop", "detect_ban": hook})()
    verdict = judge(response, spider, Detector(BanSettings()))
    assert response.verdict == verdict
    return verdict


def test_a_spider_keeps_or_overrules_the_verdict():
    assert judged(Spider.detect_ban, answer(403)).rule == "status"
    assert judged(lambda self, response: False, answer(403)) is None


def test_a_spider_adds_a_verdict_in_any_form():
    async def later(self, response):
        return "decoy"

    def raising(self, response):
        raise Banned("decoy")

    for hook in (lambda self, response: "decoy", lambda self, response: Verdict("decoy"), later, raising):
        assert judged(hook, answer()) == Verdict("decoy", rule="spider")
    assert judged(lambda self, response: True, answer()).kind == "ban"


def test_a_hook_that_waits_is_refused():
    async def waiting(self, response):
        await asyncio.sleep(0)

    with pytest.raises(UsageError, match="raise Banned"):
        judged(waiting, answer())
