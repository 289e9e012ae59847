"""Form posts, with the fields that a browser would send."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any, Self

from selectolax.lexbor import LexborNode

from crawler.base.commands import command
from crawler.base.errors import UsageError
from crawler.html.controls import controls_of, entries_of, form_of, type_of
from crawler.html.selectors import Selector
from crawler.web import charsets, urls
from crawler.web.request import FORM, Callback, Request
from crawler.web.response import Response, inherit_basic_auth
from crawler.web.urls import Fields

_NEWLINE = re.compile(r"\r\n?|\n")
_NO_FILE = '; filename=""\r\nContent-Type: application/octet-stream'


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
        controls = controls_of(form, response.html_document)
        button = None if dont_click else _find_button(controls, clickdata)

        def attribute(name: str) -> str:
            return button.attrs.sget(f"form{name}", form.attrs.sget(name)) if button else form.attrs.sget(name)

        accepted = filter(None, map(charsets.lookup, re.split(r"[\s,]+", form.attrs.sget("accept-charset"))))
        encoding = charsets.lookup(options.pop("encoding", None) or "") or next(accepted, response.encoding)
        codec = charsets.output_codec(encoding)

        given = list(formdata.items() if isinstance(formdata, Mapping) else formdata or ())
        replaced = {name for name, _ in given}
        own = [pair for pair in entries_of(controls, button, _name_in_forms(encoding)) if pair[0] not in replaced]
        pairs = [pair for pair in urls.pairs_of(own + given) if pair[1] is not None]
        fields = [(_text(name, codec), _text(value, codec)) for name, value in pairs]

        url = response.urljoin(options.pop("url", None) or attribute("action").strip() or response.url)
        method = options.pop("method", None) or ("POST" if attribute("method").strip().lower() == "post" else "GET")
        body, content_type = None, None
        if method.upper() == "GET":
            url = urls.add_query(re.split("[?#]", url)[0], urls.encode_form(fields, codec))
        elif attribute("enctype").lower() == "multipart/form-data":
            files = {each.attrs.sget("name") for each in controls if type_of(each) == "file"} - replaced
            body, content_type = _multipart(fields, files, codec)
        elif attribute("enctype").lower() == "text/plain":
            text = "".join(f"{name}={value}\r\n" for name, value in fields)
            body, content_type = text.encode(codec, "xmlcharrefreplace"), "text/plain"
        else:
            body, content_type = urls.encode_form(fields, codec).encode(), FORM

        request = cls(url, method=method, body=body, **(response.request.route() | options))
        if content_type:
            request._default_header("Content-Type", content_type)
        inherit_basic_auth(response.request, request)
        return request


def _name_in_forms(encoding: str) -> str:
    """As a browser spells it in a `_charset_` field."""
    if encoding.startswith("utf-"):
        return "UTF-8"
    return {"shift_jis": "Shift_JIS", "big5": "Big5"}.get(encoding) or (
        encoding.upper() if encoding.startswith(("iso-", "koi8-", "euc-", "ibm", "gbk")) else encoding
    )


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
        page = Selector.of(response.html_document, response.html_document.root)
        matches = page.css(css) if css else page.xpath(xpath or "")
        elements = [match.root for match in matches if not isinstance(match.root, str)]
        forms = list(islice(filter(None, (form_of(each, response.html_document) for each in elements)), 1))
        sought = f"form at {css or xpath!r}"
    else:
        forms = forms[number:]
        sought = f"form number {number}" if number else "form"
    if not forms:
        raise UsageError(f"{response.url} has no {sought}; look at the page with `{command('fetch', response.url)}`")
    return forms[0]


def _find_button(controls: list[LexborNode], clickdata: Mapping[str, Any] | None) -> LexborNode | None:
    buttons = [control for control in controls if type_of(control) in ("submit", "image")]
    for key, value in (clickdata or {}).items():
        buttons = buttons[int(value) :] if key == "nr" else [b for b in buttons if b.attrs.get(key) == value]
        if not buttons:
            raise UsageError(f"the form has no submit button that matches clickdata={clickdata!r}")
    return buttons[0] if buttons else None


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
