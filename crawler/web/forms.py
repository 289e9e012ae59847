"""Form posts, with the fields that a browser would send."""

import re
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from itertools import takewhile
from typing import Any, Self

from selectolax.lexbor import LexborNode

from crawler.base.errors import UsageError
from crawler.web import charsets, urls
from crawler.web.request import FORM, Callback, Request
from crawler.web.response import Response, inherit_basic_auth
from crawler.web.urls import Fields

_NEWLINE = re.compile(r"\r\n?|\n")
_NO_FILE = '; filename=""\r\nContent-Type: application/octet-stream'
_BUTTON_TYPES = ("submit", "image", "reset", "button")


class FormRequest(Request):
    """A request that sends `formdata`: in the body, or in the query if the method is GET."""

    __slots__ = ()

    def __init__(
        self, url: str, callback: Callback | None = None, *, formdata: Fields | None = None, **options: Any
    ) -> None:
        if formdata is not None:
            options["params" if str(options.get("method")).upper() == "GET" else "data"] = formdata
        super().__init__(url, callback, **options)

    @classmethod
    def from_response(
        cls,
        response: Response,
        *,
        formname: str | None = None,
        formid: str | None = None,
        formcss: str | None = None,
        formxpath: str | None = None,
        formnumber: int = 0,
        formdata: Fields | None = None,
        clickdata: Mapping[str, Any] | None = None,
        dont_click: bool = False,
        **options: Any,
    ) -> Self:
        """Submit one of a page's forms, with `formdata` over its own values. None leaves a field out."""
        form = _find_form(response, formname, formid, formcss, formxpath, formnumber)
        controls = _controls(response, form)
        button = None if dont_click else _find_button(controls, clickdata)

        def attribute(name: str) -> str:
            return (button.attrs.sget(f"form{name}") if button else "") or form.attrs.sget(name)

        accepted = filter(None, map(charsets.lookup, re.split(r"[\s,]+", form.attrs.sget("accept-charset"))))
        encoding = charsets.lookup(options.pop("encoding", None) or "") or next(accepted, response.encoding)
        codec = charsets.output_codec(encoding)

        given = list(formdata.items() if isinstance(formdata, Mapping) else formdata or ())
        replaced = {name for name, _ in given}
        fields = [pair for each in controls for pair in _values(each, button) if pair[0] not in replaced]
        fields = [(name, _text(value, codec)) for name, value in urls.pairs_of(fields + given) if value is not None]

        url = response.urljoin(options.pop("url", None) or attribute("action").strip() or response.url)
        method = options.pop("method", None) or ("POST" if attribute("method").strip().lower() == "post" else "GET")
        body, content_type = None, None
        if method.upper() == "GET":
            url = urls.add_query(re.split("[?#]", url)[0], urls.encode_form(fields, codec))
        elif attribute("enctype").lower() == "multipart/form-data":
            files = {each.attrs.sget("name") for each in controls if _type_of(each) == "file"} - replaced
            body, content_type = _multipart(fields, files, codec)
        else:
            body, content_type = urls.encode_form(fields, codec).encode(), FORM

        request = cls(url, method=method, body=body, **(response.request.route() | options))
        if content_type:
            request._default_header("Content-Type", content_type)
        inherit_basic_auth(response.request, request)
        return request


def _text(value: Any, codec: str) -> str:
    return _NEWLINE.sub("\r\n", value.decode(codec, "replace") if isinstance(value, bytes) else str(value))


def _find_form(
    response: Response, name: str | None, id: str | None, css: str | None, xpath: str | None, number: int
) -> LexborNode:
    forms = response.tree.css("form")
    if name is not None or id is not None:
        key, wanted = ("name", name) if name is not None else ("id", id)
        forms = [form for form in forms if form.attrs.get(key) == wanted]
        sought = f"form with the {key} {wanted!r}"
    elif css or xpath:
        matches = response.css(css) if css else response.xpath(xpath or "")
        elements = [match.root for match in matches if not isinstance(match.root, str)]
        forms = [form for element in elements if (form := _closest(element, "form"))]
        sought = f"form at {css or xpath!r}"
    else:
        forms = forms[number:]
        sought = f"form number {number}" if number else "form"
    if not forms:
        raise UsageError(f"{response.url} has no {sought}; look at the page with `crawler fetch`")
    return forms[0]


