"""Scrapy's dialect of CSS, run on lexbor.

Lexbor matches each selector where it can. This module adds `::text`, `::attr()`, `:contains()` and `:scope`,
and keeps a nested query from matching through the ancestors of the element that it starts from.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from crawler.base.errors import UsageError

Match = LexborNode | str

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"{_STRING}|\\[0-9a-fA-F]{{1,6}} ?|\\.|\s*[,>+~]\s*|\s+|.", re.S)
_PSEUDO = re.compile(r"""::(?:text|attr\(\s*["']?([^\s"')]+)["']?\s*\))$""", re.I)
_CONTAINS = re.compile(rf"(:not\()?:contains\(\s*({_STRING}|[^\s\"')]+)\s*\)(?(1)\))")
_NOT_EQUAL = re.compile(rf"{_STRING}|\[([^\]!=\"']+)!=({_STRING}|[^\]]*)\]")
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6}) ?|(.))")
_ROW = re.compile(r"tr(?![\w-])", re.I)
_SECTION = re.compile(r"tbody|thead|tfoot", re.I)


class _Step(NamedTuple):
    combinator: str
    compound: str
    texts: tuple[tuple[str, bool], ...]
    """For each `:contains()`, its text and whether the element must have it or lack it."""


class _Path(NamedTuple):
    steps: tuple[_Step, ...]
    native: str | None
    """The whole path for lexbor, if it needs no help."""
    text: bool
    attribute: str | None
    deep: bool
    """Whether the pseudo-element applies to everything within a match, as in `div ::text`."""


def select(scope: LexborNode, query: str, *, is_root: bool) -> list[Match]:
    """Elements, texts and attribute values at or under `scope`, each once, in document order."""
    paths = compile_query(query)
    if len(paths) > 1:
        return _select_group(scope, paths, is_root)
    path = paths[0]
    nodes = _nodes(scope, path, is_root)
    if path.text:
        return [node.text_content or "" for node in nodes]
    if path.attribute:
        return [node.attrs.sget(path.attribute) for node in nodes]
    return list(nodes)


def _select_group(scope: LexborNode, paths: tuple[_Path, ...], is_root: bool) -> list[Match]:
    found: dict[tuple[int, str], Match] = {}
    for path in paths:
        for node in _nodes(scope, path, is_root):
            if path.attribute:
                found[node.mem_id, path.attribute] = node.attrs.sget(path.attribute)
            else:
                found[node.mem_id, ""] = (node.text_content or "") if path.text else node
    if len(found) < 2:
        return list(found.values())
    order = _order(scope, {key[0] for key in found})
    return [found[key] for key in sorted(found, key=lambda key: (order[key[0]], bool(key[1])))]


def _nodes(scope: LexborNode, path: _Path, is_root: bool) -> list[LexborNode]:
    """The text nodes that a path selects, or else the elements."""
    native = path.native if is_root or len(path.steps) == 1 else None
    nodes = _find(scope, native) if native else _walk(scope, path.steps)
    if path.deep:
        nodes = [inner for node in _outermost(scope, nodes) for inner in node.traverse(include_text=True)]
        if path.text:
            return [node for node in nodes if node.is_text_node]
        nodes = [node for node in nodes if node.is_element_node]
    if path.attribute:
        return [node for node in nodes if path.attribute in node.attrs]
    return _own_texts(scope, nodes) if path.text else nodes


def _own_texts(scope: LexborNode, nodes: list[LexborNode]) -> list[LexborNode]:
    texts = []
    has_elements = False
    for node in nodes:
        child = node.first_child
        while child is not None:
            if child.is_text_node:
                texts.append(child)
            else:
                has_elements = True
            child = child.next
    # Where one match is inside another, their texts interleave.
    if has_elements and len(_outermost(scope, nodes)) < len(nodes):
        return _sorted(scope, texts)
    return texts


def _outermost(scope: LexborNode, nodes: list[LexborNode]) -> list[LexborNode]:
    """Those that are inside no other, so that nothing is searched twice."""
    if len(nodes) < 2:
        return nodes
    # Whether what an element holds is inside one of the nodes.
    covers = {node.mem_id: True for node in nodes}
    covers.setdefault(scope.mem_id, False)
    outermost = []
    for node in nodes:
        parent = node.parent
        while parent is not None and (key := parent.mem_id) not in covers:
            covers[key] = False
            parent = parent.parent
        if parent is None or not covers[key]:
            outermost.append(node)
            continue
        parent = node.parent
        while parent is not None and not covers[parent.mem_id]:
            covers[parent.mem_id] = True
            parent = parent.parent
    return outermost


def _walk(scope: LexborNode, steps: tuple[_Step, ...]) -> list[LexborNode]:
    nodes = [scope]
    for combinator, compound, texts in steps:
        if compound == ":scope":
            pass
        elif not combinator:
            nodes = _find(scope, compound)
        elif combinator in "+~":
            siblings = _unique(list(_siblings(nodes, adjacent=combinator == "+")))
            nodes = _sorted(scope, [node for node in siblings if _is(node, compound)])
        else:
            parents = {node.mem_id for node in nodes}
            nodes = [x for top in _outermost(scope, nodes) for x in _find(top, compound) if x.mem_id != top.mem_id]
            if combinator == ">":
                nodes = [node for node in nodes if node.parent and node.parent.mem_id in parents]
        for text, wanted in texts:
            nodes = [node for node in nodes if (text in node.text()) == wanted]
    return nodes


def _siblings(nodes: list[LexborNode], *, adjacent: bool) -> Iterator[LexborNode]:
    seen = set()
    for node in nodes:
        sibling = node.next
        while sibling is not None and sibling.mem_id not in seen:
            if sibling.is_element_node:
                seen.add(sibling.mem_id)
                yield sibling
                if adjacent:
                    break
            sibling = sibling.next


def _is(node: LexborNode, compound: str) -> bool:
    first = node.css_first(compound)
    return first is not None and first.mem_id == node.mem_id


def _find(scope: LexborNode, selector: str) -> list[LexborNode]:
    # Lexbor reports an element once for each alternative of a list that it matches.
    return _unique(scope.css(selector)) if "," in selector else scope.css(selector)


def _unique(nodes: list[LexborNode]) -> list[LexborNode]:
    return list({node.mem_id: node for node in nodes}.values())


def _sorted(scope: LexborNode, nodes: list[LexborNode]) -> list[LexborNode]:
    if len(nodes) < 2:
        return nodes
    order = _order(scope, {node.mem_id for node in nodes})
    return sorted(nodes, key=lambda node: order[node.mem_id])


def _order(scope: LexborNode, wanted: set[int]) -> dict[int, int]:
    """Positions in the document. A sibling combinator can lead out of `scope`, but only forwards."""
    order: dict[int, int] = {}
    top: LexborNode | None = scope
    while top is not None:
        for node in top.traverse(include_text=True):
            if node.mem_id in wanted:
                order.setdefault(node.mem_id, len(order))
                if len(order) == len(wanted):
                    return order
        top = top.next
    return order


@lru_cache(maxsize=1024)
def compile_query(query: str) -> tuple[_Path, ...]:
    """Raises UsageError, naming the selector, if it is not valid."""
    try:
        written = _split(_NOT_EQUAL.sub(_negate, query.strip()))
        paths = tuple(_compile_path(each) for parts in written for each in _with_tbody(parts))
        probe = LexborHTMLParser("")
        for path in paths:
            for step in path.steps:
                if step.compound != ":scope":
                    probe.css(step.compound)
    except (SelectolaxError, ValueError):
        hint = "use .xpath() for XPath" if query.startswith(("/", "./")) else "check its brackets and quotes"
        raise UsageError(
            f"{query!r} is not a valid CSS selector: {hint}. It may end in ::text or ::attr(name)"
        ) from None
    return paths


def _negate(match: re.Match[str]) -> str:
    return f":not([{match[1]}={match[2]}])" if match[1] else match[0]


def _split(query: str) -> list[list[str]]:
    """Each comma-separated path as compound, combinator, compound and so on."""
    paths = [[""]]
    depth = 0
    for token in _TOKEN.findall(query):
        depth += (token in "([") - (token in ")]")
        mark = token.strip() or " "
        if depth or mark not in (",", ">", "+", "~", " "):
            paths[-1][-1] += token
        elif mark == ",":
            paths.append([""])
        else:
            paths[-1] += [mark, ""]
    if depth:
        raise ValueError("unbalanced brackets")
    return paths


def _with_tbody(parts: list[str]) -> list[list[str]]:
    """`table > tr` is what the source says, but the parser puts a <tbody> between them."""
    spellings = [parts]
    for at in reversed(range(2, len(parts), 2)):
        if parts[at - 1] == ">" and _ROW.match(parts[at]) and not _SECTION.match(parts[at - 2]):
            spellings += [[*each[:at], "tbody", ">", *each[at:]] for each in spellings]
    return spellings


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: match[2] or chr(int(match[1], 16)), text)


def _compile_path(parts: list[str]) -> _Path:
    pseudo = _PSEUDO.search(parts[-1])
    deep = False
    if pseudo:
        parts[-1] = parts[-1][: pseudo.start()] or "*"
        # As in Scrapy, `div ::text` and `div *::text` include the text of the div itself.
        if parts[-1] == "*" and (len(parts) == 1 or parts[-2] == " "):
            deep, parts = True, parts[:-2] or [":scope"]
    if len(parts) > 1 and not parts[0]:
        parts[0] = ":scope"
    if not all(parts) or ":scope" in parts[1:]:
        raise ValueError("a part is missing or misplaced")
    steps = tuple(map(_compile_step, ["", *parts[1::2]], parts[::2]))
    is_native = parts[0] != ":scope" and not any(":contains(" in part for part in parts)
    # Lexbor tries every choice of ancestors, which for `div div div a` on a deep page takes hours.
    if parts.count(" ") > 2 and len(set(parts[::2])) < len(steps):
        is_native = False
    attribute = _unescape(pseudo[1]) if pseudo and pseudo[1] else None
    return _Path(steps, " ".join(parts) if is_native else None, bool(pseudo) and not attribute, attribute, deep)


def _compile_step(combinator: str, compound: str) -> _Step:
    texts = []

    def take(match: re.Match[str]) -> str:
        text = _unescape(match[2][1:-1]) if match[2][0] in "\"'" else match[2]
        before = _CONTAINS.sub("", compound[: match.start()])
        if before.count("(") > before.count(")"):
            # Inside :has() or :is() only lexbor can test it, and it looks at one text node at a time.
            own = f":lexbor-contains({match[2]})"
            return f"{match[1] or ':is('}{own},:has({own}))"
        texts.append((text, not match[1]))
        return ""

    return _Step(combinator, _CONTAINS.sub(take, compound) or "*", tuple(texts))
