"""The `products` spider, on small shops that the sandbox serves."""

import gzip
import json

import pytest

from crawler import UsageError, crawl
from crawler.market import read_urls
from crawler.sandbox import Reply, Sandbox, Shop
from tests.support.crawls import UNPACED

NAMES = ["kettle", "mug", "teapot"]
TRAPS = ["/cart", "/checkout/", "/account/login", "/kitchen?add-to-cart=1", "/index.php?route=checkout/cart", "/a.jpg"]
TRAPS += ["/kitchen?sort=price", "/kitchen?material=oak", "/kitchen/filter/red/", "mailto:shop@shop.example"]


def page(title, *links, head=""):
    return f"<html><title>{title}</title>{head}<h1>{title}</h1>" + "".join(f'<a href="{to}">more</a>' for to in links)


def product(name):
    thing = {"@type": "Product", "name": name, "sku": f"{name}-1", "offers": {"price": "9.50", "priceCurrency": "EUR"}}
    return page(name, head=f'<script type="application/ld+json">{json.dumps(thing)}</script>')


def sitemap(*paths, kind="urlset", entry="url"):
    return f"<{kind}>" + "".join(f"<{entry}><loc>ORIGIN{path}</loc></{entry}>" for path in paths) + f"</{kind}>"


PAGES = {
    "/": page("Home", "/kitchen"),
    "/kitchen": page("Kitchen", "/products/kettle?from=list&utm_source=a", "/products/mug#top", "?page=2", *TRAPS),
    "/about": page("About", "/"),
    **{f"/products/{name}": product(name) for name in NAMES},
}


def shop(pages=()):
    """Its listing has no last page: each past the first shows the teapot."""
    pages = PAGES | dict(pages)

    def handler(visit):
        if "page=" in visit.target:
            return Reply(page("Kitchen", "/products/teapot", f"?page={int(visit.target.rpartition('=')[2]) + 1}"))
        found = pages.get(visit.path, Reply("Not found", 404))
        if isinstance(found, Reply):
            return found
        body = found.replace("ORIGIN", f"http://{visit.headers['Host']}").encode()
        return Reply(gzip.compress(body) if visit.path.endswith(".gz") else body)

    return Shop(handler=handler)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def run(**arguments):
        running = crawl("products", arguments, settings=UNPACED)
        rows = [row async for row in running]
        assert running.summary.failed == 0
        return sorted(rows, key=lambda row: row["url"])

    return run


def asked(sandbox):
    return sorted(visit.target for visit in sandbox.record.visits if visit.path != "/robots.txt")


async def test_the_product_sitemaps_of_an_index_are_enough(run):
    paths = [f"/products/{name}" for name in NAMES]
    pages = {
        "/robots.txt": "Sitemap: ORIGIN/index.xml",
        "/index.xml": sitemap("/blog.xml", "/products.xml.gz", kind="sitemapindex", entry="sitemap"),
        "/products.xml.gz": sitemap(*paths, "/cart"),
    }
    with Sandbox(shop(pages), proxies=0) as sandbox:
        rows = await run(url=sandbox.url)
    assert [(row["title"], row["price"], row["sku"]) for row in rows] == [(name, 9.5, f"{name}-1") for name in NAMES]
    assert asked(sandbox) == sorted(["/index.xml", "/products.xml.gz", *paths])


USELESS = {
    "none": {},
    "a page in its place": {"/sitemap.xml": page("Home")},
    "no products": {"/sitemap.xml": sitemap("/about")},
    "out of date": {"/sitemap.xml": sitemap("/products/old")},
    "disallowed": {"/robots.txt": "User-agent: *\nDisallow: /*.xml"},
}


@pytest.mark.parametrize("pages", USELESS.values(), ids=USELESS)
async def test_links_are_followed_where_no_sitemap_helps(run, pages):
    with Sandbox(shop(pages), proxies=0) as sandbox:
        rows = await run(url=sandbox.url)
    assert [row["url"] for row in rows] == [f"{sandbox.url}products/{name}" for name in NAMES]
    assert not set(asked(sandbox)) & {*TRAPS, "/kitchen?page=4"}


async def test_the_crawl_stays_on_the_shop_and_keeps_what_matches(run):
    with Sandbox(shop(), proxies=0) as other:
        home = page("Home", "/kitchen", f"{other.url}products/mug")
        with Sandbox(shop({"/": home}), proxies=0) as sandbox:
            rows = await run(url=sandbox.url, match="mug|tea")
    assert [row["title"] for row in rows] == ["mug", "teapot"]
    assert other.record.visits == []


