"""Makes Chromium trust the authorities in SSL_CERT_FILE.

On Linux, Chromium takes extra authorities only from the NSS database in its home folder. It cannot run without NSS's
library, so that library writes the database, and no other tool has to be installed.
"""

import ctypes
import os
import re
import shutil
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from crawler.base.errors import UsageError

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_TRUSTED_FOR_SERVERS = b"CP,,"
_MEMORY = "/dev/shm"
_POINTER = ctypes.c_void_p
_NSS_LOCK = threading.Lock()
"""NSS has one open database for the whole process."""


def trust_in(home: Path, bundle: Path) -> None:
    """Write a database under `home` that trusts each certificate in `bundle`."""
    # NSS syncs each certificate, which on a disk takes seconds for a whole bundle.
    with TemporaryDirectory(dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None) as folder:
        _write_database(Path(folder), bundle)
        shutil.copytree(folder, home / ".pki" / "nssdb")


def _write_database(folder: Path, bundle: Path) -> None:
    nss, smime = ctypes.CDLL("libnss3.so"), ctypes.CDLL("libsmime3.so")
    for function in (nss.PK11_GetInternalKeySlot, nss.CERT_GetDefaultCertDB, smime.CERT_DecodeCertFromPackage):
        function.restype = _POINTER
    with _NSS_LOCK:
        _check(nss.NSS_InitReadWrite(b"sql:" + bytes(folder)), bundle)
        slot, database = _POINTER(nss.PK11_GetInternalKeySlot()), _POINTER(nss.CERT_GetDefaultCertDB())
        try:
            trust = (ctypes.c_uint * 3)()
            _check(nss.PK11_InitPin(slot, None, b"") or nss.CERT_DecodeTrustString(trust, _TRUSTED_FOR_SERVERS), bundle)
            for number, pem in enumerate(_PEM.findall(bundle.read_bytes())):
                certificate = _POINTER(smime.CERT_DecodeCertFromPackage(pem, len(pem)))
                _check(not certificate, bundle)
                failed = nss.PK11_ImportCert(slot, certificate, ctypes.c_ulong(0), b"authority %d" % number, 0)
                failed = failed or nss.CERT_ChangeCertTrust(database, certificate, trust)
                nss.CERT_DestroyCertificate(certificate)
                _check(failed, bundle)
        finally:
            nss.PK11_FreeSlot(slot)
            nss.NSS_Shutdown()


def _check(failed: int, bundle: Path) -> None:
    if failed:
        raise UsageError(f"the browser cannot take the certificates in SSL_CERT_FILE ({bundle}); check the file")
