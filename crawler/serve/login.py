"""What a client's credentials say: its options in the user name, and the token in the password."""

import re
from base64 import b64decode
from hmac import compare_digest
from typing import NamedTuple

from crawler.proxies import TIERS
from crawler.serve.refusals import Refusal, denied

_OPTION = re.compile(r"(?:^|-)(session|tier|country)-", re.IGNORECASE)
_LONGEST_NAME = 200
_CHALLENGE = {"Proxy-Authenticate": 'Basic realm="crawler serve", charset="UTF-8"'}
_HOW = "Use `any`, or join session-NAME, tier-TIER and country-CODE with `-`."


class Options(NamedTuple):
    """What a client asks of its exit."""

    session: str | None = None
    tier: str | None = None
    country: str | None = None


def read_options(user: str) -> Options:
    """A session's name may hold hyphens: it runs up to the next option. Raises ValueError.

    No error quotes the user name, since people put the token there by mistake.
    """
    lead, *parts = _OPTION.split(user)
    if lead.lower() not in ("", "any"):
        raise ValueError("the user name is not understood")
    given = {name.lower(): value for name, value in zip(parts[::2], parts[1::2], strict=True)}
    if len(given) * 2 < len(parts):
        raise ValueError("the user name gives an option twice")
    if "session" in given and not (0 < len(given["session"]) <= _LONGEST_NAME and given["session"].isprintable()):
        raise ValueError(f"a session's name is 1 to {_LONGEST_NAME} printable characters")
    tier, country = (given[name].lower() if name in given else None for name in ("tier", "country"))
    if tier not in (None, *TIERS):
        raise ValueError(f"the tiers are {', '.join(TIERS)}")
    if country is not None and not re.fullmatch("[a-z]{2}", country):
        raise ValueError("a country is two letters, such as ru")
    return Options(given.get("session"), tier, country)


def read_credentials(header: str) -> tuple[str, str]:
    """The user name and the password of Basic credentials. A bearer token is a password alone."""
    scheme, _, value = header.partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip()
    try:
        user, _, password = b64decode(value).decode(errors="surrogateescape").partition(":")
    except ValueError:
        return "", ""
    return user, password


def is_token(password: str, token: str) -> bool:
    return compare_digest(password.encode(errors="surrogateescape"), token.encode(errors="surrogateescape"))


def log_in(header: str, token: str | None) -> Options:
    """The options in a `Proxy-Authorization` header. Raises a Refusal unless it also has the token, if there is one."""
    user, password = read_credentials(header)
    if token and not is_token(password, token):
        reason = "the token is wrong" if password else "give the token as the proxy's password"
        raise denied(reason, 407, _CHALLENGE)
    try:
        return read_options(user)
    except ValueError as error:
        raise Refusal(407, "http_request_error", f"{error}. {_HOW}", _CHALLENGE) from None
