"""Prepares markup for the HTML parser: a page or a part of one, XHTML, or XML."""

import re

from crawler.html import nesting

# Without a modern doctype, lexbor would match classes and ids in any letter case.
_DOCTYPE = b"<!DOCTYPE html>"
_HAS_DOCTYPE = re.compile(rb"[ \t\r\n]*+<!doctype html>", re.I)
_TABLE_PART = re.compile(rb"\s*+(?><!--.*?-->\s*+)*+<t(?:[rdh]|body|head|foot)[\s>]", re.I | re.S)
_CDATA = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_ENDS_FOREIGN = re.compile(rb"<(?:%b)[\s/>]" % b"|".join(sorted(nesting.ENDS_FOREIGN)), re.I)

_VOID = rb"(?:area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr)"
_ATTRIBUTES = rb"""(?>[^<>"'/]++|"[^"<]*+"|'[^'<]*+'|/(?!>))*+"""
# What means one thing in XML and another in HTML. Comments are matched only to be passed over.
_XML_SYNTAX = re.compile(
    rb"""<(?:
        !--.*?(?:-->|\Z)
      | !\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)
      | (?P<raw>script|style)(?=[\s>])%(attributes)b>(?P<code>.*?)(?:</(?P=raw)\s*>|\Z)
      | (?!%(void)b[\s/])(?P<empty>[a-zA-Z][\w:.-]*+)%(attributes)b/>
      | /(?P<void>br)\s*>
    )"""
    % {b"attributes": _ATTRIBUTES, b"void": _VOID},
    re.S | re.X,
)
_ESCAPE_IN_CODE = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|&(amp|lt|gt|quot|apos);", re.S)
_ENTITIES = {b"amp": b"&", b"lt": b"<", b"gt": b">", b"quot": b'"', b"apos": b"'"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def clean(text: str) -> str:
    """A text as XML can hold it, and so as XPath gives it: with spaces for its control characters."""
    return text if text.isprintable() else _NOT_XML.sub(" ", text)


def as_document(markup: bytes) -> bytes:
    if _HAS_DOCTYPE.match(markup):
        return markup
    # Sites send further rows of a table on their own, and the parser ignores a row outside a table.
    return _DOCTYPE + (b"<table>" if _TABLE_PART.match(markup) else b"") + markup


def xhtml_as_html(markup: bytes) -> bytes:
    """The same page in HTML's syntax, in which `<title/>` would stay open and swallow the rest."""
    return as_document(_XML_SYNTAX.sub(_in_html, markup))


def xml_as_html(markup: bytes) -> bytes:
    """Within <math> the parser reads much as XML does: <link> may hold text, and <a/> is closed."""
    markup = _CDATA.sub(lambda match: _escaped(match[1]), markup)
    return _DOCTYPE + (b"" if _ENDS_FOREIGN.search(markup) else b"<math>") + markup


def _in_html(match: re.Match[bytes]) -> bytes:
    if match["empty"]:
        return b"%b></%b>" % (match[0][:-2], match["empty"])
    if match["cdata"] is not None:
        return _escaped(match["cdata"])
    if match["raw"]:
        start = match.string[match.start() : match.start("code")]
        return b"%b%b</%b>" % (start, _ESCAPE_IN_CODE.sub(_unescaped, match["code"]), match["raw"])
    # HTML takes the end tag of `<br></br>` for a second break.
    return b"" if match["void"] else match[0]


def _escaped(text: bytes) -> bytes:
    return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")


def _unescaped(match: re.Match[bytes]) -> bytes:
    return _ENTITIES[match[2]] if match[2] else match[1].replace(b"</", b"<\\/")
