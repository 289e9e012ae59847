import codecs
import gzip
import json

import pytest

from crawler.base.errors import LimitExceeded, Retry, UsageError
from crawler.web import FormRequest, Request, Response

URL = "https://shop.test/dir/page?old=1"


def page(body, content_type="text/html", **options):
    return Response(URL, headers={"content-type": content_type}, body=body, request=Request(URL, **options))


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/html; charset=windows-1251", codecs.BOM_UTF8 + "<p>Цена".encode()),
        ("text/html", '<meta charset="windows-1251"><p>Цена'.encode("cp1251")),
        (
            "text/html",
            "<META content='text/html; charset=KOI8-R' HTTP-EQUIV=Content-Type><p>Цена".encode("koi8-r"),
        ),
        ('text/html; charset="X-CP1251"', "<meta charset=utf-8><p>Цена".encode("cp1251")),
        ("text/html; charset=nonsense", "<!-- <meta charset=koi8-r> --><p>Цена".encode()),
        ("text/html", "<meta charset=utf-16><p>Цена".encode()),
        ("", "<p>Цена".encode("utf-16")),
        ("", "<p>Цена".encode("cp1251")),
    ],
)
def test_the_encoding_is_found(content_type, body):
    response = page(body, content_type)
    assert response.is_html
    assert response.css("p::text").get() == "Цена"
    assert response.text.startswith("<")


@pytest.mark.parametrize(
    ("label", "body", "text"),
    [
        ("iso-8859-1", b"\x80\x81", "€\x81"),
        ("shift_jis", b"\x87\x40", "①"),
        ("gb2312", "镕".encode("gbk"), "镕"),
        ("euc-jp", b"\xad\xa1\xa1\xc1\xa4\xa2\xffa", "①～あ\ufffda"),
        ("koi8-u", b"\xae\xa4", "ўє"),
        ("koi8-r, text/plain", b"\xd1", "я"),
        ("utf-8", b"a\xff", "a\ufffd"),
        ("", b"caf\xe9 cr\xe8me", "café crème"),
    ],
)
def test_labels_mean_what_they_do_on_the_web(label, body, text):
    assert page(body, f"text/plain; charset={label}").text == text


def test_a_legacy_page_sends_queries_in_its_own_encoding():
    response = page(b"<p>", "text/html; charset=windows-1251")
    assert response.follow("/я?q=я✓#я").url == "https://shop.test/%D1%8F?q=%FF%26%2310003%3B#%D1%8F"


@pytest.mark.parametrize(
    ("base", "url"),
    [
        ("/new/", "https://shop.test/new/x"),
        ("http://[", "https://shop.test/dir/x"),
        ("data:,", "https://shop.test/dir/x"),
    ],
)
def test_links_are_relative_to_a_usable_base(base, url):
    assert page(f'<base target=_top><base href="{base}">').urljoin(" x\n") == url


def test_one_bad_link_costs_no_other():
    response = page('<a href="mailto:a@b.test"></a><a name=x></a><a href="http://[x"></a><a href=ok></a>')
    hrefs = response.css("a::attr(href)")
    for requests in (
        response.follow_all(css="a"),
        response.follow_all(hrefs),
        [response.follow(href) for href in hrefs.getall()],
        [Request(response.urljoin(href)) for href in hrefs.getall()],
    ):
        assert [request.problem is None for request in requests] == [False, False, True]
        assert requests[2].url == "https://shop.test/dir/ok"
    assert "no link" in response.follow(None).problem


def test_follow_inherits_the_route_and_nothing_else():
    response = page("", session="s", tier="mobile", country="de", meta={"a": 1}, expect="h1")
    request = response.follow("x")
    assert (request.session, request.tier, request.country) == ("s", "mobile", "de")
    assert (request.meta, request.expect) == ({}, None)
    assert response.follow("x", session=None).session is None


