"""Which controls belong to a form, and what each sends, as the HTML standard says."""

import re
from collections.abc import Iterator
from decimal import ROUND_FLOOR, Context, Decimal, localcontext

from selectolax.lexbor import LexborNode

from crawler.html.document import HtmlDocument
from crawler.html.states import is_disabled

_CONTROLS = ("input", "button", "select", "textarea")
_BUTTONS = ("submit", "image", "reset", "button")
_SPACE = " \t\n\r\f"
_NUMBER = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,2})?", re.A)
_DAY, _TIME = r"\d{4,}-\d\d-\d\d", r"\d\d:\d\d(?::\d\d(?:\.\d{1,3})?)?"
# A value that does not fit its type is sent empty.
_FORMATS = {
    "number": _NUMBER.pattern,
    "date": _DAY,
    "month": r"\d{4,}-\d\d",
    "week": r"\d{4,}-W\d\d",
    "time": _TIME,
    "datetime-local": f"{_DAY}[T ]{_TIME}",
    "file": "",
}

_MARK = "data-crawler-form"
_TAG = re.compile(
    rb"""<(?:
        !--(?:-?>|.*?(?:--!?>|\Z))
      | (?P<name>/?[a-z][^\s/>]*+) [^>=]*+ (?>=\s*+(?>"[^"]*+|'[^']*+)?+[^>=]*+)*+
    )""",
    re.I | re.S | re.X,
)
_ENDS_OF_TEXT = {
    name: re.compile(rb"</%b[\s/>]" % name, re.I)
    for name in (b"script", b"style", b"textarea", b"title", b"xmp", b"iframe", b"noembed", b"noframes")
}


def controls_of(form: LexborNode, document: HtmlDocument) -> list[LexborNode]:
    """The controls that a form may send, in document order."""
    return [
        control
        for control, owner in _owners(document)
        if owner and owner.mem_id == form.mem_id and not is_disabled(control) and not _closest(control, "datalist")
    ]


def form_of(element: LexborNode, document: HtmlDocument) -> LexborNode | None:
    """The form that owns a control, or that any other element is in."""
    owners = {control.mem_id: owner for control, owner in _owners(document)} if element.tag in _CONTROLS else {}
    return owners.get(element.mem_id) or _closest(element, "form")


def type_of(control: LexborNode) -> str:
    kind = control.attrs.sget("type").lower()
    if control.tag == "button":
        return kind if kind in ("reset", "button") else "submit"
    return kind if control.tag == "input" else control.tag or ""


def entries_of(controls: list[LexborNode], clicked: LexborNode | None, charset: str) -> Iterator[tuple[str, str]]:
    """The names and values that the controls send, when the form is submitted by `clicked`."""
    radios = [each for each in controls if type_of(each) == "radio" and "checked" in each.attrs]
    # To check one radio button clears the others of its name.
    checked = {radio.attrs.sget("name"): radio.mem_id for radio in radios}
    for control in controls:
        name, kind = control.attrs.sget("name"), type_of(control)
        if kind in _BUTTONS and (clicked is None or control.mem_id != clicked.mem_id):
            continue
        if kind == "image":
            yield from ((f"{name}.{axis}" if name else axis, "0") for axis in "xy")
        elif name and (kind != "radio" or checked.get(name) == control.mem_id):
            is_charset = kind == "hidden" and name.lower() == "_charset_"
            yield from ((name, value) for value in ([charset] if is_charset else _values(control, kind)))
            if (direction := control.attrs.sget("dirname")) and kind not in ("select", "checkbox", "radio"):
                yield direction, _direction(control)


def _owners(document: HtmlDocument) -> list[tuple[LexborNode, LexborNode | None]]:
    """Each control of a page, and its form.

    The parser gives a control to the last form that it has seen start and not end, even if misplaced tags have
    closed that form in the tree. Lexbor does not tell which, so a copy of the page is parsed with that written in.
    """
    query = ", ".join(["form", *_CONTROLS])
    nodes = document.root.css(query)
    twins = HtmlDocument(_marked(document.source), document.max_nesting).root.css(query)
    marks = _marks_of(nodes, twins)
    forms = {mark: node for node, mark in zip(nodes, marks, strict=True) if mark and node.tag == "form"}
    by_id = {node.id: node for node in reversed(document.root.css("[id]")) if node.id}
    owners = []
    for node, mark in zip(nodes, marks, strict=True):
        if node.tag == "form":
            continue
        if "form" in node.attrs:
            named = by_id.get(node.attrs.sget("form"))
            owners.append((node, named if named and named.tag == "form" else None))
        else:
            owners.append((node, forms.get(mark) or _closest(node, "form")))
    return owners


