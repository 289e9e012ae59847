"""What a gateway is given for `{session}`, and for how long its vendor keeps a token's IP."""

from hashlib import shake_128
from secrets import token_hex

from crawler.broker.exits import Exit
from crawler.proxies import Proxy
from crawler.proxies.proxy import TOKEN_LENGTH

_FEWEST_RANDOM_DIGITS = 3
# The vendor's clock runs on while a request is on its way.
_MARGIN, _LONGEST_MARGIN = 0.1, 5.0


def fit_token(exit: Exit, token: str) -> str:
    """A slot's token at the length that its gateway wants."""
    return token if exit.proxy.session_length == TOKEN_LENGTH else _digits(exit, token)


def new_token(exit: Exit) -> str:
    """A token that the vendor has not seen, so that its lifetime is all ahead."""
    return _digits(exit, token_hex(16))


def _digits(exit: Exit, seed: str) -> str:
    """A token of digits, made from `seed`.

    It ends in the slot's number if there is room. Short tokens would otherwise collide, and two slots share an IP.
    """
    length = exit.proxy.session_length
    slot = exit.id.partition(".")[2].zfill(len(str(exit.proxy.slots - 1)))
    if length - len(slot) < _FEWEST_RANDOM_DIGITS:
        slot = ""
    return "".join(str(byte % 10) for byte in shake_128(seed.encode()).digest(length - len(slot))) + slot


def outlived(proxy: Proxy, age: float, idle: float) -> str:
    """The option by which an IP may be gone, so many seconds after its first and its last use; else ""."""
    for name, limit, seconds in (("session_ttl", proxy.session_ttl, age), ("session_idle", proxy.session_idle, idle)):
        if limit and seconds >= limit - min(limit * _MARGIN, _LONGEST_MARGIN):
            return f"{name} ({limit:g} s)"
    return ""
