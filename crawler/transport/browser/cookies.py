"""Carries cookies into a tab and out again."""

from typing import Any

from playwright.async_api import CDPSession, Error

from crawler.web import CookieJar, Request, host_of, urls
from crawler.web.cookies import Cookie


class CookieBridge:
    """One page's cookies: those of its session, and those that its request names."""

    def __init__(self, cdp: CDPSession, request: Request, cookies: list[Cookie]) -> None:
        self._cdp, self._cookies = cdp, cookies
        jar = CookieJar()
        jar.reset(cookies)
        from_jar = (jar.header(request.url) or "").split("; ")
        pairs = [pair.strip() for pair in request.header("Cookie").split(";")]
        named = [pair.partition("=") for pair in pairs if pair and pair not in from_jar]
        self._own = [Cookie(name, value, host_of(request.url), True, "/", False, None) for name, _, value in named]
        self._refused: list[Cookie] = []

    async def send(self) -> None:
        cookies = [*self._cookies, *self._own]
        # One cookie that Chromium will not have spoils a whole batch.
        if cookies and not await self._set(cookies):
            self._refused = [cookie for cookie in cookies if not await self._set([cookie])]

    def collect(self, found: list[Any]) -> list[Cookie]:
        """The session's cookies, given those in the tab. As in a plain fetch, the request's own do not join them."""
        cookies = [*self._refused, *(_from_browser(cookie) for cookie in found if cookie["name"])]
        return [cookie for cookie in cookies if cookie not in self._own]

    async def _set(self, cookies: list[Cookie]) -> bool:
        if not all(f"{cookie.name}{cookie.value}".isprintable() for cookie in cookies):
            return False
        try:
            await self._cdp.send("Network.setCookies", {"cookies": [_for_browser(cookie) for cookie in cookies]})
        except Error:
            return False
        return True


def _for_browser(cookie: Cookie) -> dict[str, Any]:
    host_only = cookie.host_only or urls.is_address(cookie.domain)
    fields: dict[str, Any] = {
        "name": cookie.name,
        "value": cookie.value,
        "domain": cookie.domain if host_only else f".{cookie.domain}",
        "path": cookie.path,
        "secure": cookie.secure,
        "httpOnly": cookie.http_only,
    }
    if cookie.secure:  # A jar does not keep SameSite, and the default would withhold some that the site meant to get.
        fields["sameSite"] = "None"
    if cookie.expires is not None:
        fields["expires"] = max(cookie.expires, 1)
    return fields


def _from_browser(cookie: dict[str, Any]) -> Cookie:
    domain, expires = cookie["domain"], cookie["expires"]
    return Cookie(
        cookie["name"],
        cookie["value"],
        domain.removeprefix("."),
        not domain.startswith("."),
        cookie["path"],
        cookie["secure"],
        expires if expires > 0 else None,
        cookie["httpOnly"],
    )
