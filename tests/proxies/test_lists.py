"""However a list is written it gives the same pool, or names its bad line."""

import csv
import io
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.base.errors import UsageError
from crawler.proxies import Proxy, parse_proxies, parse_proxy

ANN = Proxy("http", "gw.test", 8000, "ann", "pw")
POOL = [ANN, Proxy("http", "192.0.2.7", 3128, "bob", "007")]
TEXT = "gw.test:8000:ann:pw\n192.0.2.7:3128:bob:007\n"
ROWS = "gw.test,8000,ann,pw\n192.0.2.7,3128,bob,007\n"
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def objects(*keys):
    return [dict(zip(keys, (p.host, p.port, p.username, p.password), strict=True)) for p in POOL]


SPELLINGS = [
    *("gw.test:8000:ann:pw", "ann:pw@gw.test:8000", "ann:pw:gw.test:8000", "gw.test:8000@ann:pw"),
    *(
        "HTTP://ann:pw@GW.Test:8000/",
        "http://gw.test:8000:ann:pw",
        "gw.test;8000;ann;pw",
        "gw.test 8000 ann pw",
    ),
    *(
        "gw.test:8000|ann:pw",
        "http\tgw.test\t8000\tann\tpw",
        '"gw.test:8000:ann:pw",',
        "gw.test : 8000 : ann : pw",
    ),
    "  gw.test:8000:ann:pw  # bought in May",
]


@pytest.mark.parametrize("line", SPELLINGS)
def test_every_spelling_is_one_proxy(line):
    assert parse_proxy(line) == ANN
    assert parse_proxies(f"{line}\n{ANN.url}", "list") == [ANN]


@pytest.mark.parametrize("password", ["a@b", "a%40b", "50%zz", "x#y", "p:q", "", "1234", "a;b", "a,b=c", "q;"])
def test_passwords_are_literal_outside_urls(password):
    for form in ("gw.test:8000:ann:{}", "ann:{}@gw.test:8000", "ann:{}:gw.test:8000", "gw.test:8000@ann:{}"):
        assert parse_proxies(form.format(password), "list") == [Proxy("http", "gw.test", 8000, "ann", password)]


def test_escapes_in_urls_are_decoded_once():
    written = {"a%40b": "a@b", "a%2540b": "a%40b", "50%zz": "50%zz", "x#y": "x#y", "a@b": "a@b", "a/+": "a/+"}
    assert {text: parse_proxy(f"http://ann:{text}@gw.test:80").password for text in written} == written


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[2001:DB8:0::1]:1080:ann:pw", Proxy("http", "2001:db8::1", 1080, "ann", "pw")),
        ("socks5h://[::1]:1080", Proxy("socks5", "::1", 1080)),
        ("SOCKS4A://tor:9050", Proxy("socks4", "tor", 9050)),
        ("192.000.002.010:80", Proxy("http", "192.0.2.10", 80)),
        ("ann.lee:1234:192.0.2.1:80", Proxy("http", "192.0.2.1", 80, "ann.lee", "1234")),
        ("gw.test:80:ann@mail.test:pw", Proxy("http", "gw.test", 80, "ann@mail.test", "pw")),
    ],
)
def test_less_usual_addresses(line, expected):
    assert parse_proxies(line, "list") == [expected]


@pytest.mark.parametrize("gap", [" ", "\t", ";", ", ", " | "])
def test_options_follow_any_spelling(gap):
    options = [
        "Tier=Mobile",
        "country=DE",
        "sites=A.test,b.test",
        "slots=3",
        "exit_ip=192.0.2.9",
        "rotating=yes",
    ]
    expected = Proxy("http", "gw.test", 8000, "ann", "pw", "mobile", "de", ("a.test", "b.test"), 3, "192.0.2.9", True)
    for line in SPELLINGS[:6]:
        assert parse_proxy(gap.join([line, *options])) == expected


