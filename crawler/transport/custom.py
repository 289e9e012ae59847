"""Loads a user's own `Transport`, and adapts it to the `PacedTransport` that the downloader calls."""

import asyncio
import importlib
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from crawler.base.errors import LimitExceeded, UsageError
from crawler.base.logs import get_logger
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.answers import too_large
from crawler.transport.base import FetchError, Transport, Trip
from crawler.transport.errors import proxy_answer, without_password
from crawler.transport.messages import forwards, limits_for, split_url
from crawler.transport.trips import handing_on
from crawler.web import Request, Response

# Mistakes in the transport's own code, which no retry will mend.
_BUGS = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, NotImplementedError, RecursionError, SyntaxError, TypeError),
)
_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), f"{Path(__file__).parents[1]}{os.sep}", "<")


class AdaptedTransport:
    """A user's transport, with the limits, the address rule and the translation of errors that ours has."""

    exact = False
    """The request leaves some time after `trip.clear()`: the transport may still have to connect."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport = transport
        self._timeout = settings.engine.timeout
        self._limits = settings.limits
        self._reported: set[str] = set()

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        origin, _ = split_url(request.url, self._limits.url, trip.allow_private)
        await trip.clear()
        trip.count(len(request.url) + len(request.body) + _size(request.headers.items()))
        with handing_on(trip):
            response = await self._fetch(request, proxy)
        trip.count(len(response.body) + _size(response.headers.items()))
        if len(response.body) > (limit := limits_for(request, self._limits).body):
            raise too_large(limit)
        forwarded = proxy and forwards(proxy, origin)
        if forwarded and (failure := proxy_answer(response.status, response.headers)):
            raise failure
        response.request, response.max_size = request, limit
        return response

    async def _fetch(self, request: Request, proxy: Proxy | None) -> Response:
        try:
            async with asyncio.timeout(self._timeout):
                response: object = await self._transport.fetch(request, proxy)
        except FetchError as error:
            failure = FetchError(without_password(error.reason, proxy), error.fault, sent=error.sent)
        except LimitExceeded as error:
            failure = FetchError(without_password(str(error), proxy), "request")
        except TimeoutError:
            failure = FetchError(f"timed out: no answer in engine.timeout ({self._timeout:g} s)")
        except Exception as error:
            failure = self._translate(error, proxy)
        else:
            if isinstance(response, Response):
                return response
            kind = type(response).__name__
            failure = FetchError(f"the transport's fetch() returned {kind}, not a Response", "request")
        # Raised out here so that it has no context: the original error may hold the password.
        raise failure

    def _translate(self, error: Exception, proxy: Proxy | None) -> FetchError:
        reason = without_password(f"{type(error).__name__}: {error}", proxy)[:300]
        if not isinstance(error, _BUGS):
            # Clients name their errors alike: ProxyError, ProxyConnectionError, ClientHttpProxyError.
            return FetchError(reason, "gateway" if proxy and "proxy" in type(error).__name__.lower() else "network")
        # The user's last line, not a library's. Its text is not shown, as it may hold a key.
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((one for one in reversed(frames) if not one.filename.startswith(_LIBRARIES)), frames[-1])
        place = f"{frame.filename}, line {frame.lineno}"
        reason = f"the transport has a bug at {place}: {reason}"
        if place not in self._reported:
            self._reported.add(place)
            get_logger().error("Requests fail until the transport is corrected", cause=reason)
        return FetchError(reason, "request")

    async def close(self) -> None:
        if (close := getattr(self._transport, "close", None)) and inspect.isawaitable(closing := close()):
            await closing


def _size(headers: Iterable[tuple[str, str]]) -> int:
    return sum(len(name) + len(value) + 4 for name, value in headers)


def load_transport(spec: str, settings: Settings) -> AdaptedTransport:
    """`spec` is `module:Class` or `file.py:Class`."""
    source, _, name = spec.rpartition(":" if ":" in spec else ".")
    if not source or not name.isidentifier() or name == "py":
        raise UsageError(f"engine.transport is {spec!r}; write module:Class or file.py:Class")
    try:
        factory = getattr(_import(source), name)
        transport = factory(settings) if _takes_settings(factory) else factory()
    except Exception as error:
        raise UsageError(f"engine.transport: cannot load {spec}: {type(error).__name__}: {error}") from error
    if not inspect.iscoroutinefunction(getattr(transport, "fetch", None)):
        raise UsageError(f"engine.transport: {spec} needs a method `async def fetch(self, request, proxy)`")
    return AdaptedTransport(transport, settings)


def _takes_settings(factory: Any) -> bool:
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    if first is None or first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return False
    return first.name == "settings" or first.default is first.empty


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        # The `crawler` command, unlike `python -m crawler`, does not look in the current folder.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return importlib.import_module(source)
    path = Path(source).expanduser()
    spec = importlib.util.spec_from_file_location(f"crawler_transport_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
