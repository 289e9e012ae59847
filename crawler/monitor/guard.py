"""Who may ask the monitor anything, and what a browser may do with the answers."""

from base64 import b64decode
from hashlib import sha256
from hmac import compare_digest
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from crawler.base.errors import UsageError
from crawler.web.urls import is_loopback

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def check_exposure(host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise UsageError(
            f"Other machines could reach a monitor on {host or 'every address'}, so it needs a token. "
            "Set CRAWLER_MONITOR_TOKEN or --token, or use --host 127.0.0.1."
        )


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def guard(token: str | None) -> Middleware:
    return _require(token) if token else _local_names_only


@web.middleware
async def _local_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Any site can point a name of its own at 127.0.0.1, and its scripts could then read these pages."""
    host = request.headers.get("Host", "localhost")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name):
        raise web.HTTPForbidden(text="Without a token, the monitor answers only to localhost and 127.0.0.1.\n")
    return await handler(request)


def _require(token: str) -> Middleware:
    digest = _digest(token)
    # Cookies are not kept apart by port, so each token has a name of its own.
    cookie = f"crawler-{_digest(digest)[:8]}"

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        in_query = any(compare_digest(_digest(spelling), digest) for spelling in _in_query(request))
        in_header = compare_digest(_digest(_credential(request)), digest)
        if not (in_query or in_header or compare_digest(_digest(request.cookies.get(cookie, "")), _digest(digest))):
            raise web.HTTPUnauthorized(
                text="Send the token as `Authorization: Bearer TOKEN`, or open /?token=TOKEN.\n",
                headers={"WWW-Authenticate": 'Basic realm="crawler monitor: the token is the password"'},
            )
        response = await handler(request)
        if in_query:
            # Lax lets a link in an alert or a chat open the page. No request here changes anything.
            response.set_cookie(cookie, digest, httponly=True, samesite="Lax")
        return response

    return check


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def _in_query(request: web.Request) -> tuple[str, ...]:
    """The token as a program encodes it, and as a person pastes it: with its + and & as they are."""
    pasted = f"&{request.rel_url.raw_query_string}".partition("&token=")[2]
    return request.query.get("token", ""), unquote(pasted.partition("&")[0]), unquote(pasted), pasted


def _credential(request: web.Request) -> str:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return b64decode(value).decode().partition(":")[2]
        except ValueError:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""
