"""One request, or one raw tunnel, through one exit. Nothing here retries, follows a redirect or keeps a cookie.

A new transport implements `Transport` (`base.py`), and the setting `engine.transport` names it. `open_transport` makes
the choice, and `client.py` is the default. Rendered pages go to `browser/` instead.
"""

from crawler.settings.schema import Settings
from crawler.transport.addresses import is_private_host
from crawler.transport.base import Fault, FetchError, PacedTransport, Transport, Trip
from crawler.transport.cache import HttpCache
from crawler.transport.client import IDEMPOTENT, HttpTransport
from crawler.transport.sources import read_source, source_label
from crawler.transport.tunnel import Dialer
from crawler.transport.vendors import vendor_answer

__all__ = [
    "IDEMPOTENT",
    "Dialer",
    "Fault",
    "FetchError",
    "HttpCache",
    "HttpTransport",
    "PacedTransport",
    "Transport",
    "Trip",
    "is_private_host",
    "open_transport",
    "read_source",
    "source_label",
    "vendor_answer",
]


def open_transport(settings: Settings) -> PacedTransport:
    """The default transport, or the one that `engine.transport` names."""
    if settings.engine.transport:
        from crawler.transport.custom import load_transport

        return load_transport(settings.engine.transport, settings)
    return HttpTransport(settings)
