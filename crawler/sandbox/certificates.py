"""A throw-away authority, and a server's certificate from it.

Made in pure Python, so that installing needs no compiler anywhere. The keys guard nothing but a sandbox on loopback.
"""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from ipaddress import ip_address
from typing import Any, NamedTuple

from asn1crypto import keys, pem, x509
from ecdsa import NIST256p, SigningKey
from ecdsa.util import sigencode_der

_ALGORITHM = {"algorithm": "sha256_ecdsa"}
_LIFE = timedelta(days=365)


class Certificates(NamedTuple):
    """Both are PEM."""

    authority: bytes
    server: bytes
    """Its key, then its certificate."""


class _Party:
    """A name and a new key."""

    def __init__(self, name: str) -> None:
        self.name = x509.Name.build({"common_name": f"{name} {secrets.token_hex(4)}"})
        self.key = SigningKey.generate(NIST256p, hashfunc=sha256)
        self.public = keys.PublicKeyInfo.load(self.key.verifying_key.to_der())


def certify(hosts: Iterable[str]) -> Certificates:
    """For these names and IP addresses, with every extension that the strict checks of Python 3.13 ask for."""
    authority, server = _Party("crawler sandbox authority"), _Party("crawler sandbox")
    root = _sign(authority, authority, basic_constraints={"ca": True}, key_usage={"key_cert_sign", "crl_sign"})
    leaf = _sign(
        server,
        authority,
        basic_constraints={"ca": False},
        key_usage={"digital_signature"},
        extended_key_usage=["server_auth"],
        subject_alt_name=[_alternative_name(host) for host in hosts],
    )
    return Certificates(root, server.key.to_pem() + leaf)


def _alternative_name(host: str) -> Any:
    try:
        return x509.GeneralName("ip_address", str(ip_address(host)))
    except ValueError:
        return x509.GeneralName("dns_name", host)


def _sign(subject: _Party, issuer: _Party, **extensions: object) -> bytes:
    extensions["key_identifier"] = subject.public.sha1
    extensions["authority_key_identifier"] = {"key_identifier": issuer.public.sha1}
    now = datetime.now(UTC).replace(microsecond=0)
    body = x509.TbsCertificate(
        {
            "version": "v3",
            "serial_number": secrets.randbits(127) + 1,
            "signature": _ALGORITHM,
            "issuer": issuer.name,
            "validity": {
                "not_before": x509.Time("utc_time", now - timedelta(days=1)),
                "not_after": x509.Time("utc_time", now + _LIFE),
            },
            "subject": subject.name,
            "subject_public_key_info": subject.public,
            "extensions": [
                {"extn_id": name, "critical": name in ("basic_constraints", "key_usage"), "extn_value": value}
                for name, value in extensions.items()
            ],
        }
    )
    signature = issuer.key.sign_deterministic(body.dump(), sigencode=sigencode_der)
    whole = x509.Certificate({"tbs_certificate": body, "signature_algorithm": _ALGORITHM, "signature_value": signature})
    return bytes(pem.armor("CERTIFICATE", whole.dump()))
