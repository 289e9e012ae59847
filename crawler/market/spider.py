"""The arguments and behaviour that the marketplace spiders have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from crawler.base.browsers import has_browser
from crawler.base.errors import UsageError
from crawler.market.lists import Ids, read_ids, read_phrases, split_ids
from crawler.market.product import Product
from crawler.spider import Spider
from crawler.web import Failure, Request
from crawler.web.request import Render


class MarketSpider(Spider):
    """A spider that takes searches, categories and product ids, and yields `Product` records.

    A listing's place travels in its requests' meta: `query` labels its rows, `page` counts the pages
    read, `seen` the products on them, and `previous` identifies the page before.
    """

    item_key = ("site", "id", "region", "query")
    headers = {"Accept-Language": "ru-RU,ru;q=0.9"}
    # Finds the id, as the group `id`, in the URL of a product's page.
    product_link: ClassVar[re.Pattern[str]]

    query: str | list[str] = ""  # search phrases, separated by ";"
    query_file: str = ""  # a file with one search phrase a line
    category: list[str] = []  # categories, separated by commas
    ids: str | list[str] = ""  # product ids or URLs, separated by commas
    ids_file: str = ""  # a file of them: one a line, or a table
    pages: int = 0  # the most pages to read of each listing; 0: all

    def targets(self, *others: object) -> tuple[list[str], Ids]:
        """The phrases and ids asked for. With none, no category and none of `others`, it is an error."""
        if self.pages < 0:
            raise UsageError(f"pages={self.pages} is negative. Give a number of pages, or 0 for all.")
        given = self.query.split(";") if isinstance(self.query, str) else self.query
        phrases = [phrase.strip() for phrase in given if phrase.strip()]
        if self.query_file:
            phrases += read_phrases(self.query_file)
        ids = split_ids(self.ids if isinstance(self.ids, str) else " ".join(self.ids), self.product_link)
        if self.ids_file:
            ids |= read_ids(self.ids_file, self.product_link)
        if not (phrases or self.category or ids or any(others)):
            raise UsageError(
                f"{self.name} has nothing to fetch. Give -a query=TEXT, -a category=NAME or -a ids=ID,ID, "
                "or a list with -a query_file=FILE or -a ids_file=FILE."
            )
        return list(dict.fromkeys(phrases)), ids

    def ranked(self, products: Sequence[Product], meta: Mapping[str, Any]) -> list[Product]:
        """A listing page's products, each once, with their positions."""
        unique: dict[int, Product] = {}
        for product in products:
            if product.id not in unique:
                product.position = meta.get("seen", 0) + len(unique) + 1
                unique[product.id] = product
        return list(unique.values())

    def turn_page(self, products: Sequence[Product], meta: Mapping[str, Any]) -> dict[str, Any] | None:
        """The next page's meta; None at the page limit, or if the site only repeats its last page."""
        page = meta.get("page", 1)
        # Unlike that of text, the hash of numbers is the same in every process.
        content = hash(tuple(sorted(product.id for product in products)))
        if not products or page == self.pages or content == meta.get("previous"):
            return None
        return {**meta, "page": page + 1, "seen": meta.get("seen", 0) + len(products), "previous": content}

    def session_lost(self, failure: Failure) -> Iterator[Request]:
        """No page here needs a login, so a session goes on from another exit. It needs new cookies there."""
        request = failure.request
        yield request.replace(render=True) if request.render == "auto" else request

    def rendering(self, session: str | None, path: str, first: bool) -> dict[str, Any]:
        """The options that say how one of a session's pages is loaded.

        With `render="auto"`, the first is rendered and the rest go plainly with its cookies, for as long as that works.
        A `render` of None means that too, if a browser is installed and the user has no transport of their own.
        """
        render = self._default_render if self.render is None else self.render
        if render != "auto":
            return {"render": True} if render is True else {}
        # It is the same page whichever way it is loaded, and a restarted session loads it the other way.
        return {"render": first or "auto", "dedupe_key": f"{session} {path}"}

    @cached_property
    def _default_render(self) -> Render:
        return "auto" if has_browser(self.config.browser.executable) and not self.config.engine.transport else False
