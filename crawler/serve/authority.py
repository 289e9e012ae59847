"""This installation's certificate authority, which signs a certificate for each host that is intercepted.

Clients trust its key for every site. So it uses `cryptography`, whose signing takes constant time, and not the
pure-Python code that makes the sandbox's throw-away certificates.
"""

import os
import ssl
import stat
import tempfile
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from secrets import token_hex

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from crawler.base.errors import UsageError

CERTIFICATE, KEY = "serve-ca.pem", "serve-ca.key"

_AUTHORITY_LIFE, _HOST_LIFE = timedelta(days=3650), timedelta(days=30)
_HOSTS_KEPT = 1000
_Key = ec.EllipticCurvePrivateKey


class Authority:
    """Made in `folder` on first use. Processes that start together end up with the same one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.certificate_path = folder, (folder / CERTIFICATE).absolute()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (folder / KEY).exists():
                self._create()
            self._key, self._certificate = self._load()
            self._publish()
        except OSError as error:
            raise UsageError(f"Cannot keep the authority in {folder} (engine.state_dir): {error.strerror}.") from None
        self._host_key = ec.generate_private_key(ec.SECP256R1())
        self._context = lru_cache(_HOSTS_KEPT)(self._make_context)

    def context_for(self, host: str) -> ssl.SSLContext:
        """For the server's end of a connection to `host`. It is made anew each day, so it never expires."""
        return self._context(host, date.today())

    def _create(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"crawler serve authority {token_hex(4)}")
        certificate = (
            _builder(name, key, name, key, _AUTHORITY_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_usage(signs_certificates=True), critical=True)
            .sign(key, SHA256())
        )
        # A temporary file is its owner's alone, and a link makes it appear whole or not at all.
        with tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file, suppress(FileExistsError):
            file.write(_pem(key, certificate))
            os.link(file.name, self._folder / KEY)

    def _load(self) -> tuple[_Key, x509.Certificate]:
        path = self._folder / KEY
        anew = f"Delete it to get a new authority, and give your clients the new {CERTIFICATE}."
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise UsageError(f"Other users have access to {path}. If none can have read it, `chmod 600` it. {anew}")
        try:
            data = path.read_bytes()
            key, certificate = load_pem_private_key(data, None), x509.load_pem_x509_certificate(data)
        except (ValueError, TypeError):
            raise UsageError(f"{path} is damaged. {anew}") from None
        if not isinstance(key, _Key) or certificate.not_valid_after_utc < datetime.now(UTC):
            raise UsageError(f"{path} has expired, or is not of our making. {anew}")
        return key, certificate

    def _publish(self) -> None:
        pem, path = self._certificate.public_bytes(Encoding.PEM), self.certificate_path
        if not path.exists() or path.read_bytes() != pem:
            draft = path.with_suffix(f".{token_hex(4)}")
            draft.write_bytes(pem)
            draft.replace(path)

    def _make_context(self, host: str, day: date) -> ssl.SSLContext:
        try:
            alternative: x509.GeneralName = x509.IPAddress(ip_address(host))
        except ValueError:
            alternative = x509.DNSName(host)
        certificate = (
            _builder(_name(host[-64:]), self._host_key, self._certificate.subject, self._key, _HOST_LIFE)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_usage(signs_certificates=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([alternative]), critical=False)
            .sign(self._key, SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # `ssl` reads a key only from a file.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(_pem(self._host_key, certificate))
            context.load_cert_chain(file.name)
        return context


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _builder(name: x509.Name, key: _Key, issuer: x509.Name, signer: _Key, life: timedelta) -> x509.CertificateBuilder:
    """With the key identifiers that strict clients, such as Python 3.13, ask for."""
    now, public = datetime.now(UTC), key.public_key()
    return (
        x509.CertificateBuilder(issuer, name, public, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not signs_certificates,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _pem(key: _Key, certificate: x509.Certificate) -> bytes:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)
