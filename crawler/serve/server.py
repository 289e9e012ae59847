"""Listening for clients, and keeping their number within bounds."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from crawler.base.aio import stop
from crawler.base.errors import CrawlerError, UsageError
from crawler.base.logs import get_logger, hide_secret
from crawler.download.clients import open_client_downloader
from crawler.serve.connection import Connection
from crawler.serve.conversation import Proxy
from crawler.serve.refusals import Refusal, try_later
from crawler.serve.reporting import ServeJob
from crawler.serve.sender import ServeSender
from crawler.serve.tunnels import Tunnels
from crawler.settings import Settings
from crawler.web.urls import is_loopback

if TYPE_CHECKING:
    from crawler.serve.authority import Authority

_FILES_PER_CLIENT = 4
"""Its own, one to an exit, one kept alive, and one for a client that is being turned away."""
log = get_logger()


class Listening(NamedTuple):
    """A proxy that is taking clients."""

    url: str
    job: str
    certificate: str | None
    """With interception, the file that clients must trust."""
    running: asyncio.Task[None]
    """It ends only with an error that the proxy cannot go on after."""


class _Clients:
    """The open connections."""

    def __init__(self, proxy: Proxy, most: int) -> None:
        self._proxy, self._most = proxy, most
        self._admitted = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def attend(self, client: Connection) -> None:
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            with suppress(ConnectionError, TimeoutError):
                await self._talk(client)
            await client.close()
        finally:
            client.abort()
            self._tasks.discard(task)

    async def _talk(self, client: Connection) -> None:
        if self._admitted >= self._most:
            reason = f"there are {self._most} connections already (serve.connections, and `ulimit -n`)"
            client.write(try_later(reason, 1, "connection_limit_reached").message(keep_alive=False))
            return
        self._admitted += 1
        try:
            await self._proxy.talk(client)
        except (ConnectionError, TimeoutError):
            raise
        except Exception as error:
            log.exception("A request ended in an error of the proxy's own")
            reason = str(error) if isinstance(error, CrawlerError) else "see the proxy's log"
            client.write(Refusal(502, "proxy_internal_error", reason).message(keep_alive=False))
        finally:
            self._admitted -= 1

    async def drop(self) -> None:
        await stop(*self._tasks)


@asynccontextmanager
async def serve(
    settings: Settings, host: str, port: int, *, token: str | None = None, intercept: bool = False
) -> AsyncIterator[Listening]:
    """Run the proxy for the length of the block. Port 0 is any that is free."""
    _check_exposure(host, token)
    hide_secret(token)
    authority = _open_authority(settings) if intercept else None
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(open_client_downloader(settings, "serve", ServeSender))
        job, tunnels = ServeJob(pool), Tunnels(pool)
        private = is_loopback(host) or settings.network.allow_private
        proxy = Proxy(pool, job, tunnels, token=token, authority=authority, allow_private=private)
        clients = _Clients(proxy, _room_for(settings.serve.connections))
        server = await _bind(clients, host, port, settings.engine.timeout)
        stack.callback(server.close)
        await job.join()
        stack.push_async_callback(job.leave)
        running = asyncio.create_task(pool.client.do(job.run()))
        stack.push_async_callback(stop, running)
        stack.push_async_callback(tunnels.close)
        stack.push_async_callback(clients.drop)
        stack.callback(server.close)
        await server.start_serving()
        url = f"http://{f'[{host}]' if ':' in host else host or '0.0.0.0'}:{server.sockets[0].getsockname()[1]}"
        yield Listening(url, job.name, str(authority.certificate_path) if authority else None, running)


def _check_exposure(host: str, token: str | None) -> None:
    if token is not None and not token.strip():
        raise UsageError("The token is empty. Give it a value, or leave it out for a proxy on loopback.")
    if not token and not is_loopback(host):
        raise UsageError(
            f"Other machines could reach a proxy on {host or 'every address'}, so it needs a token. "
            "Set CRAWLER_SERVE_TOKEN or --token, or use --host 127.0.0.1."
        )


def _open_authority(settings: Settings) -> "Authority":
    try:
        from crawler.serve.authority import Authority
    except ImportError:
        raise UsageError("--intercept needs the serve extra: pip install 'crawler[serve]'") from None
    return Authority(settings.engine.state_path)


def _room_for(connections: int) -> int:
    """As many of them as the limit on open files allows, once it is raised as far as it may be."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections * _FILES_PER_CLIENT + 100
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return connections
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    return max(1, min(connections, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 100) // _FILES_PER_CLIENT))


async def _bind(clients: _Clients, host: str, port: int, timeout: float) -> asyncio.Server:
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Use 1 to 65535, or 0 for any that is free.")
    try:
        return await asyncio.get_running_loop().create_server(
            lambda: Connection(clients.attend, timeout), host, port, backlog=1024, start_serving=False
        )
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from None