LISTS = [
    "# mine\n\n// old\n; older\n" + TEXT + "-----\n",
    "My proxies (vendor.test), exported 02.01.2026 10:30\nProxies 2026\n\n" + TEXT,
    "IP:PORT:LOGIN:PASSWORD\n" + TEXT,
    "proxy\n" + TEXT,
    TEXT.replace("\n", ";\n"),
    TEXT.replace("\n", "; "),
    TEXT.replace("\n", "\r"),
    TEXT.encode("utf-16"),
    TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    ("Мои прокси\nАдрес;Порт;Логин;Пароль\n" + ROWS.replace(",", ";")).encode("cp1251"),
    ROWS,
    "sep=,\nOrder 17,,,\nProxy Address, Port ,USER,Pass\n,,,\n" + ROWS,
    "ip\tport\tlogin\tpassword\n" + ROWS.replace(",", "\t"),
    "host port user pass\n" + ROWS.replace(",", "   "),
    '#,password,note,port,host,username\n1,pw,"a, b",8000.0,gw.test,ann\n2,007,,3128,192.0.2.7,bob',
    'host,port,user,pass,note\ngw.test,8000,ann,pw,"two\nlines"\n192.0.2.7,3128,bob,007,\n',
    "url,type\nhttp://ann:pw@gw.test:8000,IPv4\n192.0.2.7:3128:bob:007,HTTP/HTTPS",
    "ip:port;login;password\ngw.test:8000;ann;pw\n192.0.2.7:3128;bob;007",
    "Proxy;;;\nhost;port;user;pass\n" + ROWS.replace(",", ";").replace("8000", "8.00E+03"),
    json.dumps(TEXT.split()),
    f"```json\n// mine\n{json.dumps(TEXT.split())}\n```",
    json.dumps([row.split(",") for row in ROWS.split()]),
    json.dumps({"count": 2, "next": None, "results": objects("proxy_address", "port", "username", "password")}),
    json.dumps({"list": {str(n): o | {"ip": "::2"} for n, o in enumerate(objects("host", "port", "user", "pass"))}}),
    json.dumps({"errors": [], "data": {"ipv4": objects("ip", "port_http", "login", "password")}}, indent=1),
    json.dumps([{"host": p.host, "port": p.port, "auth": {"user": p.username, "pass": p.password}} for p in POOL]),
    json.dumps([{"http": proxy.url, "https": proxy.url} for proxy in POOL]),
    "\n".join(map(json.dumps, objects("Server", "Port", "UserName", "Password"))),
]


@pytest.mark.parametrize("data", LISTS, ids=range(len(LISTS)))
def test_every_kind_of_list_gives_the_same_pool(data):
    assert parse_proxies(data, "list") == POOL


def test_columns_and_keys_carry_options():
    expected = [Proxy("socks5", "gw.test", 80, tier="residential", country="de", sites=("a.test", "b.test"))]
    table = "Host,Port,Protocol,Type,Country,Country Code,Sites\n"
    table += "gw.test,80,SOCKS5,Residential,Germany,DE,a.test b.test"
    entry = {
        "ip": "gw.test",
        "port": 80,
        "type": "socks5",
        "country": {"code": "DE"},
        "sites": ["a.test", "b.test"],
    }
    assert parse_proxies(table, "list") == expected
    assert parse_proxies(json.dumps({"tier": "residential", "proxies": [entry]}), "list") == expected


def test_a_repeat_adds_the_options_that_were_unsaid():
    (proxy,) = parse_proxies("gw.test:80 country=de\ngw.test:80 tier=mobile country=fr", "list")
    assert (proxy.tier, proxy.country) == ("mobile", "de")


