"""Puts shops and the farm on loopback, for the length of a `with` block."""

import os
import secrets
import ssl
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from crawler.base.errors import UsageError
from crawler.sandbox.farm import FarmProxy, Gateway, RotatingGateway
from crawler.sandbox.network import BLOCK_SIZE, PROXIES, SITES, Listener, Network, address, allow_open_files
from crawler.sandbox.record import Record
from crawler.sandbox.shop import Shop
from crawler.sandbox.storefront import Storefront


class Sandbox:
    """A shop behind real proxies, served from a thread, so it suits sync and async code alike.

    Several shops, or one with `sites=N`, listen on 127.0.0.1, 127.0.0.2 and so on, and share one record.
    `hosts` are names that the proxies resolve to the first shop, whatever the port.
    An exception from a handler is raised again when the block ends.
    """

    urls: list[str]
    """Each site's front page, with its final slash."""
    farm: list[FarmProxy]
    gateway: Gateway
    rotating: RotatingGateway

    def __init__(
        self,
        shop: Shop | Sequence[Shop] | None = None,
        proxies: int = 60,
        *,
        tls: bool = False,
        sites: int = 1,
        hosts: Sequence[str] = (),
        keep_visits: bool = True,
    ) -> None:
        self.shops = (list(shop) if isinstance(shop, Sequence) else [shop or Shop()]) * sites
        if not self.shops:
            raise UsageError("Sandbox: there is no site. Give at least one shop, and `sites` of 1 or more.")
        if not 0 <= proxies <= BLOCK_SIZE:
            raise UsageError(f"Sandbox: proxies is {proxies}. Give a number from 0 to {BLOCK_SIZE}.")
        self.shop = self.shops[0]
        self.record = Record(keep_visits)
        self.ca_file: Path | None = None
        """With `tls`, the certificate of the authority that signed the shop's."""
        self._size, self._tls = proxies, tls
        self._hosts = [host.lower() for host in ([hosts] if isinstance(hosts, str) else hosts)]
        self._addresses = [address(SITES, index) for index in range(len(self.shops))]

    def __enter__(self) -> Self:
        allow_open_files(self._size + len(self.shops))
        with ExitStack() as stack:
            context = None
            if self._tls:
                context = self._certify(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            network = Network()
            stack.callback(network.close)
            network.call(partial(self._listen, network, context))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._cleanup.close()
        if self.record.errors and kind is None:
            raise self.record.errors[0]

    @property
    def url(self) -> str:
        return self.urls[0]

    @property
    def proxies(self) -> list[str]:
        """The farm's URLs, with their credentials."""
        return [proxy.url for proxy in self.farm]

    @property
    def exits(self) -> list[str]:
        """The IP that the shop sees for each of `proxies`."""
        return [proxy.ip for proxy in self.farm]

    @property
    def tunnels(self) -> int:
        """CONNECT tunnels opened, by the farm and both gateways."""
        return sum(proxy.tunnels for proxy in (*self.farm, self.gateway, self.rotating))

    @property
    def env(self) -> dict[str, str]:
        """The variables with which a process trusts the shop."""
        return {"SSL_CERT_FILE": str(self.ca_file)} if self.ca_file else {}

    def write_proxies(self, path: str | os.PathLike[str], options: str = "") -> Path:
        """Save the proxy list, with `options` such as "tier=residential" on each line."""
        with open(path, "w", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.writelines(f"{url} {options}".rstrip() + "\n" for url in self.proxies)
        return Path(path)

    def _certify(self, folder: Path) -> ssl.SSLContext:
        from crawler.sandbox.certificates import certify

        certificates = certify(["localhost", *self._addresses, *self._hosts])
        self.ca_file, server_file = folder / "ca.pem", folder / "server.pem"
        self.ca_file.write_bytes(certificates.authority)
        server_file.write_bytes(certificates.server)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server_file)
        return context

    def _listen(self, network: Network, context: ssl.SSLContext | None) -> None:
        if len(self.shops) > 1 and not network.many_addresses:
            raise UsageError(
                "Sandbox: several sites need several loopback addresses, and this system has only "
                "127.0.0.1. Use one site, or run on Linux."
            )
        scheme = "https" if context else "http"
        sites = [
            Listener(network, ip, partial(Storefront, network, shop, self.record, scheme), context)
            for ip, shop in zip(self._addresses, self.shops, strict=True)
        ]
        self.urls = [f"{scheme}://{site.host}:{site.port}/" for site in sites]
        hosts = dict.fromkeys(self._hosts, (sites[0].host, sites[0].port))
        self.farm = [
            FarmProxy(network, hosts, f"user{index}", _password(), address(PROXIES, index))
            for index in range(self._size)
        ]
        self.gateway = Gateway(network, hosts, _password())
        self.rotating = RotatingGateway(network, hosts, _password())


def _password() -> str:
    # The fixed start lets a test search its logs for any password at once.
    return f"secret-{secrets.token_hex(6)}"
