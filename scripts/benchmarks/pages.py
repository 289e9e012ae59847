"""Product pages for the measures: a folder of saved ones, or else generated ones of the same build.

The generated pages follow a set of 64 real ones from 21 shops: from 25 KB to 1.5 MB and 700 KB on average, most
of it scripts and styles, with about 2,800 elements and 470 links. Each has a `<title>`, an `<h1>` and a `.price`.
"""

import gzip
import json
from pathlib import Path
from random import Random

from benchmarks.children import BenchError

_SIZES_IN_KB = (25, 200, 300, 480, 750, 950, 1300, 1500)
_SUFFIXES = (".html", ".htm", ".html.gz", ".htm.gz")
_WORDS = (
    *("kettle", "steel", "glass", "cordless", "quiet", "delivery", "returns", "warranty", "kitchen", "garden"),
    *("offer", "basket", "review", "colour", "size", "compact", "classic", "large", "spare", "filter", "lid"),
)
_FOREIGN_WORDS = ["größe", "café", "чайник", "доставка", "送料無料", "€"]


def product_pages(folder: Path | None, count: int = 32) -> list[bytes]:
    """Every page in a folder, gzipped or not, or with no folder `count` generated ones."""
    if folder is None:
        return [generate_page(number) for number in range(count)]
    paths = sorted(path for path in folder.glob("*") if path.name.lower().endswith(_SUFFIXES))
    if not paths:
        raise BenchError(f"There are no .html or .html.gz files in {folder}.")
    return [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths]


def generate_page(number: int) -> bytes:
    """A page in UTF-8, which is the same each time for one number."""
    size = _SIZES_IN_KB[number % len(_SIZES_IN_KB)] * 1000
    writer = _Writer(Random(number))
    title = writer.words(6).capitalize()
    head = f'<meta charset="utf-8"><title>{title}</title><link rel="stylesheet" href="/site.css">'
    head += f"<style>{writer.style(size // 7)}</style><script>{writer.script(size // 10)}</script>"
    scale = (size / 750_000) ** 0.7
    menus = "".join(writer.menu() for _ in range(round(20 * scale)))
    sections = [writer.section(round(1900 * scale**0.4)) for _ in range(round(58 * scale))]
    product = f'<h1 id="title">{title}</h1><div class="buy"><span class="price">${number}.99</span></div>'
    sections.insert(len(sections) // 5, product)
    body = f"<header><nav>{menus}</nav></header><main>{writer.wrap(''.join(sections), 6)}</main>"
    state = f'<script type="application/json">{writer.state(size - len(head) - len(body))}</script>'
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>{body}{state}</body></html>'.encode()


class _Writer:
    """Writes the parts of a page."""

    def __init__(self, random: Random) -> None:
        self._random = random

    def words(self, count: int, separator: str = " ") -> str:
        return separator.join(self._random.choices(_WORDS, k=count))

    def link(self, content: str) -> str:
        host = "https://cdn.shop.example" if self._random.random() < 0.2 else ""
        query = f"?ref={self.words(2, '_')}&amp;page={self._random.randrange(9)}" if self._random.random() < 0.5 else ""
        href = f"{host}/{self.words(3, '-')}/{self._random.randrange(10**8)}{query}"
        return f'<a class="link {self.words(2, "-")}" href="{href}">{content}</a>'

    def wrap(self, content: str, depth: int) -> str:
        for _ in range(depth):
            content = f'\n  <div class="row {self.words(2, "-")}" data-part="{self.words(1)}">{content}\n  </div>'
        return content

    def menu(self) -> str:
        entries = "".join(f'\n<li class="entry">{self.link(self.words(2))}</li>' for _ in range(12))
        return f'<ul class="menu">{entries}</ul>'

    def section(self, script_size: int) -> str:
        icon = '<svg viewBox="0 0 24 24"><path d="M4 12l5 5L20 6"/></svg>' if self._random.random() < 0.2 else ""
        cards = "".join(self.card() for _ in range(4))
        return self.wrap(f"<h2>{self.words(3)}</h2>{icon}{cards}<script>{self.script(script_size)}</script>", 4)

    def card(self) -> str:
        image = f'<img alt="{self.words(4)}" src="/images/{self._random.randrange(10**9)}.jpg">'
        text = f"<p>{self.words(12)} &amp; {self._random.choice(_FOREIGN_WORDS)}</p>"
        stars = f'<i class="icon stars-{self._random.randrange(5)}"><span>{self.words(2)}</span></i>'
        return self.wrap(f"{self.link(image)}{text}{stars}<span>{self.words(2)}</span><!-- card -->", 2)

    def style(self, size: int) -> str:
        rules = "".join(f".{self.words(2, '-')}>a{{margin:0 {n}px;color:#{n:03}}}" for n in range(40))
        return rules * (size // len(rules) + 1)

    def script(self, size: int) -> str:
        """Code, which like any has a `<` here and there."""
        calls = "".join(f'app.on("{self.words(2, ":")}",function(e){{return e.{self.words(1)}}});' for _ in range(20))
        code = f"for(var i=0;i<list.length;i++){{{calls}}}"
        return code * max(1, round(size / len(code)))

    def state(self, size: int) -> str:
        record = json.dumps({self.words(2, "_"): self.words(8) for _ in range(8)})
        return f"[{','.join([record] * max(1, size // len(record)))}]"
