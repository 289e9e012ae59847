"""The farm's proxies: their credentials, their exits, and the faults that a test can give them."""

from collections.abc import Mapping
from urllib.parse import quote

from crawler.sandbox.network import GATEWAY, LOOPBACK, ROTATING, Listener, Network, address
from crawler.sandbox.relay import Client, Forwarder


class _Controlled(Forwarder):
    """A forwarder on a port of its own. Each fault has taken effect when its method returns."""

    def __init__(self, network: Network, hosts: Mapping[str, tuple[str, int]], username: str, password: str) -> None:
        super().__init__(hosts)
        self.username, self.password = username, password
        self._network = network
        self._listener = Listener(network, LOOPBACK, lambda: Client(network, self))
        self.host, self.port = LOOPBACK, self._listener.port

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.host}:{self.port}>"

    @property
    def url(self) -> str:
        login = quote(self.username, safe="{}") + ":" + quote(self.password, safe="")
        return f"http://{login}@{self.host}:{self.port}"

    def kill(self) -> None:
        """Drop its connections and refuse new ones."""
        self._become(dead=True)

    def refuse(self, status: int = 503, headers: Mapping[str, str] | None = None) -> None:
        """Drop its connections, and answer each tunnel or request with its own error page.

        `headers` take the place of its `Proxy-Status`, so `{}` leaves the answer unmarked.
        """
        self.refusal_headers = headers
        self._become(refusal=status)

    def hang(self) -> None:
        """Keep and accept connections, and pass nothing on."""
        self._become(hanging=True)

    def revive(self) -> None:
        """Undo `kill`, `refuse` or `hang`."""
        self._become()

    def _become(self, *, dead: bool = False, refusal: int | None = None, hanging: bool = False) -> None:
        def change() -> None:
            # Connections that hung have lost bytes, so they cannot go on either.
            if dead or refusal or self.hanging:
                for client in list(self.clients):
                    client.transport.abort()
            self.dead, self.refusal, self.hanging = dead, refusal, hanging
            if dead:
                self._listener.shut()
            else:
                self._listener.open()

        self._network.call(change)


class FarmProxy(_Controlled):
    """A proxy with one exit, `ip`. Give two of them the same `ip` to make them share it."""

    def __init__(
        self, network: Network, hosts: Mapping[str, tuple[str, int]], username: str, password: str, ip: str
    ) -> None:
        super().__init__(network, hosts, username, password)
        self.ip = ip

    def exit_for(self, username: str, password: str, current: str | None) -> str | None:
        return self.ip if (username, password) == (self.username, self.password) else None


class Gateway(_Controlled):
    """A vendor's gateway: each token in place of `{session}` in the username gets an exit of its own."""

    def __init__(self, network: Network, hosts: Mapping[str, tuple[str, int]], password: str) -> None:
        super().__init__(network, hosts, "customer-session-{session}", password)
        self.exits: dict[str, str] = {}
        """The IP of each token seen so far."""

    def exit_for(self, username: str, password: str, current: str | None) -> str | None:
        prefix = self.username.removesuffix("{session}")
        token = username.removeprefix(prefix)
        if password != self.password or not username.startswith(prefix) or token in ("", "{session}"):
            return None
        return self.exits.setdefault(token, address(GATEWAY, len(self.exits)))


class RotatingGateway(_Controlled):
    """A gateway that gives each connection a new exit."""

    def __init__(self, network: Network, hosts: Mapping[str, tuple[str, int]], password: str) -> None:
        super().__init__(network, hosts, "customer-rotate", password)
        self.exits: list[str] = []
        """The IPs given out so far."""

    def exit_for(self, username: str, password: str, current: str | None) -> str | None:
        if (username, password) != (self.username, self.password):
            return None
        if current is None:
            current = address(ROTATING, len(self.exits))
            self.exits.append(current)
        return current
