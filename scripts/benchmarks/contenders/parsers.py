"""Takes two fields and every link from each page in a folder, and prints the CPU seconds for a page.

Arguments: crawler|selectolax|parsel css|xpath|full-xpath|fields FOLDER.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

QUERIES = {
    "css": ("h1::text", ".price::text", "a::attr(href)"),
    "xpath": ("//h1/text()", '//*[contains(@class, "price")]/text()', "//a/@href"),
    "full-xpath": ("//h1/text()[normalize-space()]", '//span[contains(text(), "$")]/text()', "//a[. != '']/@href"),
}
Reader = Callable[[bytes], tuple[Any, Any, list[Any]]]


def by_selectors(parse: Callable[[bytes], Any], language: str) -> Reader:
    title, price, links = QUERIES[language]

    def read(body: bytes) -> tuple[Any, Any, list[Any]]:
        select = getattr(parse(body), language.removeprefix("full-"))
        return select(title).get(), select(price).get(), select(links).getall()

    return read


def crawler(language: str) -> Reader:
    from crawler import Response

    headers = {"Content-Type": "text/html; charset=utf-8"}

    def parse(body: bytes) -> Response:
        return Response("https://shop.example/", headers=headers, body=body)

    if language != "fields":
        return by_selectors(parse, language)
    title, price, links = QUERIES["css"]
    return lambda body: tuple(parse(body).extract(title=title, price=price, links=[links]).values())


def parsel(language: str) -> Reader:
    from parsel import Selector

    # As Scrapy calls it.
    return by_selectors(lambda body: Selector(body.decode(errors="replace"), type="html"), language)


def selectolax(language: str) -> Reader:
    from selectolax.lexbor import LexborHTMLParser

    def read(body: bytes) -> tuple[Any, Any, list[Any]]:
        tree = LexborHTMLParser(body)
        title, price = tree.css_first("h1"), tree.css_first(".price")
        links = [link.attrs["href"] for link in tree.css("a[href]")]
        return title and title.text(), price and price.text(), links

    return read


def main(who: str, language: str, folder: str) -> None:
    read = {"crawler": crawler, "parsel": parsel, "selectolax": selectolax}[who](language)
    pages = [path.read_bytes() for path in sorted(Path(folder).glob("*.html"))]
    links = sum(len(read(page)[2]) for page in pages)
    start = time.process_time()
    for page in pages:
        read(page)
    print(json.dumps({"seconds": (time.process_time() - start) / len(pages), "links": links}))


if __name__ == "__main__":
    main(*sys.argv[1:])
