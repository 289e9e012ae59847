"""Recognises an empty script shell: a page that shows nothing until its scripts have built it."""

import re

from selectolax.lexbor import LexborNode

from crawler.base.errors import LimitExceeded
from crawler.web import Response

_MOST_TEXT = 200
"""Characters that a shell may show around the element that its scripts fill."""
_NOT_CONTENT = frozenset({"script", "style", "noscript", "template", "svg", "header", "nav", "footer"})
_CODE = 'script:is(:not([type]), [type=""], [type="module"], [type*="javascript" i])'
_WORDLESS_CONTENT = "a[href] > img, form, video"
_MOUNTS = (
    "main, app-root, [ng-app], [data-reactroot], #root, #app, #__next, #__nuxt, #___gatsby, #q-app, #svelte, "
    "#react-root, #application, #main, #content"
)
_PLACEHOLDER = re.compile(r"\W*$|.{0,60}(loading|please wait|javascript|загру[зж]|подождите).{0,100}$", re.IGNORECASE)


def is_script_shell(response: Response) -> bool:
    """True if the page has scripts, and either no content or next to none around an empty mount point."""
    try:
        body = response.tree.body if response.is_html else None
    except LimitExceeded:  # It is for the callback to meet that.
        return False
    if body is None:
        return False
    text = _content(body)
    if len(text) > _MOST_TEXT or not response.tree.css_first(_CODE):
        return False
    return _is_empty(body, text) or any(_is_empty(mount, _content(mount)) for mount in body.css(_MOUNTS))


def lacks_content(page: Response, expect: str | None) -> bool:
    """Whether the page is without what was expected of it or, if no selector was, an empty script shell."""
    return not page.css(expect) if expect and expect != "json" else is_script_shell(page)


def _is_empty(node: LexborNode, text: str) -> bool:
    return bool(_PLACEHOLDER.match(text)) and not _has_wordless_content(node)


def _has_wordless_content(node: LexborNode) -> bool:
    return any(not _is_furniture(found) for found in node.css(_WORDLESS_CONTENT))


def _is_furniture(node: LexborNode | None) -> bool:
    while node is not None and node.tag not in _NOT_CONTENT:
        node = node.parent
    return node is not None


def _content(root: LexborNode) -> str:
    """The text outside scripts and the site's furniture. It stops soon after `_MOST_TEXT`."""
    text, stack = "", [root.child]
    while stack and len(text) <= _MOST_TEXT:
        if (node := stack.pop()) is None:
            continue
        stack.append(node.next)
        if node.is_text_node:
            text = " ".join([text, *(node.text_content or "").split()]).strip()
        elif node.tag not in _NOT_CONTENT:
            stack.append(node.child)
    return text
