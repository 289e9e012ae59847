"""Recognises an empty script shell: a page that shows nothing until its scripts have built it."""

import re

from selectolax.lexbor import LexborNode

from crawler.base.errors import LimitExceeded
from crawler.web import Response

_MOST_TEXT = 200
"""Characters that a shell may show around the element that its scripts fill."""
_NOT_CONTENT = frozenset({"script", "style", "noscript", "template", "svg", "header", "nav", "footer"})
_HEADINGS = frozenset({"h1", "h2", "h3"})
_CODE = 'script:is(:not([type]), [type=""], [type="module"], [type*="javascript" i])'
_WORDLESS_CONTENT = "a[href] > img, form, video"
_MOUNTS = (
    "main, app-root, [ng-app], [data-reactroot], #root, #app, #__next, #__nuxt, #___gatsby, #q-app, #svelte, "
    "#react-root, #application, #main, #content"
)
_ANY_MOUNT = ":is(div, section, ul, ol, table, tbody)[id]"
_PLACEHOLDER = re.compile(r"\W*$|.{0,60}(loading|please wait|javascript|загру[зж]|подождите).{0,100}$", re.IGNORECASE)


def is_script_shell(response: Response) -> bool:
    """True if the page has scripts, and either no content or next to none around an empty mount point."""
    if not is_mostly_script(response) or (body := response.tree.body) is None:
        return False
    if _is_empty(body) or any(map(_is_empty, body.css(_MOUNTS))):
        return True
    # Where there is nothing but headings, a mount point may have any name.
    return _is_empty(body, _NOT_CONTENT | _HEADINGS) and any(map(_is_empty, body.css(_ANY_MOUNT)))


def is_mostly_script(response: Response) -> bool:
    """True if the page has scripts, and no more than a few lines of text."""
    try:
        body = response.tree.body if response.is_html else None
    except LimitExceeded:  # It is for the callback to meet that.
        return False
    return body is not None and len(_content(body)) <= _MOST_TEXT and bool(response.tree.css_first(_CODE))


def lacks_content(page: Response, expect: str | None) -> bool:
    """Whether the page is without what was expected of it or, if no selector was, an empty script shell."""
    return not page.css(expect) if expect and expect != "json" else is_script_shell(page)


def _is_empty(node: LexborNode, skipped: frozenset[str] = _NOT_CONTENT) -> bool:
    return bool(_PLACEHOLDER.match(_content(node, skipped))) and not _has_wordless_content(node)


def _has_wordless_content(node: LexborNode) -> bool:
    return any(not _is_furniture(found) for found in node.css(_WORDLESS_CONTENT))


def _is_furniture(node: LexborNode | None) -> bool:
    while node is not None and node.tag not in _NOT_CONTENT:
        node = node.parent
    return node is not None


def _content(root: LexborNode, skipped: frozenset[str] = _NOT_CONTENT) -> str:
    """The text outside scripts and the site's furniture. It stops soon after `_MOST_TEXT`."""
    text, stack = "", [root.child]
    while stack and len(text) <= _MOST_TEXT:
        if (node := stack.pop()) is None:
            continue
        stack.append(node.next)
        if node.is_text_node:
            text = " ".join([text, *(node.text_content or "").split()]).strip()
        elif node.tag not in skipped:
            stack.append(node.child)
    return text
