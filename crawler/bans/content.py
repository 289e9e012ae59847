"""Judge a body: tell what it is, and spend on it no more than it takes to clear it."""

import codecs
import re

from crawler.bans import refusals
from crawler.bans.evidence import weigh, weigh_own
from crawler.bans.page import Page, decode, early_title
from crawler.bans.prefilter import has_items, is_full, may_hide_challenge
from crawler.bans.signatures import Signatures
from crawler.bans.verdict import Verdict

_MAX_PLAIN_TEXT = 1200
_MAX_PAGE = 4 * 1024 * 1024
_MAX_MARKUP = 200_000
# Cloudflare lets a site put the challenge into its own template, title and all.
_CLOUDFLARE_CHALLENGE = b"window._cf_chl_opt"
_MAX_TAIL = 32_000
_READABLE_TYPE = re.compile(r"html|json|text/plain|octet-stream|^\s*$", re.IGNORECASE)
_HTML = re.compile(rb"<(?:!doctype html|html|head|body|script|meta|h1|p>|br|div|title|center)", re.IGNORECASE)
_XML_DATA = re.compile(rb"<(?:\?xml(?!.*<html|[^>]*>\s*<Error>)|rss|feed|urlset|sitemapindex|svg)", re.DOTALL)
_TABLE = re.compile(rb'"?\w+"?(?:[,;\t]"?\w+"?)+\r?\n')
_ROBOTS = re.compile(rb"^\s*(?:#|(?:user-agent|disallow|sitemap)\s*:)", re.IGNORECASE | re.MULTILINE)


def judge_body(body: bytes, content_type: str, url: str, signatures: Signatures, bias: int) -> Verdict | None:
    """The verdict of the built-in signatures on a body."""
    if not _READABLE_TYPE.search(content_type):
        return None
    body = _without_bom(body)
    head = body[:512].lstrip()
    if head.startswith((b"{", b"[")):
        return refusals.judge_json(body, signatures) if len(body) <= refusals.MAX_SIZE else None
    if not _is_page(head, len(body)):
        return None
    suspect = _deserves_a_look(body, content_type, signatures)
    if len(body) > _MAX_PAGE or (not suspect and is_full(body)):
        return None
    page = Page(body, content_type)
    if len(page.markup) > _MAX_MARKUP:
        return None
    if not suspect and has_items(page.markup.encode()) and not may_hide_challenge(body):
        return None
    return weigh(page, url, signatures, bias=bias)


def judge_body_by_own(body: bytes, content_type: str, signatures: Signatures) -> Verdict | None:
    """The verdict of a user's signatures, which are looked for in the whole body."""
    if not _READABLE_TYPE.search(content_type):
        return None
    body = _without_bom(body)
    if len(body) <= refusals.MAX_SIZE and (verdict := refusals.judge_json_by_own(body, signatures)):
        return verdict
    if not signatures.read_pages:
        return None
    return weigh_own(Page(body, content_type), decode(body, body, content_type), signatures)


def _deserves_a_look(body: bytes, content_type: str, signatures: Signatures) -> bool:
    """Whether the page may be a block page even if it has its site's usual menus."""
    if signatures.is_alarming_title(early_title(body, content_type)):
        return True
    return body.find(_CLOUDFLARE_CHALLENGE, -min(len(body) // 12, _MAX_TAIL)) >= 0


def _without_bom(body: bytes) -> bytes:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", "replace").encode()
    return body.removeprefix(codecs.BOM_UTF8)


def _is_page(head: bytes, size: int) -> bool:
    """Whether this is HTML, or plain text short enough to be a message."""
    if head.startswith(b"<") or not head:
        return not _XML_DATA.match(head)
    if b"\0" in head or _ROBOTS.search(head) or _TABLE.match(head):
        return False
    return size <= _MAX_PLAIN_TEXT or bool(_HTML.search(head))
