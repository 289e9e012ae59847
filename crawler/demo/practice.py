"""The shop of `crawler sandbox`, on which the manual's examples run. Its prices move, so it can be watched."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crawler.base.errors import UsageError
from crawler.sandbox import Reply, Sandbox, Shop, Visit

HOST, PRODUCTS, PROXIES = "shop.example", 40, 20
_SALE_EVERY = 6
"""A product is a quarter cheaper on one visit in this many. They take turns, so each crawl differs from the last."""
_HEADING = "# Written by `crawler sandbox`. These proxies last until it stops.\n"


class PracticeShop:
    """The sandbox's catalogue with a moving sale, schema.org markup and photos, and a webhook for messages."""

    def __init__(self, on_message: Callable[[str], None]) -> None:
        self.shop = Shop(PRODUCTS, handler=self._serve, rewrite=self._dress)
        self._on_message = on_message
        self._visits: Counter[int] = Counter()

    def _serve(self, visit: Visit) -> Reply | None:
        if visit.path.startswith("/photo/"):
            return Reply('<svg xmlns="http://www.w3.org/2000/svg"><circle r="99"/></svg>', content_type="image/svg+xml")
        if visit.path != "/webhook":
            return None
        try:
            self._on_message("{title}\n{message}".format_map(visit.json()))
        except (ValueError, KeyError, TypeError):
            return Reply("Post JSON with a title and a message.", 400)
        return Reply("ok")

    def _dress(self, visit: Visit, body: bytes) -> bytes:
        if not visit.path.startswith("/product/"):
            return body
        number, title, usual = Shop.product(int(visit.path.removeprefix("/product/"))).values()
        self._visits[number] += 1
        on_sale = (number + self._visits[number]) % _SALE_EVERY == 0
        price = usual * 3 // 4 if on_sale else usual
        offer = {"@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": "InStock"}
        markup = json.dumps({"@type": "Product", "name": title, "sku": str(number), "offers": offer})
        extras = f'<img class="main" src="/photo/{number}.svg"><script type="application/ld+json">{markup}</script>'
        return body.replace(f'"price">{usual}</span>'.encode(), f'"price">{price}</span>{extras}'.encode())


@contextmanager
def practice(proxy_list: Path, on_message: Callable[[str], None]) -> Iterator[Sandbox]:
    """Open the shop as `HOST`, a name that only its own proxies know, and write those to `proxy_list`."""
    with Sandbox(PracticeShop(on_message).shop, PROXIES, hosts=[HOST], keep_visits=False) as sandbox:
        try:
            if proxy_list.exists() and not proxy_list.read_bytes().startswith(_HEADING.encode()):
                raise UsageError(f"{proxy_list} is not the sandbox's, and is left as it is. Name another file.")
            proxy_list.write_text(_HEADING + sandbox.write_proxies(proxy_list).read_text())
        except OSError as error:
            raise UsageError(f"Cannot write {proxy_list}: {error.strerror}.") from None
        yield sandbox