@pytest.mark.parametrize(
    "link",
    [
        "/fiche.php?ref={}",
        "/show.asp?sid={}",
        "/products/detail.php?code={}",
        "/product/detail.html?product_no={}&cate_no=4&display_group=1",
        "/filters/{}",
        "/authors/{}",
    ],
)
async def test_products_are_found_and_told_apart_however_their_links_are_spelt(run, link):
    def careless(name):
        return product(name) + f'<link rel="canonical" href="{link.format(name).partition("?")[0]}">'

    pages = {"/": page("Home", *map(link.format, NAMES))} | {link.format(name): careless(name) for name in NAMES}
    site = Shop(handler=lambda visit: Reply(pages[visit.target]) if visit.target in pages else Reply("", 404))
    with Sandbox(site, proxies=0) as sandbox:
        rows = await run(url=sandbox.url)
    assert sorted(row["url"] for row in rows) == [sandbox.url + link.format(name)[1:] for name in NAMES]


@pytest.mark.parametrize("path", ["/products/12345/details", "/products/blue-steel-kettle.aspx"])
async def test_a_path_that_names_its_product_needs_no_parameters(run, path):
    pages = {"/": page("Home", f"{path}?from=a", f"{path}?ref=b"), path: product("kettle")}
    with Sandbox(shop(pages), proxies=0) as sandbox:
        assert [row["url"] for row in await run(url=sandbox.url)] == [sandbox.url + path[1:]]


async def test_a_sitemap_may_list_goods_whose_paths_would_be_avoided_as_links(run):
    goods = {"/feed/hay": product("hay"), "/bag/tote": product("tote"), "/buy/oil": product("oil")}
    with Sandbox(shop(goods | {"/": page("Home"), "/sitemap.xml": sitemap(*goods, "/cart")}), proxies=0) as sandbox:
        rows = await run(url=sandbox.url)
    assert sorted(row["title"] for row in rows) == ["hay", "oil", "tote"]
    assert "/cart" not in [visit.path for visit in sandbox.record.visits]


async def test_links_are_followed_when_a_sitemap_of_plain_addresses_is_out_of_date(run):
    with Sandbox(shop({"/sitemap.xml": sitemap("/old-kettle", "/old-mug")}), proxies=0) as sandbox:
        assert sorted(row["title"] for row in await run(url=sandbox.url)) == NAMES


async def test_a_listed_page_keeps_its_key_when_it_moves_or_goes(run, tmp_path):
    moved = {"/a": Reply("", 301, {"Location": "/products/mug"}), "/b": Reply("", 302, {"Location": "/kitchen"})}
    with Sandbox([shop(moved), shop()], proxies=0) as sandbox:
        one, two = sandbox.urls
        urls = [f"{one}a", f"{one}b", f"{one}c", f"{two}products/mug"]
        (tmp_path / "list.txt").write_text("\n".join([*urls, f"{one}about", f"{two}products/mug?utm_source=x"]))
        rows = await run(urls_file="list.txt")
    assert [row["url"] for row in rows] == urls
    assert [row["price"] or row["status"] for row in rows] == [9.5, "removed", "removed", 9.5]


@pytest.mark.parametrize(
    "arguments", [{}, {"url": "ftp://shop.example/"}, {"url": "http://127.0.0.1:1/", "match": "("}]
)
async def test_bad_arguments_are_refused(run, arguments):
    with pytest.raises(UsageError):
        await run(**arguments)


ONE, TWO = "https://a.example/kettle,12.html", "https://b.example/mug?id=2"


@pytest.mark.parametrize(
    "text",
    [
        f"# watched\n{ONE}\n\n {TWO}  # cheap\n{ONE}\n",
        f"url\n{ONE}\n{TWO.removeprefix('https://')}",
        f'Name,URL,Photo\nKettle,"{ONE}",https://a.example/1.jpg\nMug,{TWO},\n',
        f"Мой список\nТовар;Ссылка\nЧайник;{ONE}\n;\nКружка;{TWO}\n",
        f"{ONE}\tKettle\n{TWO}\tMug\n",
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "list").write_text(text, "utf-16")
    assert read_urls(str(tmp_path / "list")) == [ONE, TWO]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("url\n", "holds no URLs"),
        (f"{TWO}\nkettle\n", "line 2: 'kettle' is not"),
        (f"a;b\n{TWO};{TWO}", "columns 1 and 2"),
    ],
)
def test_a_bad_list_names_its_fault(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_urls(str(tmp_path / "list"))


def test_invisible_marks_that_came_with_a_pasted_url_are_no_part_of_it(tmp_path):
    (path := tmp_path / "list.txt").write_text(f"\u200e{ONE}\n{TWO}\u200b\n", encoding="utf-8")
    assert read_urls(str(path)) == [ONE, TWO]


@pytest.mark.parametrize(("text", "words"), [(json.dumps([TWO, TWO]), "is JSON"), (f"{ONE},{TWO}\n{TWO}", "line 1")])
def test_urls_that_run_together_are_refused(tmp_path, text, words):
    (path := tmp_path / "list.txt").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_urls(str(path))
