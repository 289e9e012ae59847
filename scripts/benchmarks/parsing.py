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

Contender = tuple[str, str]
"""Who parses, and in which language it asks."""


def parsing(options: Options, run: int) -> Iterator[Figure]:
    """CPU to parse a product page and take two fields and all links, by CSS, by XPath and by `extract`.

    The pages are those of --pages, or generated ones. "XPath on text" has queries that no CSS could say.
    """
    contenders = [("selectolax", "css")]
    contenders += [("crawler", "fields")] if find_spec("frostwork") else []
    for language in _LANGUAGES:
        contenders += [(who, language) for who in (("crawler", "parsel") if options.peers else ("crawler",))]
    times, links = _take_turns(contenders, options)
    bare = times["selectolax", "css"]
    yield Figure("bare selectolax", bare, "ms")
    if declared := times.get(("crawler", "fields")):
        _check_links(links["crawler", "fields"], links["selectolax", "css"])
        yield Figure("crawler, declared fields", declared, "ms")
        yield Figure("crawler, declared fields / bare selectolax", declared / bare, "×", ("under", 1))
    for language, label in _LANGUAGES.items():
        ours = times["crawler", language]
        yield Figure(f"crawler, {label}", ours, "ms")
        if language == "css":
            _check_links(links["crawler", "css"], links["selectolax", "css"])
            yield Figure("crawler, CSS / bare selectolax", ours / bare, "×", ("at most", 1.25))
        if theirs := times.get(("parsel", language)):
            _check_links(links["crawler", language], links["parsel", language])
            yield Figure(f"parsel, {label}", theirs, "ms")
            yield Figure(
                f"crawler / parsel, {label}", ours / theirs, "×", None if language == "css" else ("at most", 1.8)
            )


def _take_turns(contenders: list[Contender], options: Options) -> tuple[dict[Contender, float], dict[Contender, int]]:
    """Each one's milliseconds a page, and the links that it found.

    A shared machine's speed changes from second to second, so all have many short turns and none has one long one.
    """
    turns = 1 if options.quick else 8
    times, links = dict.fromkeys(contenders, 0.0), {}
    with TemporaryDirectory() as name:
        folder = Path(name)
        for number, page in enumerate(product_pages(options.pages, 4 if options.quick else 32)):
            (folder / f"{number:04}.html").write_bytes(page)
        for who, language in contenders * turns:
            python = options.peers if who == "parsel" else sys.executable
            child = Child(who, [python, CONTENDERS / "parsers.py", who, language, folder], folder, {})
            try:
                child.finish()
            finally:
                child.kill()
            result = json.loads(child.output)
            times[who, language] += result["seconds"] * 1000 / turns
            links[who, language] = result["links"]
    return times, links


def _check_links(found: int, expected: int) -> None:
    if abs(found - expected) > expected * _LINKS_MAY_DIFFER_BY:
        raise BenchError(f"crawler found {found} links where the other parser found {expected}.")
