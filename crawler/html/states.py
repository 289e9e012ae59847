"""What HTML says of an element by its ancestors: whether it is disabled, and its language."""

from collections.abc import Iterable

from selectolax.lexbor import LexborNode

_CONTROLS = frozenset({"button", "fieldset", "input", "select", "textarea"})
_CAN_BE_DISABLED = _CONTROLS | {"optgroup", "option"}


def is_enabled(node: LexborNode) -> bool:
    return node.tag in _CAN_BE_DISABLED and not is_disabled(node)


def is_disabled(node: LexborNode) -> bool:
    """By its own attribute, by its `<optgroup>`, or by a `<fieldset>` unless it is in that one's legend."""
    if node.tag not in _CAN_BE_DISABLED:
        return False
    if "disabled" in node.attrs:
        return True
    fence = "fieldset" if node.tag in _CONTROLS else "optgroup"
    while (parent := node.parent) is not None:
        if parent.tag == fence and "disabled" in parent.attrs and not _is_first_legend(node, parent):
            return True
        node = parent
    return False


def is_in_language(node: LexborNode, languages: Iterable[str]) -> bool:
    """Whether the nearest `lang` is one of these, or a variety of one: `ru-RU` is `ru`."""
    each: LexborNode | None = node
    while each is not None and each.is_element_node:
        for name in ("lang", "xml:lang"):
            if name in each.attrs:
                tag = f"{each.attrs.sget(name).lower()}-"
                return any(tag.startswith(f"{language.lower()}-") for language in languages)
        each = each.parent
    return False


def _is_first_legend(node: LexborNode, parent: LexborNode) -> bool:
    return node.tag == "legend" and next(x for x in parent.iter() if x.tag == "legend").mem_id == node.mem_id
