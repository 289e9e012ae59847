"""The proxy value: where to connect, as whom, and what kind of exit lies behind."""

from hashlib import blake2b
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from crawler.settings.schema import TIERS

DEFAULT_TIER = TIERS[0]
SESSION = "{session}"
TOKEN_LENGTH = 10


class Proxy(Struct, frozen=True, gc=False):
    """One entry of a proxy list. Only `url` and the fields themselves reveal the password."""

    scheme: str
    """http, https, socks4 or socks5."""
    host: str
    """In lower case; an IPv6 address has no brackets."""
    port: int
    username: str | None = None
    password: str | None = None
    tier: str = DEFAULT_TIER
    country: str | None = None
    sites: tuple[str, ...] = ()
    slots: int = 1
    exit_ip: str | None = None
    rotating: bool = False
    """The gateway changes IP with each connection, so none is reused."""
    session_length: int = TOKEN_LENGTH
    """How many digits stand for `{session}`."""
    session_ttl: float | None = None
    """Seconds for which the vendor keeps a token's IP, from its first use."""
    session_idle: float | None = None
    """Seconds without a request after which the vendor gives a token another IP."""

    @property
    def id(self) -> str:
        """The same for every spelling, scheme and option of one proxy. Part of the stored format."""
        identity = f"{self.host}\n{self.port}\n{self.username or ''}\n{self.password or ''}"
        return blake2b(identity.encode(), digest_size=6).hexdigest()

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def label(self) -> str:
        """A name that is safe to show, and tells apart proxies that differ only in password."""
        if not self.username and not self.password:
            return self.address
        # A user name that stands alone is an API key, and as secret as a password.
        if self.username and self.password and self.password not in self.username:
            return f"{self.username}@{self.address}#{self.id}"
        return f"{self.address}#{self.id}"

    @property
    def url(self) -> str:
        """The URL for other clients, with the password."""
        if not self.username and not self.password:
            return f"{self.scheme}://{self.address}"
        username, password = (quote(part or "", safe="") for part in (self.username, self.password))
        return f"{self.scheme}://{username}:{password}@{self.address}"

    @property
    def gateway(self) -> bool:
        """Whether the entry has a `{session}` placeholder, so that each token gives another exit."""
        return any(part and SESSION in part for part in (self.username, self.password, self.host))

    def with_session(self, token: str) -> "Proxy":
        return replace(
            self,
            host=self.host.replace(SESSION, token),
            username=self.username and self.username.replace(SESSION, token),
            password=self.password and self.password.replace(SESSION, token),
        )

    def __repr__(self) -> str:
        return f"<Proxy {self.scheme}://{self.label} {self.tier}>"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        # msgspec's own would show every field in a pretty-printed traceback.
        return [("label", self.label)]
