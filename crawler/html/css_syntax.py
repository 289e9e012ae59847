"""Reads Scrapy's dialect of CSS into steps, and sets apart the tests that lexbor lacks or gets wrong."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from crawler.base.errors import UsageError

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"{_STRING}|\\[0-9a-fA-F]{{1,6}} ?|\\.|\s*[,>+~]\s*|\s+|.", re.S)
_PSEUDO_ELEMENT = re.compile(r"""::(?:text|attr\(\s*["']?([^\s"')]+)["']?\s*\))$""", re.I)
_PSEUDO_CLASS = re.compile(r":([\w-]+)(?:\(\s*(.*?)\s*\))?", re.S)
_ARGUMENT = re.compile(rf"{_STRING}|[^\s\"',)]+")
_NOT_EQUAL = re.compile(rf"{_STRING}|\[([^\]!=\"']+)!=({_STRING}|[^\]]*)\]")
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6}) ?|(.))")
_ROW = re.compile(r"tr(?![\w-])", re.I)
_SECTION = re.compile(r"tbody|thead|tfoot", re.I)

_OF_TEXTS = {"contains", "lang"}
_OF_STATE = {"enabled", "disabled", "visited", "target", "focus-within", "focus-visible"}
_OF_SELECTORS = {"has", "is", "not", "where", "matches"}


class Test(NamedTuple):
    """A pseudo-class that is tested in Python, with the texts or the selectors in its brackets."""

    name: str
    texts: tuple[str, ...] = ()
    paths: "tuple[Path, ...]" = ()


class Step(NamedTuple):
    """The way from the last step's elements, what lexbor is to match there, and the further tests."""

    combinator: str
    compound: str
    tests: tuple[Test, ...]


class Path(NamedTuple):
    """One of a query's comma-separated selectors."""

    steps: tuple[Step, ...]
    native: str | None
    """The whole path for lexbor, if it needs no help."""
    text: bool
    attribute: str | None
    deep: bool
    """Whether the pseudo-element applies to everything within a match, as in `div ::text`."""


@lru_cache(maxsize=1024)
def compile_query(query: str) -> tuple[Path, ...]:
    """Raises UsageError, naming the selector, if it is not valid."""
    try:
        return _compile_list(_NOT_EQUAL.sub(_negate, query.strip()))
    except (SelectolaxError, ValueError):
        raise invalid(query) from None


def invalid(query: str) -> UsageError:
    hint = "use .xpath() for XPath" if query.startswith(("/", "./")) else "check its brackets and quotes"
    return UsageError(f"{query!r} is not a valid CSS selector: {hint}. It may end in ::text or ::attr(name)")


def split(query: str) -> list[list[str]]:
    """Each comma-separated path as compound, combinator, compound and so on."""
    paths = [[""]]
    for token, depth in _tokens(query):
        mark = token.strip() or " "
        if depth or mark not in (",", ">", "+", "~", " "):
            paths[-1][-1] += token
        elif mark == ",":
            paths.append([""])
        else:
            paths[-1] += [mark, ""]
    return paths


class Ending(NamedTuple):
    """What a path's pseudo-element asks for. See `Path`."""

    text: bool = False
    attribute: str | None = None
    deep: bool = False


def take_ending(parts: list[str]) -> tuple[list[str], Ending]:
    """A path that was split, without its `::text` or `::attr()`, and with `:scope` where that is implied."""
    ending = Ending()
    if pseudo := _PSEUDO_ELEMENT.search(parts[-1]):
        parts = [*parts[:-1], parts[-1][: pseudo.start()] or "*"]
        # As in Scrapy, `div ::text` and `div *::text` include the text of the div itself.
        deep = parts[-1] == "*" and (len(parts) == 1 or parts[-2] == " ")
        ending = Ending(not pseudo[1], pseudo[1] and _unescape(pseudo[1]), deep)
        parts = (parts[:-2] or [":scope"]) if deep else parts
    if len(parts) > 1 and not parts[0]:
        parts = [":scope", *parts[1:]]
    if not all(parts) or ":scope" in parts[1:]:
        raise ValueError("a part is missing or misplaced")
    return parts, ending


def _tokens(query: str) -> Iterator[tuple[str, int]]:
    """Each token, and how many brackets are open after it."""
    depth = 0
    for token in _TOKEN.findall(query):
        depth += (token in "([") - (token in ")]")
        yield token, depth
    if depth:
        raise ValueError("unbalanced brackets")


def _negate(match: re.Match[str]) -> str:
    return f":not([{match[1]}={match[2]}])" if match[1] else match[0]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: match[2] or chr(int(match[1], 16)), text)


def _compile_list(query: str, *, relative: bool = False) -> tuple[Path, ...]:
    written = [["", " ", *parts] if relative and parts[0] else parts for parts in split(query)]
    return tuple(_compile_path(each) for parts in written for each in _with_tbody(parts))


def _with_tbody(parts: list[str]) -> list[list[str]]:
    """`table > tr` is what the source says, but the parser puts a <tbody> between them."""
    spellings = [parts]
    for at in reversed(range(2, len(parts), 2)):
        if parts[at - 1] == ">" and _ROW.match(parts[at]) and not _SECTION.match(parts[at - 2]):
            spellings += [[*each[:at], "tbody", ">", *each[at:]] for each in spellings]
    return spellings


def _compile_path(written: list[str]) -> Path:
    parts, ending = take_ending(written)
    steps = tuple(map(_compile_step, ["", *parts[1::2]], parts[::2]))
    is_native = parts[0] != ":scope" and not any(step.tests for step in steps)
    # Lexbor tries every choice of ancestors, which for `div div div a` on a deep page takes hours.
    if parts.count(" ") > 2 and len(set(parts[::2])) < len(steps):
        is_native = False
    return Path(steps, " ".join(parts) if is_native else None, *ending)


def _compile_step(combinator: str, compound: str) -> Step:
    if compound == ":scope":
        return Step(combinator, compound, ())
    native, tests = "", []
    for simple in _simple_selectors(compound):
        if test := _compile_test(simple):
            tests.append(test)
        else:
            native += simple
    LexborHTMLParser("").css(native or "*")
    return Step(combinator, native or "*", tuple(tests))


def _simple_selectors(compound: str) -> list[str]:
    """`a.new:not(b)[c]` as `a`, `.new`, `:not(b)` and `[c]`."""
    parts, outside = [""], True
    for token, depth in _tokens(compound):
        if outside and token in (":", ".", "#", "["):
            parts.append("")
        parts[-1] += token
        outside = not depth
    return parts


def _compile_test(simple: str) -> Test | None:
    if not (match := _PSEUDO_CLASS.fullmatch(simple)):
        return None
    name, argument = match[1].lower(), match[2]
    if not argument:
        return Test(name) if name in _OF_STATE and argument is None else None
    if name in _OF_TEXTS:
        texts = _ARGUMENT.findall(argument)
        if not texts or _ARGUMENT.sub("", argument).strip(", ") or (name == "contains" and len(texts) > 1):
            raise ValueError("a text is not quoted")
        return Test(name, tuple(_unescape(text[1:-1]) if text[0] in "\"'" else text for text in texts))
    if name in _OF_SELECTORS:
        paths = _compile_list(argument, relative=name == "has")
        if name == "matches" or any(step.tests for path in paths for step in path.steps):
            return Test(name, paths=paths)
    return None
