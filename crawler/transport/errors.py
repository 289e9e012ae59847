"""Says in safe words what went wrong, and recognises the answers that are a proxy's own.

What a proxy sends is quoted only through `without_password`: some echo the credentials that they refuse.
"""

import os
import re
import socket
import ssl
from base64 import b64encode
from urllib.parse import quote, quote_plus

from multidict import MultiMapping

from crawler.proxies import Proxy
from crawler.transport.base import FetchError

_PROXY_SOFTWARE = re.compile(r"tinyproxy|squid|privoxy|3proxy|mitmproxy", re.IGNORECASE)


def describe(error: BaseException | None) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"bad TLS certificate: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS error: {getattr(error, 'reason', None) or 'unknown'}"
    if isinstance(error, socket.gaierror):
        return "the name was not found"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return "the connection was closed"


def without_password(text: str, proxy: Proxy | None) -> str:
    if proxy and (secret := proxy.password or proxy.username):
        basic = b64encode(f"{proxy.username or ''}:{proxy.password or ''}".encode()).decode()
        escaped = (quote(secret, safe=""), quote(secret), quote_plus(secret))
        forms = {secret, basic, repr(secret)[1:-1], repr(secret.encode())[2:-1], *escaped}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
    return re.sub(r"(?<=://)[^/\s]*@", "***@", text)


def authentication_failed(detail: str) -> FetchError:
    return FetchError(f"proxy authentication failed ({detail}); check its user name and password", "proxy", sent=False)


def wrong_protocol(name: str) -> FetchError:
    return FetchError(f"the proxy does not speak {name}; check its scheme and port", "proxy", sent=False)


def proxy_answer(status: int, headers: MultiMapping[str]) -> FetchError | None:
    """The error, if the answer to a forwarded http:// request is the proxy's and not the site's."""
    # A proxy adds Via to what it relays, so its name without Via marks a page that it made itself.
    own = "X-Squid-Error" in headers or (
        "Via" not in headers and _PROXY_SOFTWARE.match(headers.get("Server", "")) is not None
    )
    if status == 407 or (status == 401 and own):  # tinyproxy answers a wrong password with 401.
        return authentication_failed(f"status {status}")
    if status in (402, 403) and own:
        return FetchError(f"the proxy refused the request with status {status}", "gateway")
    if status == 502 or (status >= 500 and (own or _reports_error(headers))):
        return FetchError(f"the proxy could not reach the site (status {status})", "gateway")
    return None


def _reports_error(headers: MultiMapping[str]) -> bool:
    """RFC 9209: a hop that only relays the site's error names the status that it received."""
    report = ",".join(headers.getall("Proxy-Status", ()))
    return "error=" in report and "received-status" not in report
