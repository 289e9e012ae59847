"""A session's cookies, kept by RFC 6265 and returned byte for byte."""

import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple, Self

import msgpack

from crawler.web import urls

MAX_COOKIE = 4096
MAX_PER_DOMAIN = 180
MAX_COOKIES = 600
_MAX_AGE = 400 * 86400

_PREFIXES = ("__secure-", "__host-")
_BLANK = " \t"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_SECONDS = re.compile(r"-?[0-9]+")
_DATE_TOKEN = re.compile(r"[0-9A-Za-z:]+")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE_PARTS = {
    "time": re.compile(r"(\d\d?):(\d\d?):(\d\d?)(?!\d)"),
    "day": re.compile(r"\d\d?(?!\d)"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile(r"\d{2,4}(?!\d)"),
}


class Cookie(NamedTuple):
    """One cookie of a jar."""

    name: str
    value: str
    domain: str
    host_only: bool
    path: str
    secure: bool
    expires: float | None
    http_only: bool = False
    """Hidden from a page's scripts."""

    def expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now

    def key(self) -> tuple[str, str, str]:
        return self.domain, self.path, self.name


class CookieJar:
    """Cookies in the order of their creation. When it is full, the oldest make room."""

    def __init__(self) -> None:
        self._cookies: dict[tuple[str, str, str], Cookie] = {}

    def store(self, url: str, set_cookie_values: Iterable[str]) -> None:
        """Take in the `Set-Cookie` headers of a response from `url`."""
        now = time.time()
        for line in set_cookie_values:
            cookie = _parse(line, url, now)
            if cookie is None:
                continue
            if cookie.expired(now):
                self._cookies.pop(cookie.key(), None)
            else:
                self._cookies[cookie.key()] = cookie
                if len(self._cookies) > MAX_PER_DOMAIN:
                    self._evict(cookie.domain, now)

    def header(self, url: str) -> str | None:
        """The value of the `Cookie` header for a request to `url`."""
        if not self._cookies:
            return None
        now, host, path, secure = time.time(), urls.host_of(url), _path_of(url), url.startswith("https:")
        due = [
            cookie
            for cookie in self._cookies.values()
            if (host == cookie.domain if cookie.host_only else _in_domain(host, cookie.domain))
            and _under_path(path, cookie.path)
            and (secure or not cookie.secure)
            and not cookie.expired(now)
        ]
        due.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(f"{cookie.name}={cookie.value}" if cookie.name else cookie.value for cookie in due) or None

    def reset(self, cookies: Iterable[Cookie]) -> None:
        """Hold these cookies and no others."""
        self._cookies = {cookie.key(): cookie for cookie in list(cookies)[-MAX_COOKIES:]}

    def dump(self) -> bytes:
        rows = [cookie[:-1] for cookie in self]
        if hidden := [cookie.key() for cookie in self if cookie.http_only]:
            # A stored row has seven fields, so the flag travels in a row of its own, which reads as long expired.
            rows.append(("", msgpack.packb(hidden, unicode_errors="surrogatepass").hex(), "", True, "", False, 0.0))
        data: bytes = msgpack.packb(rows, unicode_errors="surrogatepass")
        return data

    @classmethod
    def load(cls, data: bytes | None) -> Self:
        jar = cls()
        if data:
            cookies = (Cookie(*row) for row in msgpack.unpackb(data, unicode_errors="surrogatepass"))
            jar._cookies = {cookie.key(): cookie for cookie in cookies}
        if flags := jar._cookies.pop(("", "", ""), None):
            for key in msgpack.unpackb(bytes.fromhex(flags.value), use_list=False, unicode_errors="surrogatepass"):
                if cookie := jar._cookies.get(key):
                    jar._cookies[key] = cookie._replace(http_only=True)
        return jar

    def __iter__(self) -> Iterator[Cookie]:
        return iter(self._cookies.values())

    def __len__(self) -> int:
        return len(self._cookies)

    def _evict(self, domain: str, now: float) -> None:
        self._cookies = {key: cookie for key, cookie in self._cookies.items() if not cookie.expired(now)}
        of_domain = [key for key in self._cookies if key[0] == domain]
        if len(of_domain) > MAX_PER_DOMAIN:
            del self._cookies[of_domain[0]]
        elif len(self._cookies) > MAX_COOKIES:
            del self._cookies[next(iter(self._cookies))]


def _parse(line: str, url: str, now: float) -> Cookie | None:
    pair, *attributes = line.split(";")
    name, equals, value = (part.strip(_BLANK) for part in pair.partition("="))
    if not equals:
        name, value = "", name
    # A cookie with no name comes back as its value alone, which must not pass for another cookie.
    if not name and (not value or "=" in value or value.lower().startswith(_PREFIXES)):
        return None
    if len(name) + len(value) > MAX_COOKIE or _CONTROL.search(line):
        return None

    default_path = _path_of(url).rpartition("/")[0] or "/"
    domain, path, secure, http_only = "", default_path, False, False
    expires = max_age = None
    for attribute in attributes:
        key, _, text = (part.strip(_BLANK) for part in attribute.partition("="))
        key = key.lower()
        if len(text) > 1024:
            continue
        if key == "expires" and (moment := _parse_date(text)) is not None:
            expires = moment
        elif key == "max-age" and _SECONDS.fullmatch(text):
            max_age = now + max(0, min(int(text), _MAX_AGE))
        elif key == "domain" and text:
            domain = text.removeprefix(".").lower()
        elif key == "path":
            path = text if text.startswith("/") else default_path
        elif key == "secure":
            secure = True
        elif key == "httponly":
            http_only = True

    host = urls.host_of(url)
    if domain and not _in_domain(host, domain):
        return None
    if domain and not urls.is_address(host) and urls.is_public_suffix(domain):
        if domain != host:
            return None
        domain = ""
    return Cookie(name, value, domain or host, not domain, path, secure, max_age or expires, http_only)


def _parse_date(text: str) -> float | None:
    """The forgiving algorithm of RFC 6265, section 5.1.1."""
    found: dict[str, re.Match[str]] = {}
    for token in _DATE_TOKEN.findall(text.lower()):
        for part, pattern in _DATE_PARTS.items():
            if part not in found and (match := pattern.match(token)):
                found[part] = match
                break
    if len(found) < len(_DATE_PARTS):
        return None
    year = int(found["year"][0])
    year += 2000 if year < 70 else 1900 if year < 100 else 0
    month = _MONTHS.index(found["month"][0]) + 1
    hour, minute, second = map(int, found["time"].groups())
    try:
        moment = datetime(year, month, int(found["day"][0]), hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() if year > 1600 else None


def _path_of(url: str) -> str:
    return "/" + "".join(url.partition("#")[0].partition("?")[0].split("/", 3)[3:])


def _in_domain(host: str, domain: str) -> bool:
    return host == domain or (host.endswith(f".{domain}") and not urls.is_address(host))


def _under_path(path: str, prefix: str) -> bool:
    return path == prefix or path.startswith(prefix if prefix.endswith("/") else f"{prefix}/")
