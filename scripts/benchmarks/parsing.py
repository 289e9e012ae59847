"""What it costs to parse a real page, beside the bare parser and Scrapy's."""

import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.children import BenchError, Child
from benchmarks.pages import product_pages
from benchmarks.report import Figure
from benchmarks.rig import CONTENDERS, Options

_LANGUAGES = {"css": "CSS", "xpath": "XPath", "full-xpath": "XPath on text"}
# Parsers differ a little in what they make of broken markup.
_LINKS_MAY_DIFFER_BY = 0.05


def parsing(options: Options, run: int) -> Iterator[Figure]:
    """CPU to parse a product page and take two fields and all links, by CSS, by XPath and by `extract`.

    The pages are those of --pages, or generated ones. "XPath on text" has queries that no CSS could say.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        for number, page in enumerate(product_pages(options.pages, 4 if options.quick else 32)):
            (folder / f"{number:04}.html").write_bytes(page)
        passes = 1 if options.quick else 5
        bare, links = _time(sys.executable, "selectolax", "css", folder, passes)
        yield Figure("bare selectolax", bare, "ms")
        if find_spec("frostwork"):
            declared, found = _time(sys.executable, "crawler", "fields", folder, passes)
            _check_links(found, links)
            yield Figure("crawler, declared fields", declared, "ms")
            yield Figure("crawler, declared fields / bare selectolax", declared / bare, "×", ("under", 1))
        for language, label in _LANGUAGES.items():
            ours, found = _time(sys.executable, "crawler", language, folder, passes)
            yield Figure(f"crawler, {label}", ours, "ms")
            if language == "css":
                _check_links(found, links)
                yield Figure("crawler, CSS / bare selectolax", ours / bare, "×", ("at most", 1.25))
            if options.peers:
                theirs, expected = _time(options.peers, "parsel", language, folder, passes)
                _check_links(found, expected)
                yield Figure(f"parsel, {label}", theirs, "ms")
                yield Figure(
                    f"crawler / parsel, {label}", ours / theirs, "×", None if language == "css" else ("at most", 1.8)
                )


def _time(python: Path | str, who: str, language: str, folder: Path, passes: int) -> tuple[float, int]:
    """Milliseconds a page, and the links found in all of them."""
    child = Child(who, [python, CONTENDERS / "parsers.py", who, language, folder, passes], folder, {})
    try:
        child.finish()
    finally:
        child.kill()
    result = json.loads(child.output)
    return result["seconds"] * 1000, result["links"]


def _check_links(found: int, expected: int) -> None:
    if abs(found - expected) > expected * _LINKS_MAY_DIFFER_BY:
        raise BenchError(f"crawler found {found} links where the other parser found {expected}.")