def _closest(node: LexborNode | None, tag: str) -> LexborNode | None:
    while node is not None and node.tag != tag:
        node = node.parent
    return node


def _controls(response: Response, form: LexborNode) -> list[LexborNode]:
    """The enabled controls that belong to a form, in document order."""
    query = ":is(input, button, select, textarea):not([disabled])"
    inside = {node.mem_id for node in form.css(query)}
    # The parser leaves a form that is written between table rows empty; its controls follow, up to the next form.
    if not inside and form.parent and form.parent.tag in ("table", "tbody", "tr"):
        nodes = (_closest(form, "table") or form).css(f"form, {query}")
        after = nodes[[node.mem_id for node in nodes].index(form.mem_id) + 1 :]
        inside = {node.mem_id for node in takewhile(lambda node: node.tag != "form", after)}
    fenced = {node.mem_id for node in response.tree.css("fieldset[disabled] *")}
    return [
        node
        for node in {node.mem_id: node for node in response.tree.css(query)}.values()
        if (node.attrs.sget("form") == form.id if "form" in node.attrs else node.mem_id in inside)
        and node.mem_id not in fenced
    ]


def _type_of(control: LexborNode) -> str:
    kind = control.attrs.sget("type").lower()
    return "submit" if control.tag == "button" and kind not in ("reset", "button") else kind


def _find_button(controls: list[LexborNode], clickdata: Mapping[str, Any] | None) -> LexborNode | None:
    buttons = [control for control in controls if _type_of(control) in ("submit", "image")]
    for key, value in (clickdata or {}).items():
        buttons = buttons[int(value) :] if key == "nr" else [b for b in buttons if b.attrs.get(key) == value]
        if not buttons:
            raise UsageError(f"the form has no submit button that matches clickdata={clickdata!r}")
    return buttons[0] if buttons else None


def _values(control: LexborNode, clicked: LexborNode | None) -> Iterator[tuple[str, str]]:
    name, kind = control.attrs.sget("name"), _type_of(control)
    if not name or (kind in _BUTTON_TYPES and (clicked is None or control.mem_id != clicked.mem_id)):
        return
    if control.tag == "select":
        yield from ((name, value) for value in _selected(control))
    elif control.tag == "textarea":
        yield name, control.text()
    elif kind == "image":
        yield from ((f"{name}.x", "0"), (f"{name}.y", "0"))
    elif kind not in ("checkbox", "radio"):
        yield name, control.attrs.sget("value")
    elif "checked" in control.attrs:
        yield name, control.attrs.sget("value", "on")


def _selected(select: LexborNode) -> list[str]:
    chosen = select.css("option[selected]")
    if "multiple" not in select.attrs:
        chosen = chosen[-1:] or select.css("option:not([disabled])")[:1]
    return [
        option.attrs.sget("value", " ".join(option.text().split()))
        for option in chosen
        if "disabled" not in option.attrs
    ]


def _multipart(fields: list[tuple[str, str]], files: set[str], codec: str) -> tuple[bytes, str]:
    # Not random, so that the same form has the same fingerprint.
    boundary = blake2b(ascii(fields).encode(), digest_size=16).hexdigest()
    escapes = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})
    parts = "".join(
        f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(escapes)}"'
        f"{_NO_FILE if name in files else ''}\r\n\r\n{value}\r\n"
        for name, value in fields
    )
    body = f"{parts}--{boundary}--\r\n".encode(codec, "xmlcharrefreplace")
    return body, f"multipart/form-data; boundary={boundary}"