def test_json_is_read_as_sites_send_it():
    response = page(codecs.BOM_UTF8 + b'{"a": NaN, "b": "\\ud800", "c": 123456789012345678901234}', "")
    assert response.is_json
    assert response.json()["c"] == 123456789012345678901234
    with pytest.raises(json.JSONDecodeError):
        page("<html>").json()


def test_json_ld_is_flattened_and_forgiving():
    scripts = [
        "{broken",
        '{"@graph": [{"@type": "WebSite"}, {"@type": ["https://schema.org/Product"], "name": "a,]"}]}',
        '//<![CDATA[\n[{"@type": "Product", "name": "b\nc",}];//]]>',
    ]
    response = page("".join(f'<script type="application/ld+json">{script}</script>' for script in scripts))
    assert len(response.json_ld()) == 3
    assert [product["name"] for product in response.json_ld("Product")] == ["a,]", "b\nc"]


@pytest.mark.parametrize(
    ("script", "name"), [("{&quot;name&quot;: &#34;a &amp; b&#34;}", "a & b"), ('{"name": "&quot;a"}', "&quot;a")]
)
def test_json_ld_is_unescaped_only_if_its_own_quotes_are_escaped(script, name):
    assert page(f'<script type="application/ld+json">{script}</script>').json_ld() == [{"name": name}]


@pytest.mark.parametrize(
    "script",
    [
        '// Don\'t edit "this" {block}\n%s',
        "<!-- Product data [v2] -->\n%s<!-- end -->",
        '/* {"@type": "Old"} */ %s // done',
        '// {"@type": "Old"}\r\n<!-- a --><!-- b -->%s',
        "<!--\n%s\n//-->",
        "//<!--\n%s\n//-->",
        "<!--%s-->",
        "/*<![CDATA[*/%s/*]]>*/",
        "//<![CDATA[%s//]]>",
        "\ufeff%s;",
        "[ // one\n%s, /* none */ ]",
        "[], %s",
    ],
)
def test_comments_in_json_ld_are_passed_over(script):
    product = {"@type": "Product", "url": "https://shop.test/*a*/", "name": '<!-- "b" -->'}
    assert page(f'<script type="application/ld+json">{script % json.dumps(product)}</script>').json_ld() == [product]


@pytest.mark.parametrize(
    "unit",
    [
        "<div>",
        "<DIV/>",
        "<ul><li>",
        "<div></span>",
        "<span><div></span>",
        "<div><!--</div>-->",
        '<div a="</div>">',
        "<p><div>",
        "<br><td><div>",
        "<svg><div/>",
        "<form><div></form>",
        "<svg><title><div>",
        "<optgroup>",
    ],
)
def test_deep_html_is_refused_before_it_is_parsed(unit):
    with pytest.raises(LimitExceeded, match=r"limits\.nesting"):
        page(unit * 100_000).css("p")


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "<p>a<br><img src=x>"),
        ("<ul>", "<li><span>a"),
        ("<table>", "<tr><td><font>a<td>b"),
        ("<dl>", "<dt>a<dd>b"),
        ("<select>", "<option>a"),
        ("<svg>", '<path d="m"/>'),
        ("", "<a href=x>a"),
        ("", "<div><span>a</div>"),
        ("", "<script>'<div>'</script><!--<div>-->"),
        ("", "<b><p>a</b></p>"),
        ("", "<h2>a</h3>"),
    ],
)
def test_unclosed_tags_are_no_nesting(head, unit):
    assert page(head + unit * 3000 + "<hr id=end>").css("#end")


def numbered(pattern, count):
    return "".join(map(pattern.format, range(count)))