def _marks_of(nodes: list[LexborNode], twins: list[LexborNode]) -> list[str]:
    """Each node's mark, from its twin in the marked copy. The spider may have dropped some of the nodes."""
    if len(nodes) == len(twins):
        return [twin.attrs.sget(_MARK) for twin in twins]
    remaining = iter(twins)
    alike = (next((x for x in remaining if _identity(x) == _identity(node)), None) for node in nodes)
    return [twin.attrs.sget(_MARK) if twin else "" for twin in alike]


def _identity(node: LexborNode) -> tuple[object, ...]:
    return node.tag, {name: value for name, value in node.attributes.items() if name != _MARK}


def _marked(source: bytes) -> bytes:
    """The source, with the number of the form that is open written into that form's tag and its controls'."""
    parts = []
    copied = position = form = templates = 0
    while tag := _TAG.search(source, position):
        name, position = (tag["name"] or b"").lower(), tag.end()
        if name in (b"template", b"/template"):
            templates = max(0, templates + (1 if name == b"template" else -1))
        elif name == b"/form" and not templates:
            form = 0
        elif name == b"form" and not templates:
            form = form or position
        if form and name in (b"form", b"input", b"button", b"select", b"textarea"):
            parts += [source[copied : tag.end("name")], b' %b="%d" ' % (_MARK.encode(), form)]
            copied = tag.end("name")
        # In SVG, `<title/>` and `<style/>` are closed.
        if name in _ENDS_OF_TEXT and not (name in (b"title", b"style") and tag[0].endswith(b"/")):
            end = _ENDS_OF_TEXT[name].search(source, position)
            position = end.start() if end else len(source)
    return b"".join([*parts, source[copied:]])


def _closest(node: LexborNode | None, tag: str) -> LexborNode | None:
    while node is not None and node.tag != tag:
        node = node.parent
    return node


def _direction(node: LexborNode | None) -> str:
    while node is not None and node.is_element_node:
        if (direction := node.attrs.sget("dir").lower()) in ("ltr", "rtl"):
            return direction
        node = node.parent
    return "ltr"


def _values(control: LexborNode, kind: str) -> list[str]:
    if kind == "select":
        return _selected(control)
    if kind == "textarea":
        return [control.text()]
    if kind in ("checkbox", "radio"):
        return [control.attrs.sget("value", "on")] if "checked" in control.attrs else []
    if kind == "submit" and control.tag == "input":
        return [control.attrs.sget("value", "Submit")]
    value = control.attrs.sget("value")
    return [value if kind in ("hidden", "submit") else _sanitised(value, kind, control)]


def _sanitised(value: str, kind: str, control: LexborNode) -> str:
    """What a field shows, and so sends, for the value in its tag."""
    if kind in _FORMATS:
        return value.replace(" ", "T") if re.fullmatch(_FORMATS[kind], value, re.A) else ""
    if kind == "color":
        return value.lower() if re.fullmatch("#[0-9a-fA-F]{6}", value) else "#000000"
    if kind == "range":
        return _slider_position(control)
    value = value.replace("\r", "").replace("\n", "")
    return value.strip(_SPACE) if kind in ("url", "email") else value


def _slider_position(control: LexborNode) -> str:
    """The value, or else the middle, within the bounds and on a step."""

    def number(name: str, default: Decimal | int) -> Decimal:
        text = control.attrs.sget(name)
        return Decimal(text if _NUMBER.fullmatch(text) else default)

    with localcontext(Context(traps=[])):
        low = number("min", 0)
        high = max(low, number("max", 100))
        value = min(max(number("value", (low + high) / 2), low), high)
        if control.attrs.sget("step").lower() != "any":
            step, base = max(number("step", 1), Decimal(0)) or Decimal(1), number("min", number("value", 0))
            value = base + ((value - base) / step + Decimal("0.5")).to_integral_value(ROUND_FLOOR) * step
            value -= step * (value > high)
        return f"{value.normalize():f}"


def _selected(select: LexborNode) -> list[str]:
    options = select.css("option")
    chosen = [option for option in options if "selected" in option.attrs]
    if "multiple" not in select.attrs:
        # A drop-down list always shows an option. One of several rows may have none chosen.
        size = select.attrs.sget("size").strip().lstrip("0")
        is_drop_down = size == "1" or not size.isdecimal()
        chosen = chosen[-1:] or [option for option in options if is_drop_down and not is_disabled(option)][:1]
    return [
        option.attrs.sget("value", re.sub(f"[{_SPACE}]+", " ", option.text()).strip(" "))
        for option in chosen
        if not is_disabled(option)
    ]
