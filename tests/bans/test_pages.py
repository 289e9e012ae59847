"""Block pages are caught by their bodies alone, and their look-alikes are not."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler import Request, Response, detect_ban
from crawler.bans.prefilter import is_full

MENU = "<nav>" + "".join(f'<li><a href="/c/{n}">Section {n}</a></li>' for n in range(60)) + "</nav>"
PROSE = "<p>The river bends twice below the mill, and the path follows it as far as the old bridge.</p>"
STYLE = "<style>" + ".a{background:url(data:image/png;base64,AAAA)}" * 17_000 + "</style>"
CODE = "var a = 1; " * 900
IMPERVA_SCRIPT = "<script>function showBlockPage(){};protectionSubmitCaptcha('g')</script>"
WIDGET = '<div class="g-recaptcha" data-sitekey="k"></div>'


def page(title, body, head=""):
    return f"<!doctype html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def verdict_on(body, url="https://shop.test/item", **options):
    return detect_ban(Response(url, body=body if isinstance(body, bytes) else body.encode(), **options))


BLOCKS = [
    ("cloudflare", page("Shop", "<script>window._cf_chl_opt={cType:'managed'}</script>")),
    ("cloudflare", page("Shop", "<script>window._cf_chl_opt={}</script>", STYLE)),
    ("cloudflare", page("Shop", MENU + "<script>window._cf_chl_opt={}</script>")),
    ("datadome", page("shop", '<script src="https://ct.captcha-delivery.com/c.js"></script>')),
    ("perimeterx", page("Shop", '<div id="px-captcha"></div><textarea name="comment"></textarea>')),
    ("imperva", '<html><iframe src="/_Incapsula_Resource?CWUDNSAI=9"></iframe></html>'),
    ("imperva", page("Shop", MENU, IMPERVA_SCRIPT)),
    ("imperva", page("Shop", MENU * 2, STYLE[:12_000] + "</style>" + IMPERVA_SCRIPT + f"<script>{CODE}</script>")),
    ("akamai-reference", page("Shop", "<p>Sorry about that.</p><p>Reference&#32;&#35;18&#46;5f2e.17.9c</p>")),
    ("google-script", page("Google", '<noscript><a href="/httpservice/retry/enablejs?sei=1">Hier</a></noscript>')),
    ("script-challenge", "<script>location.href='/t/9f/a'</script><noscript>Turn on JS and cookies</noscript>"),
    ("automated-traffic", page("Archive", "<p>This search was classified as coming from a bot.</p>" + PROSE * 2)),
    ("kasada", page("Shop", "<p>That did not work.</p><script>KPSDK.start=KPSDK.now()</script>" + PROSE)),
    ("perimeterx", page("Shop", "<script>var pxCaptchaSrc='/a/captcha.js'</script>")),
    ("lone-sensor", '<html><script src="/_Incapsula_Resource?SWJIYLWA=1"></script></html>'),
    ("aws-waf", page("", "<script>window.gokuProps = {}</script>")),
    ("wildberries", page("Ð?Ð¾", '<script src="/__wbaas/challenges/antibot/s.js"></script>')),
    ("ozon", page("Похоже, нет соединения", '<input type="hidden" value="fab_chlg_2026_x">')),
    ("avito", page("Доступ ограничен: проблема с IP", "<p>Подождите немного.</p>")),
    ("avito", page("Авито", '<form class="form js-firewall-form"></form>')),
    ("firewall", '<html><meta http-equiv="refresh" content="0;/.well-known/sgcaptcha/?r=%2F"></html>'),
    ("firewall-message", "error code: 1020"),
    ("sensor", '<html><script src="/__qrator/qauth.js"></script></html>'),
    ("script-challenge", "<script>document.cookie='k=1';location.reload()</script>"),
    ("obfuscated-script", "<html><script>eval(atob('YQ=='))</script></html>"),
    ("captcha", page("Sklep", f"<form><p>Jeszcze chwila.</p>{WIDGET}</form>")),
    ("block-title", "<HTML><HEAD><TITLE>403 Forbidden</TITLE></HEAD><BODY><H1>403 Forbidden</H1></BODY>"),
    ("block-title", "Forbidden"),
    ("block-title", page("Access Denied", PROSE * 4)),
    ("block-title", page("Shop", "<h1>Accès refusé</h1>")),
    ("human-check", page("Shop", "<h2>Please confirm that you&#39;re <b>not</b> a robot</h2>")),
    ("human-check", page("Shop", "<p>Bitte bestätigen Sie, dass Sie kein Roboter sind.</p>")),
    ("human-check", page("商店", "<p>为了继续访问，请完成安全验证。</p>")),
    ("human-check", page("Магазин", "<p>Подтвердите, что вы не робот</p>").encode("windows-1251")),
    ("human-check", page("Shop", "<p>Are you a robot?</p>").encode("utf-16")),
    ("human-check", page("М", "<p>Вы не робот?</p>", '<meta charset="koi8-r">').encode("koi8-r")),
    ("human-check", page("Security check | Shop", MENU + "<p>Verify that you are human to go on.</p>")),
    ("automated-traffic", page("Shop", "<p>We noticed unusual activity on your network.</p>" + PROSE * 3)),
    ("blocked", page("Ошибка", "<p>Ваш IP-адрес временно заблокирован.</p>")),
    (
        "blocked",
        page("Shop", f"<script><!--\nw('<script>a</script>{CODE}')--></script>You have been banned"),
    ),
    ("rate-limit", page("Oops", "<p>Слишком много запросов. Подождите минуту.</p>")),
    ("security-word", page("Oops", "<p>Our firewall rejected this visit. Incident ID: 81f2.</p>")),
    ("task", page("Shop", "<p>Select all images with a bridge.</p>")),
    ("task", page("Магазин", "<p>Передвиньте ползунок вправо.</p>")),
    ("unwelcome", page("Shop", "<p>Proxies are not allowed here.</p>")),
    ("unwelcome", page("Shop", "<p>Сайт работает только из России.</p>")),
    ("human-check", page("Shop", "<p>Вход закрыт. Если вы не бот, напишите нам.</p>")),
    ("overuse", page("Shop", "<p>Too many connections from this address.</p>")),
    ("ozon", page("Ошибка", '<img src="https://cdn.test/s3/abt-complaints/static/v1/a.png">')),
    ("client-refused", "Regrettably, this IP was earlier today banned."),
    ("client-refused", page("Магазин", "<p>Из вашей сети заходы сейчас запрещены.</p>")),
    ("client-refused", page("店", "<p>您的IP暂时已遭封禁</p>")),
    ("client-refused", page("Shop", '<p>Your network got blacklisted. Appeal:</p><input type="email">')),
    ("client-refused", page("Shop", "<p>Your visit looked odd and was rejected.</p><p>How to fix this: wait.</p>")),
    ("client-refused", "Your subnet stays blocked. " + "Write to the owner of the shop. " * 25),
    ("access-refused", page("Tienda", "<p>El acceso queda por ahora denegado.</p>")),
    (
        "access-refused",
        '<?xml version="1.0"?>\n<Error><Code>7</Code><Message>This request is forbidden</Message></Error>',
    ),
    ("pace", page("Shop", "<p>Those requests came in far too often.</p>")),
    ("inspection", page("Shop", "<p>One second, making sure, or rather verifying, a real visitor is here.</p>")),
    ("no-permission", page("Laden", "<p>Sie haben dafür keine Berechtigung.</p>")),
    ("rate-limit", page("Too many requests", MENU + '<a href="/p">Publisher</a><p>Try again later.</p>')),
    ("client-refused", json.dumps({"error": "YourCountryIsBanned"})),
    ("client-refused", page("Shop", "<p>Your request was refused.</p><h3>What does this mean?</h3>")),
    ("refusal-word", page("Shop", "<p>Blocked as harmful. A false positive? Tell us.</p>")),
    ("human-check", page("Tienda", "<p>Creemos que eres un bot.</p>")),
    ("overuse", json.dumps({"message": "Too many attempts."})),
    ("guard", page("Shop", "<p>Flood protection was triggered. One minute.</p>")),
    ("human-check", page("Shop", "<p>Write to us if you are not a bot.</p>")),
    ("firewall-message", page("Shop", "<p>Tell the owner: I got an error. Error code: 1020</p>")),
    ("server-error", page("502 Bad Gateway", "<center>nginx</center>")),
    ("rate-limit", json.dumps({"too-many-requests": {"message": "Подождите"}})),
    ("rate-limit", json.dumps({"errors": [{"message": "Rate limit exceeded"}]})),
    ("captcha", json.dumps({"type": "x", "captcha": {"key": "1"}})),
    ("datadome", json.dumps({"url": "https://geo.captcha-delivery.com/captcha/?cid=1"})),
    ("block-title", json.dumps({"message": "Forbidden"})),
    ("json", json.dumps({"error": {"code": 403}})),
]

ORDINARY = {
    "empty": "",
    "one word": "OK",
    "article": page("Checking your browser, explained", "<h1>Verify you are human</h1>" + PROSE * 30),
    "long article": page("Access denied", "<p>You have been blocked, it says.</p>" + PROSE * 90),
    "short post": page("Too many requests", "<p>Posted by a reader. I get too many requests, why?</p>"),
    "quoted phrase": page("Notes", "<p>The sign said “verify you are human” and we laughed.</p>"),
    "quoted markup": page("Notes", "<p>Look for</p><pre>&lt;script&gt;window._cf_chl_opt={}</pre>"),
    "russian thread": page("Ваш IP заблокирован", "<p>Подскажите, у меня пишет: ваш IP заблокирован.</p>"),
    "login form": page("Sign in", f'<form><input type="password">Confirm you are not a robot{WIDGET}</form>'),
    "contact form": page("Contact", '<textarea name="message"></textarea><div class="cf-turnstile"></div>'),
    "book": page("Access Denied", "<h1>Access Denied</h1><p>$9.99</p>"),
    "book in menus": page("Access Denied | Books", MENU + "<h1>Access Denied</h1><p>A spy goes home.</p>"),
    "russian book": page("Доступ запрещён", "<h1>Доступ запрещён</h1><button>В корзину</button>"),
    "help page": page("Limits", "<p>If you send too many requests, wait a minute.</p>"),
    "words far apart": page("Trails", "<p>Your country has many trails along rivers and over hills, some blocked.</p>"),
    "manual's title": page("FAQ", "<h2>Too many requests</h2><p>The quota is per IP address.</p>"),
    "remedy": page("Notes", "<h1>How to fix the error: your IP is blocked</h1>"),
    "reference in menus": page("429 Too Many Requests", MENU + "<p>Bots get this, per IP address.</p>" + PROSE * 12),
    "XML record": '<?xml version="1.0"?><book><title>Access denied</title></book>',
    "goods of another region": page("Kettle", "<h1>Kettle</h1><p>This item is not available in your region.</p>"),
    "russian goods of another region": page("Чайник", "<p>Товар недоступен в вашем регионе</p>"),
    "thousands of near phrases": page("Forbidden", "<a>" + "how to fix error " * 10_000 + "</a>"),
    "table": "title,price\nToo many requests,3\n",
    "JSON status": json.dumps({"status": "blocked", "ticket": 7}),
    "manual": page("Kettle", "<h1>Kettle</h1><p>Press and hold the lid, then pour.</p>" + PROSE * 3),
    "terms": page("Terms", "<h1>Terms</h1><p>Scraping is prohibited.</p>" + PROSE * 3),
    "toy": page("Robot vacuum", "<h1>Robot vacuum</h1><p>A robot that never gets blocked.</p>"),
    "search": page("Shop", "<h1>No results for are you a robot</h1>"),
    "search box": page("Shop", '<input name="q" value="too many requests"><h1>too many requests</h1>'),
    "application shell": page(
        "Shop",
        '<noscript>Please enable JavaScript</noscript><div id="root"></div>'
        "<script>document.cookie='lang=en';window.location.hash</script>"
        '<script src="/_Incapsula_Resource?SWJIYLWA=1"></script>',
    ),
    "shell that needs cookies": page(
        "Shop", '<div id="app"></div><noscript>Turn on JS and cookies</noscript><script>window.location</script>'
    ),
    "a site's own showBlockPage": page("Shop", MENU, "<script>function showBlockPage(){}</script>"),
    "footnote": page("Notes", "<p>Reference 18: Smith, Rivers of the North.</p>"),
    "google's results": page("Google", '<noscript><a href="/httpservice/retry/enablejs">x</a></noscript>' + PROSE * 5),
    "unsupported format": page("Not acceptable", "<p>There is no PDF of this report.</p>"),
    "perimeterx's sensor": page("Notes", PROSE + "<script>window._pxJsClientSrc='/a/init.js'</script>"),
    "imperva's sensor": page("Hours", '<p>Open daily.</p><script src="/_Incapsula_Resource?SWJIYLWA=1"></script>'),
    "cloudflare's beacon": page("Hi", "<p>Hi</p><script src='/cdn-cgi/challenge-platform/h/g/m.js'></script>"),
    "bootstrap": page("Hi", '<link href="https://stackpath.bootstrapcdn.com/b.css"><p>Hi</p>'),
    "redirect stub": page("Please wait", "<p>Redirecting…</p><script>location.href='/en/'</script>"),
    "soft 404": page("Page not found", "<p>It was removed, or access is forbidden. Try again later.</p>"),
    "robots.txt": "# Automated access is prohibited\nUser-agent: *\nDisallow: /captcha\n",
    "sitemap": '<?xml version="1.0"?><urlset><url><loc>https://a.test/access-denied</loc></url></urlset>',
    "feed": "<rss><channel><title>Access denied</title></channel></rss>",
    "image": b"\x89PNG\r\n\x1a\n\0\0 too many requests",
    "JSON record": json.dumps({"id": 4, "title": "Access Denied", "message": "Too many requests"}),
    "JSON search": json.dumps({"query": "are you a robot", "products": []}),
    "JSON flag": json.dumps({"captcha": False, "blocked": 0, "error": None}),
    "JSON error": json.dumps({"error": "page is out of range", "code": 500}),
    "JSON list": json.dumps([{"message": "Forbidden"}]),
    "huge reference": page("Hi", "&#" + "9" * 5000 + ";"),
}


@pytest.mark.parametrize(("rule", "body"), BLOCKS, ids=[rule for rule, _ in BLOCKS])
def test_a_block_page_is_caught_under_status_200(rule, body):
    verdict = verdict_on(body)
    assert verdict is not None
    assert verdict.rule == rule


@pytest.mark.parametrize("name", ORDINARY)
def test_a_look_alike_passes(name):
    assert verdict_on(ORDINARY[name]) is None


def test_the_reason_names_the_evidence():
    assert verdict_on("Too many requests!").reason.endswith('(says "too many requests")')


def test_words_from_the_query_are_no_evidence():
    body = page("Shop", "<h1>are you a robot</h1>")
    assert verdict_on(body, "https://shop.test/s?q=are+you+a+robot") is None
    assert verdict_on(body, "https://shop.test/s?q=kettle")


def test_a_script_file_is_not_read_as_a_page():
    body = "alert('Too many requests')"
    assert verdict_on(body, headers={"Content-Type": "text/javascript"}) is None


def test_a_matching_expect_silences_weak_rules_but_not_a_vendor():
    request = Request("https://shop.test/item", expect="h1")
    weak = page("Access Denied", "<h1>Access Denied</h1>")
    assert verdict_on(weak)
    assert verdict_on(weak, request=request) is None
    assert verdict_on(page("", '<h1>Shop</h1><div id="px-captcha">'), request=request).rule == "perimeterx"


@pytest.mark.parametrize(
    "body",
    [
        MENU,
        '<div class="card"><span>Kettle</span></div>' * 1000,
        "<p>" + "The river bends twice below the mill. " * 1000,
        STYLE[:100_000] + "</style>" + MENU * 3,
    ],
    ids=["links", "tags", "prose", "links after styles"],
)
def test_a_full_page_is_cleared_at_a_glance(body):
    assert is_full(body.encode())


def test_a_large_script_is_not_content():
    assert not is_full(b"<script>" + (b"for(i=0;i<n;i++){" + b"a[i]=b(c,d);" * 30 + b"}") * 2000)


FRAGMENTS = [b"<script>", b"</script>", b"<!--", b"-->", b"<title>", b"<svg/>", b"<a ", b"<h1>", b"{", b'"']
FRAGMENTS += [b"captcha", b"\xff\xfe", b"\xe0", b"&#x110000;", b"charset=idna", b"charset=hex", b"\0"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=6), max_size=20))
def test_any_bytes_get_an_answer(fragments):
    verdict = verdict_on(b"".join(fragments))
    assert verdict is None or verdict.reason
