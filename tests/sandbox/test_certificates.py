"""The sandbox's TLS needs no compiled package, and satisfies the strictest client."""

import socket
import ssl
import sys
from urllib.parse import urlsplit

import pytest

from crawler.sandbox import Sandbox


def test_the_certificate_passes_strict_checks_for_its_own_names_only(monkeypatch):
    for compiled in ("cryptography", "trustme"):
        monkeypatch.setitem(sys.modules, compiled, None)
    with Sandbox(proxies=0, tls=True, hosts=["shop.test", "магазин.рф"]) as sandbox:
        context = ssl.create_default_context(cafile=sandbox.ca_file)
        context.verify_flags |= ssl.VERIFY_X509_STRICT

        def greet(name):
            with socket.create_connection(("127.0.0.1", urlsplit(sandbox.url).port)) as plain:
                context.wrap_socket(plain, server_hostname=name).close()

        for name in ("127.0.0.1", "localhost", "shop.test", "магазин.рф"):
            greet(name)
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            greet("other.test")
