"""Recognise one page when it is served for several URLs, though it echoes each visit's details."""

import html
import re
from itertools import pairwise
from urllib.parse import quote, unquote, urlsplit
from zlib import crc32

from crawler.bans.prefilter import is_full
from crawler.web.response import Response

# Echoes are looked for in every page up to the first size, and in pages with little content up to the second.
_SMALL, _MAX_NOTICE = 6000, 48_000
_EXACT_SAMPLES = 1000

# A word from its first digit on. Starting at a digit makes the search several times faster.
_NUMBERED = re.compile(rb"(\d(?:[\w.:+=~-]{4,}|(?<=[a-zA-Z]{4}\d)[\w.:+=~-]*))")
_WORD = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:+=~-"
_VISIT_DETAIL = re.compile(
    rb"""
    \d+\.\d+\.\d+\.\d+                                # an IPv4 address
    | [\da-f]:[\da-f]*:[\da-f] | \d\d:\d\d            # an IPv6 address, or a time
    | (?<!\d)1[6-9]\d{8}(?:\d{3})?(?!\d)              # Unix time
    | \d{15}                                          # longer than any barcode
    | (?=[\da-f]*[a-f])[\da-f]{8}                     # a hexadecimal id
    | [a-zA-Z\d]{16}                                  # any other token
    """,
    re.VERBOSE,
)
# An id of any form, after a label that no product has.
_LABELLED = re.compile(
    rb"""[Ii][Dd](?i:(?<=ray.id)|(?<=request.id)|(?<=incident.id)|(?<=trace.id)|(?<=support.id))"""
    rb"""(?><[^<>]*>|["':=#\s])++[\w.-]+"""
)


def content_digest(response: Response) -> int:
    """A number that is the same for one page served for two URLs, and differs between two products.

    Echoes of the URL, addresses, times and tokens are left out. Other numbers count, and so does a token that
    the URL has too. Where a page could be either, it is taken for a product: a bare number may be a price, and a
    large page, or one full of content, counts byte for byte.
    """
    body = response.body
    if len(body) > _MAX_NOTICE:
        # Any change of length moves the whole sample.
        return crc32(body[:: len(body) // _EXACT_SAMPLES], crc32(body[: _MAX_NOTICE // 2], len(body)))
    if len(body) > _SMALL and (not response.is_html or is_full(body)):
        return crc32(body)
    url = response.request.url
    for echo in _echoes(url):
        body = _without_echo(body, echo)
    return crc32(_without_visit_details(_LABELLED.sub(b"", body), url.encode()))


def _echoes(url: str) -> list[bytes]:
    """The ways in which a page may write the URL's path and query, longest first."""
    parts = urlsplit(url)
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    forms = set()
    for text in {target, parts.path} - {"/", ""}:
        forms |= {text, unquote(text), html.escape(text), quote(text), quote(text, safe=""), text.replace("/", r"\/")}
    return sorted((form.encode() for form in forms), key=lambda form: (-len(form), form))


def _without_echo(body: bytes, echo: bytes) -> bytes:
    """For the path /a, neither `</a>` nor `/about` is an echo."""
    pieces = body.split(echo)
    kept = pieces[:1]
    for before, after in pairwise(pieces):
        kept += (echo if before.endswith(b"<") or after[:1].isalnum() else b"", after)
    return b"".join(kept)


def _without_visit_details(body: bytes, url: bytes) -> bytes:
    pieces = _NUMBERED.split(body)
    for index in range(1, len(pieces), 2):
        before = pieces[index - 1].rstrip(_WORD)
        word = pieces[index - 1][len(before) :] + pieces[index]
        if _VISIT_DETAIL.search(word) and word not in url:
            pieces[index - 1], pieces[index] = before, b""
    return b"".join(pieces)
