"""What makes two requests the same. Fingerprints are stored, so a change here breaks running jobs."""

import re
from hashlib import blake2b

from crawler.web.request import Request

SIZE = 12

# Every escape but those of the usual spelling: in capitals, and of a character that needs one.
_ESCAPE = re.compile(r"%(?![0189A-F][0-9A-F]|2[0-9A-CF]|3[A-F]|[46]0|5[B-E]|7[B-DF])[0-9A-Fa-f]{2}")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def fingerprint(request: Request) -> bytes:
    """A digest of the method, canonical URL, body, session and country, or else of `dedupe_key`.

    A page that must be rendered is not a repeat of its plain copy, so a callback can ask for it again that way.
    """
    if request.dedupe_key is not None:
        return digest(f"\0{request.dedupe_key}".encode(errors="surrogatepass"))
    session, country = request.session or "", request.country or ""
    url = canonical_url(request.url) + (script_route(request.url) if request.render else "")
    head = f"{request.method} {url} {len(session)} {len(country)} {session}{country}"
    if request.render is True:
        head = f"\1{head}"
    return digest(head.encode(errors="surrogatepass") + request.body)


def script_route(url: str) -> str:
    """A fragment that begins with `#/` or `#!`, by which a page's scripts choose what to show. Otherwise nothing."""
    fragment = url.partition("#")[2]
    return f"#{fragment}" if fragment.startswith(("/", "!")) else ""


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=SIZE).digest()


def canonical_url(url: str) -> str:
    """One spelling for serialised URLs that differ in their fragment, escapes or order of parameters."""
    url = url.partition("#")[0]
    if "%" in url:
        url = _ESCAPE.sub(_canonical_escape, _STRAY_PERCENT.sub("%25", url))
    path, _, query = url.partition("?")
    if not query:
        return path
    if "&" not in query:
        return f"{path}?{query.replace('+', '%20')}"
    # The sort is stable and by name only: the order of one name's values can matter to a site.
    pairs = sorted(filter(None, query.replace("+", "%20").split("&")), key=_name)
    return f"{path}?{'&'.join(pairs)}" if pairs else path


def _name(pair: str) -> str:
    return pair.partition("=")[0]


def _canonical_escape(match: re.Match[str]) -> str:
    char = chr(int(match[0][1:], 16))
    return char if char.isascii() and (char.isalnum() or char in "-._~") else match[0].upper()
