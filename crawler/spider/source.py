"""A digest of a spider's code, by which a job can tell that it has been edited."""

import sys
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path


def code_digest(spider: object) -> str:
    """Covers the files of its class and of the user's own base classes. Empty if it has no file."""
    names = dict.fromkeys(cls.__module__ for cls in type(spider).__mro__)
    sources = []
    for name in names:
        path = getattr(sys.modules.get(name), "__file__", None)
        if path and (not name.startswith("crawler.") or name == type(spider).__module__):
            with suppress(OSError):
                sources.append(Path(path).read_bytes().replace(b"\r\n", b"\n"))
    return blake2b(b"\0".join(sources), digest_size=8).hexdigest() if sources else ""
