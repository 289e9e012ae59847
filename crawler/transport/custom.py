"""Loads a user's own `Transport`, and adapts it to the form that the engine drives."""

import asyncio
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from crawler.base.errors import LimitExceeded, UsageError
from crawler.proxies import Proxy
from crawler.settings.schema import Settings
from crawler.transport.base import FetchError, Transport, Trip
from crawler.transport.blame import proxy_answer, without_password
from crawler.transport.decoding import too_large
from crawler.transport.messages import forwards, split_url
from crawler.transport.trips import check_url, handing_on
from crawler.web import Request, Response


class AdaptedTransport:
    exact = False
    """The request leaves some time after `trip.clear()`: the transport may still have to connect."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport = transport
        self._timeout = settings.engine.timeout
        self._limits = settings.limits

    async def exchange(self, request: Request, proxy: Proxy | None, trip: Trip) -> Response:
        origin, _ = split_url(request.url)
        check_url(request.url, origin, self._limits, trip)
        await trip.clear()
        trip.count(len(request.url) + len(request.body) + _size(request.headers.items()))
        with handing_on(trip):
            response = await self._fetch(request, proxy)
        trip.count(len(response.body) + _size(response.headers.items()))
        if len(response.body) > self._limits.body:
            raise too_large(self._limits.body)
        forwarded = proxy and forwards(proxy, origin)
        if forwarded and (failure := proxy_answer(response.status, response.headers)):
            raise failure
        response.request, response.max_size = request, self._limits.body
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
            # Clients name their errors alike: ProxyError, ProxyConnectionError, ClientHttpProxyError.
            proxys_own = proxy and "proxy" in type(error).__name__.lower()
            reason = without_password(f"{type(error).__name__}: {error}", proxy)[:300]
            failure = FetchError(reason, "gateway" if proxys_own else "network")
        else:
            if isinstance(response, Response):
                return response
            kind = type(response).__name__
            failure = FetchError(f"the transport's fetch() returned {kind}, not a Response", "request")
        # Raised out here so that it has no context: the original error may hold the password.
        raise failure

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
