"""A quick test that passes ordinary pages unscanned. Even one pass over a page would cost a fifth of parsing it."""

import re
import string

_SMALL_PAGE = 16_000
# Up to this size, counting from the top is quicker than leaping over styles and scripts.
_MEDIUM_PAGE = 32_000
# Links, paragraphs and list items: a block page in its site's full dress has up to about thirty.
_ITEMS = 36
_ITEM_END = re.compile(rb"</(?:a|p|li|td|h[2-4]|option)>")
_TAGS = 700
# Imperva's captcha page may have its site's title and footer. Its script is in the head, after the styles.
_IMPERVA_CHALLENGE = b"function showBlockPage("
_MAX_TEMPLATE = 48_000
_BLOCK = 1024
_SAMPLES = 2000
_MIN_STRIDE = 23
_LETTERS = string.ascii_letters.encode() + bytes(range(128, 256)) + b".,"


def is_full(body: bytes) -> bool:
    """Whether the page plainly has more content than a block page, judged by a sample of its bytes."""
    if len(body) < _SMALL_PAGE:
        return has_items(body) and not may_hide_challenge(body)
    stride = max(_MIN_STRIDE, len(body) // _SAMPLES | 1)
    sample = body[::stride]
    if _is_dense(sample, stride):
        return True
    if may_hide_challenge(body):
        return False
    if len(body) < _MEDIUM_PAGE:
        return has_items(body) or _is_prose(sample)
    return _is_prose(sample) or _sample_has_items(body, sample, stride)


def has_items(markup: bytes, more_than: int = _ITEMS) -> bool:
    """The exact test, for markup that is short or already free of its scripts."""
    return len(_ITEM_END.split(markup, more_than)) > more_than


def may_hide_challenge(body: bytes) -> bool:
    """Whether the page's links may be only the dress of a challenge."""
    return len(body) <= _MAX_TEMPLATE and body.find(_IMPERVA_CHALLENGE, 0, len(body) * 2 // 3) >= 0


def _is_dense(sample: bytes, stride: int) -> bool:
    tags = sample.count(b"<")
    # A large script has many `<` too, but far apart.
    return tags * stride >= _TAGS and tags * 120 >= len(sample)


def _is_prose(sample: bytes) -> bool:
    rest = sample.translate(None, _LETTERS)
    spaces = rest.count(b" ")
    return len(sample) * 0.06 < spaces < len(sample) * 0.25 and len(rest) - spaces < len(sample) * 0.06


def _sample_has_items(body: bytes, sample: bytes, stride: int) -> bool:
    """Count around each `<` of the sample, which leads to the markup between styles and scripts."""
    found = 0
    end = len(body)
    while (hit := sample.rfind(b"<", 0, end // stride)) >= 0:
        end = min(end, hit * stride + _BLOCK // 2)
        count = 1
        while count and end:
            start = max(0, end - _BLOCK)
            count = len(_ITEM_END.findall(body, start, end))
            found += count
            if found >= _ITEMS:
                return True
            end = start
    return False
