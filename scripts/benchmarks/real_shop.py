"""A sandbox shop whose product pages are real ones, each with the shop's own fields and links put in."""

import re
from functools import cache
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from benchmarks.children import BenchError
from benchmarks.pages import product_pages
from crawler.sandbox import Shop, Visit

_OWN_PART = re.compile(rb"<h1>.*?</nav>", re.DOTALL)
_TRIAL = b'<h1 class="id price" id="trial"></h1>'


def real_shop(products: int, folder: Path | None) -> Shop:
    frames = _frames(folder)

    def frame(visit: Visit, body: bytes) -> bytes:
        before, after = frames[int(visit.path.rpartition("/")[2]) % len(frames)]
        return b"".join((before, *_OWN_PART.findall(body), after))

    return Shop(products, page_size=0, latency=0, rewrite=frame)


@cache
def _frames(folder: Path | None) -> list[tuple[bytes, bytes]]:
    # Nobody may follow a page's own links, which lead to real sites.
    return [_split(re.sub(rb"(?i)related", b"similar", page)) for page in product_pages(folder)]


def _split(page: bytes) -> tuple[bytes, bytes]:
    """The page, cut at the top of its body. A `<body>` in a script or a comment does not count."""
    for tag in re.finditer(rb"(?i)<body\b[^>]*>", page):
        before, after = page[: tag.end()], page[tag.end() :]
        first = LexborHTMLParser(before + _TRIAL + after).css_first("h1, .id, .price")
        if first and first.id == "trial":
            return before, after
    raise BenchError(f"The shop's fields cannot be put into the page that begins {page[:80]!r}.")
