"""Scrapy's dialect of CSS, run on lexbor.

Lexbor matches each selector where it can. This module adds `::text`, `::attr()`, `:scope` and some pseudo-classes,
and keeps a nested query from matching through the ancestors of the element that it starts from.
"""

from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from crawler.html import states
from crawler.html.css_syntax import Path, Step, Test, compile_query

Match = LexborNode | str


def select(scope: LexborNode, query: str, *, is_root: bool) -> list[Match]:
    """Elements, texts and attribute values at or under `scope`, each once, in document order."""
    paths = compile_query(query)
    if len(paths) > 1:
        return _select_group(scope, paths, is_root)
    path = paths[0]
    nodes = _nodes(scope, path, is_root)
    if path.text:
        return [node.text_content or "" for node in nodes]
    if name := path.attribute:
        return [value for node in nodes if (value := node.attrs.sget(name, None)) is not None]
    return list(nodes)


def _select_group(scope: LexborNode, paths: tuple[Path, ...], is_root: bool) -> list[Match]:
    found: dict[tuple[int, str], Match] = {}
    for path in paths:
        for node in _nodes(scope, path, is_root):
            if not path.attribute:
                found[node.mem_id, ""] = (node.text_content or "") if path.text else node
            elif path.attribute in node.attrs:
                found[node.mem_id, path.attribute] = node.attrs.sget(path.attribute)
    if len(found) < 2:
        return list(found.values())
    order = _order(scope, {key[0] for key in found})
    return [found[key] for key in sorted(found, key=lambda key: (order[key[0]], bool(key[1])))]


def _nodes(scope: LexborNode, path: Path, is_root: bool) -> list[LexborNode]:
    """The text nodes that a path selects, or else the elements."""
    nodes = _elements(scope, path, is_root)
    if path.deep:
        nodes = [inner for node in _outermost(scope, nodes) for inner in node.traverse(include_text=True)]
        if path.text:
            return [node for node in nodes if node.is_text_node]
        nodes = [node for node in nodes if node.is_element_node]
    return _own_texts(scope, nodes) if path.text else nodes


def _elements(scope: LexborNode, path: Path, is_root: bool) -> list[LexborNode]:
    native = path.native if is_root or len(path.steps) == 1 else None
    return _find(scope, native) if native else _walk(scope, path.steps)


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
    if has_elements and len(outermost := _outermost(scope, nodes)) < len(nodes):
        wanted = {text.mem_id for text in texts}
        return [node for top in outermost for node in top.traverse(include_text=True) if node.mem_id in wanted]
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


def _walk(scope: LexborNode, steps: tuple[Step, ...]) -> list[LexborNode]:
    nodes = [scope]
    for combinator, compound, tests in steps:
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
        for test in tests:
            nodes = _passing(nodes, test)
    return nodes


def _passing(nodes: list[LexborNode], test: Test) -> list[LexborNode]:
    match test.name:
        case "contains":
            return [node for node in nodes if test.texts[0] in node.text()]
        case "lang":
            return [node for node in nodes if states.is_in_language(node, test.texts)]
        case "enabled":
            return list(filter(states.is_enabled, nodes))
        case "disabled":
            return list(filter(states.is_disabled, nodes))
        case "has":
            return [node for node in nodes if any(_walk(node, path.steps) for path in test.paths)]
        case "is" | "where" | "matches" | "not":
            matching = {node.mem_id for path in test.paths for node in _matching(nodes, path.steps)}
            return [node for node in nodes if (node.mem_id in matching) != (test.name == "not")]
    # Nothing has been visited or focused in a page that nobody has looked at.
    return []


def _matching(nodes: list[LexborNode], steps: tuple[Step, ...]) -> list[LexborNode]:
    """Elements that match a path, among which are all of `nodes` that do."""
    if not nodes:
        return nodes
    if len(steps) > 1:
        root = nodes[0].parser.root
        return _walk(root, steps) if root else []
    if steps[0].compound != "*":
        nodes = [node for node in nodes if _is(node, steps[0].compound)]
    for test in steps[0].tests:
        nodes = _passing(nodes, test)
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