@pytest.mark.parametrize("data", ["", "# none yet\n", "host,port\n", "[]", '{"results": []}'])
def test_an_empty_list_is_empty(data):
    assert parse_proxies(data, "list") == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.test:80:b.test:4711", "ambiguous"),
        ("gw.test:99999:ann:4711", "port"),
        ("gw.test:80a:ann:4711", "port"),
        ("http://ann:4711@gw.test", "port is missing"),
        ("192.0.2.1", "port is missing"),
        ("999.0.2.1:80:ann:4711", "no valid host"),
        ("gw.test:80:4711", "password is missing"),
        ("2001:db8::1:8080", "brackets"),
        ("ftp://ann:4711@gw.test:21", "scheme"),
        ("http://ann:4711%ff@gw.test:80", "%25"),
        ("gw.test:80:ann:my 4711", "which field"),
        ("gw.test:80:ann:4711 teir=mobile", "did you mean tier="),
        ("gw.test:80:ann:4711 tier=4711", "datacenter, residential, mobile"),
        ("gw.test:80:ann:4711 slots=0", "slots"),
        ("gw.test:80:ann:4711 exit_ip=gw.test", "exit_ip"),
        ("gw.test:80:ann:4711 country=", "no value"),
    ],
)
def test_a_bad_line_is_named_by_number_and_never_quoted(line, words):
    for data, number in ((f"# list\n{TEXT}{line}", 4), (f"{line}\n{TEXT}", 1)):
        with pytest.raises(UsageError, match=f"^p.txt, line {number}: .*{words}") as caught:
            parse_proxies(data, "p.txt")
        assert "4711" not in str(caught.value)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("host,port,user,pass\ngw.test,80,ann,47,11", "line 2: more fields"),
        ("host,port,user,pass\n\ngw.test,,ann,4711", "line 3: the port"),
        ("host,port,who,pass\ngw.test,80,ann,4711", "no user name"),
        ('host,port,user,pass\ngw.test,80,ann,"4711\ngw.test,81,ann,x', "line 2"),
        ('[{"host": "gw.test", "port": 80}, {"port": 80, "password": "4711"}]', "entry 2: the host"),
        ('[\n{"password": "4711",', "line 2: not valid JSON"),
        ('{"error": "bad key 4711"}', "holds no proxies"),
        ("Invalid key 4711", "line 1: not a proxy"),
        ("[" * 100_000, "nested"),
        ("a" + " " * 100_000 + "b", "line 1: longer than"),
    ],
    ids=range(10),
)
def test_a_bad_table_or_document_names_the_cause(data, words):
    with pytest.raises(UsageError, match=words) as caught:
        parse_proxies(data, "list")
    assert "4711" not in str(caught.value)


secrets = st.text(st.characters(min_codepoint=33, max_codepoint=0x44F, categories="LNPS"), max_size=12)
proxies = st.builds(
    Proxy,
    st.sampled_from(["http", "https", "socks4", "socks5"]),
    st.ip_addresses(v=4).map(str) | st.sampled_from(["gw.test", "localhost", "2001:db8::1"]),
    st.integers(1, 65535),
    st.sampled_from(["ann", "ann.lee", "ann@mail.test", "7"]),
    secrets,
)


@seeded
@given(st.lists(proxies, max_size=4, unique_by=lambda proxy: proxy.id))
def test_any_pool_survives_being_written_as_urls_csv_or_json(pool):
    names = ("scheme", "host", "port", "username", "password")
    rows = [[getattr(proxy, name) for name in names] for proxy in pool]
    csv.writer(table := io.StringIO()).writerows([names, *rows])
    document = json.dumps([dict(zip(names, row, strict=True)) for row in rows])
    for data in ("\n".join(proxy.url for proxy in pool), table.getvalue(), document):
        assert parse_proxies(data.encode(), "list") == pool


PIECES = [
    *":@,;|\"' \t\n[]{}#=%\0",
    "gw.test",
    "80",
    "192.0.2.1",
    "http://",
    "host",
    "port",
    "tier=",
    "²",
    "\ud800",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.binary(max_size=30))
def test_any_input_gives_usable_proxies_or_a_usage_error(data):
    with suppress(UsageError):
        for proxy in parse_proxies(data, "list"):
            assert parse_proxy(proxy.url).id == proxy.id


def test_the_documented_lists_are_read():
    page = (Path(__file__).parents[2] / "docs" / "proxy-lists.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(?:text|csv|json)\n(.*?)```", page, re.DOTALL)
    assert [len(parse_proxies(example, "example")) for example in examples] == [1, 3, 1, 1]


@pytest.mark.parametrize("title", ["Total: 100", "vendor.example proxy list"])
def test_a_title_that_resembles_an_address_is_no_proxy(title):
    assert [proxy.address for proxy in parse_proxies(f"{title}\n192.0.2.7:80", "list")] == ["192.0.2.7:80"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("192.0.2.7:80\nTotal: 1", "line 2: not a proxy"),
        ("192.0.2.7:80:ann:pw[https://vendor.example/change]", "line 1: a URL follows the password"),
        ('[{"ip": "192.0.2.7", "port": 80, "user": "ann", "pass": "\\ud800"}]', "entry 1: .* control character"),
    ],
)
def test_what_would_be_misread_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_proxies(text, "list")