COSTLY = {
    "attributes": lambda: f"<div {numbered('a{} ', 20_000)}>",
    "attributes that hold brackets": lambda: "<div " + numbered('a{}="><" ', 20_000) + ">",
    "attributes merged into the body": lambda: numbered("<body a{}>", 20_000),
    "formatting reopened": lambda: f"<p>{numbered('<b id={}>', 500)}</p>" + "<p>x</p>" * 2000,
    "formatting piled up": lambda: numbered("<p><FONT id={}></p>", 2000),
    "formatting that seems alike": lambda: "<p>" + numbered('<b a="></b>" id={}>', 500) + "<p>x</p>" * 9000,
    "formatting cut off by a block": lambda: f"<p>{numbered('<b id={}>', 500)}" + "<div>x</div>" * 2000,
    "a long link reopened": lambda: f"<p><a href={'x' * 500_000}></p>" + "<p>x</p>" * 500,
    "stray end tags deep down": lambda: "<span>" * 990 + "</x>" * 300_000,
    "elements": lambda: "<br>" * 1_000_001,
}


@pytest.mark.parametrize("kind", COSTLY)
def test_html_that_is_costly_without_being_deep_is_refused(kind):
    with pytest.raises(LimitExceeded, match="too costly to parse"):
        page(COSTLY[kind]()).css("p")


@pytest.mark.parametrize(
    "unit", ["<tr><td><font id={}>a", "<li><a href={}>a", "<select><option>{}</select>", "<b id={}><br></b>"]
)
def test_a_long_sloppy_page_is_not_costly(unit):
    assert page(("<table>" if "<tr>" in unit else "") + numbered(unit, 12_000) + "<hr id=end>").css("#end")


@pytest.mark.parametrize("before", ["", "<template>", *("<p>a</p>" * count for count in (499, 500, 3000))], ids=len)
def test_the_limit_is_exact_wherever_the_deep_part_lies(before):
    with pytest.raises(LimitExceeded):
        page(before + "<div>" * 1001 + "<br>" + "</div>" * 1001 + "<p>a</p>" * 700).css("p")
    assert page(before + "<div>" * 999).css("html")


def test_an_ordinary_large_page_is_not_scanned(monkeypatch):
    monkeypatch.delattr("crawler.html.nesting.check_html")
    card = '<div><a href="/{0}"><i id="{0}"><span>5</span></i><em class="a"><b>Name</b></em></a></div>'
    assert len(page(numbered(card, 2000) + f"<script>{'var a = 1; ' * 9000}</script>").css("a")) == 2000


def test_the_nesting_limit_is_the_responses_own():
    for body, read in (("<div>" * 30, lambda r: r.tree), ("[" * 30 + "]" * 30, Response.json)):
        response = page(body)
        response.max_nesting = 29
        with pytest.raises(LimitExceeded):
            read(response)
        response.max_nesting = 30
        assert read(response)


def test_brackets_in_json_strings_are_no_nesting():
    data = [{"a": '\\"[[{', "b": "\\"}] * 2000
    assert page(json.dumps(data)).json() == data
    with pytest.raises(LimitExceeded):
        page('{"a":' * 100_000).json()


FORMS = """<form id=search action="/find?x=1"><input name=q value=old></form>
<form name=login method=POST><input type=hidden name=token value="t 1">
<input name=user><input name=off disabled>
<input type=checkbox name=keep checked><input type=checkbox name=spam><textarea name=note>a
b</textarea><select name=lang><option>en<option value=r selected>ru</select>
<button name=do value=in>In</button><button name=do value=up formaction=/join>Up</button></form>
<input name=outside value=1 form=search>"""


def test_a_form_is_filled_as_a_browser_would():
    response = page(FORMS, session="s")
    request = FormRequest.from_response(response, formname="login", formdata={"user": "ann", "keep": None})
    assert (request.method, request.url, request.session) == ("POST", URL, "s")
    assert request.data == {"token": "t 1", "note": "a\r\nb", "lang": "r", "do": "in", "user": "ann"}
    other = FormRequest.from_response(response, formcss="textarea", clickdata={"value": "up"})
    assert (other.url, other.data["do"], other.data["keep"]) == ("https://shop.test/join", "up", "on")


def test_a_get_form_replaces_the_query_in_the_pages_encoding():
    response = page(FORMS.encode(), "text/html; charset=windows-1251")
    request = FormRequest.from_response(response, formdata={"q": "я"})
    assert (request.method, request.url) == ("GET", "https://shop.test/find?outside=1&q=%FF")


def test_a_multipart_form_is_sent_as_one():
    response = page("<form method=post enctype=multipart/form-data><input name=a value=1>")
    request = FormRequest.from_response(response)
    boundary = request.header("content-type").partition("boundary=")[2]
    assert request.body.decode().endswith(f'name="a"\r\n\r\n1\r\n--{boundary}--\r\n')


def test_form_data_without_a_page():
    assert FormRequest(URL, formdata={"a": ["1", "2"]}).body == b"a=1&a=2"
    assert FormRequest(URL, formdata={"a": "1"}, method="GET").url == f"{URL}&a=1"


def test_a_missing_form_is_named():
    with pytest.raises(UsageError, match="no form with the id 'nope'"):
        FormRequest.from_response(page(FORMS), formid="nope")


def test_gbk_has_a_euro_sign():
    assert page("价".encode("gbk") + b"\x805", "text/html; charset=gb2312").text == "价€5"


@pytest.mark.parametrize(
    ("head", "unit"),
    [("<svg>", "<link>"), ("<math>", "<g a=b/>"), ("<svg><br>", "<g/>"), ("<svg><desc>", "<g/>"), ("<svg>", "<a>")],
)
def test_svg_hides_no_nesting(head, unit):
    with pytest.raises(LimitExceeded, match=r"limits\.nesting"):
        page(head + unit * 20_000).css("p")


def test_a_list_of_every_town_is_read():
    assert len(page("<select>" + "<option>a" * 30_000).css("option")) == 30_000


def test_a_huge_base_is_not_copied_into_every_link():
    assert page(f"<base href=/{'a' * 20_000}/>").urljoin("x") == "https://shop.test/dir/x"


def test_the_last_content_type_counts():
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Type", "text/html; charset=koi8-r")]
    response = Response(URL, headers=headers, body=b"\xd1")
    assert (response.media_type, response.text) == ("text/html", "я")


def test_a_feed_is_not_decoded_by_a_page_that_it_quotes():
    feed = '<?xml version="1.0" encoding="koi8-r"?><r><![CDATA[<html><meta charset="utf-8">Цена]]></r>'
    assert page(feed.encode("koi8-r"), "text/xml").text == feed


@pytest.mark.parametrize(("codec", "label"), [("utf-8", "iso-8859-1"), ("cp1251", "cp1251"), ("utf-16-le", "utf-16")])
def test_json_is_utf_8_unless_it_cannot_be(codec, label):
    assert page('["Цена"]'.encode(codec), f"application/json; charset={label}").json() == ["Цена"]


def test_text_undoes_gzip_that_no_header_announced():
    packed = gzip.compress(gzip.compress("<p>Це".encode()) + gzip.compress("на".encode())) + b"\n"
    response = page(packed)
    assert (response.css("p::text").get(), response.body) == ("Цена", packed)
    with pytest.raises(Retry, match="cut short"):
        page(packed[:-5]).css("p")
    bomb = page(gzip.compress(bytes(1001)))
    bomb.max_size = 1000
    with pytest.raises(LimitExceeded, match=r"limits\.body"):
        bomb.css("p")


def test_form_values_may_be_bytes_or_none_at_all():
    response = page("<form method=post><input name=a value=1><input name=b value=2><button type=x name=go>")
    assert FormRequest.from_response(response, formdata={"a": b"x", "b": []}, method=None).body == b"go=&a=x"


def test_forms_between_table_rows_keep_their_own_fields():
    response = page("<table>" + numbered("<form method=post><tr><td><input name=f{}></td></tr></form>", 3))
    assert FormRequest.from_response(response, formnumber=1).body == b"f1="


def test_a_form_keeps_basic_credentials_and_sends_an_empty_file():
    form = "<form method=post enctype=multipart/form-data><input type=file name=f>"
    request = FormRequest.from_response(page(form, headers={"Authorization": "Basic eDp5"}))
    assert request.header("Authorization") == "Basic eDp5"
    assert b'name="f"; filename=""\r\n' in request.body
