"""The sandbox's thread, and its sockets on loopback."""

import asyncio
import contextlib
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from crawler.base.errors import UsageError

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
# The second byte of an address says what it is for.
SITES, PROXIES, GATEWAY, ROTATING = range(4)
BLOCK_SIZE = 250 * 256


def address(block: int, index: int) -> str:
    subnet, host = divmod(index % BLOCK_SIZE, 250)
    return f"127.{block}.{subnet}.{host + 1}"


def has_many_addresses() -> bool:
    """Linux answers on all of 127.0.0.0/8, macOS only on 127.0.0.1."""
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind((address(PROXIES, 0), 0))
        return True
    return False


def allow_open_files(listeners: int) -> None:
    """Raise the soft limit, which can be as low as 256, to fit the listeners and their traffic."""
    if sys.platform == "win32":
        return
    import resource

    # A request in flight holds three sockets here.
    wanted, least = listeners * 4 + 4096, listeners + 128
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        if hard < least:
            raise UsageError(
                f"The sandbox needs {least} open files and the limit is {hard}. "
                "Use fewer proxies or sites, or raise `ulimit -Hn`."
            )
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.SelectorEventLoop()
    import uvloop

    return uvloop.new_event_loop()


class Network:
    """An event loop in a thread, with the tasks and connections that must end with it."""

    def __init__(self) -> None:
        self.loop = _new_loop()
        self.transports: set[asyncio.Transport] = set()
        self.many_addresses = has_many_addresses()
        # With one address, the exit that a connection stands for, by its (source, target) ports.
        self.exits_by_port: dict[tuple[int, int], str] = {}
        self.listeners: list[Listener] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self.loop.run_forever, name="sandbox", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], T]) -> T:
        """Run `function` in the sandbox's thread, from any thread, and wait for it."""
        if threading.current_thread() is self._thread:
            return function()

        async def run() -> T:
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self.loop).result()

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self.loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._finish(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    async def _finish(self) -> None:
        for listener in self.listeners:
            listener.close()
        while self._tasks or self.transports:
            # A task that is cancelled before its first step would leave its socket open.
            await asyncio.sleep(0)
            for task in self._tasks:
                task.cancel()
            while self.transports:
                self.transports.pop().abort()
            await asyncio.sleep(0.001)
        await self.loop.shutdown_asyncgens()


class Listener:
    """A port that can be shut and reopened at once, also from a handler. Use it in the loop's thread."""

    def __init__(
        self,
        network: Network,
        host: str,
        factory: Callable[[], asyncio.Protocol],
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._network, self._factory, self._tls = network, factory, tls
        self.host, self.port = host, 0
        self.listening = False
        self._socket = self._bind()
        self.port = self._socket.getsockname()[1]
        network.listeners.append(self)
        self.open()

    def open(self) -> None:
        if not self.listening:
            self._socket.listen(1024)
            self._network.loop.add_reader(self._socket.fileno(), self._accept)
            self.listening = True

    def shut(self) -> None:
        """Refuse connections, but keep the port, so that nobody else is given it."""
        self.close()
        self._socket = self._bind()

    def close(self) -> None:
        if self.listening:
            self._network.loop.remove_reader(self._socket.fileno())
            self.listening = False
        self._socket.close()

    def _bind(self) -> socket.socket:
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.setblocking(False)
        bound.bind((self.host, self.port))
        return bound

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            # All that wait, as one per turn of a busy loop would delay their arrival times.
            while True:
                self._network.spawn(self._serve(self._socket.accept()[0]))

    async def _serve(self, accepted: socket.socket) -> None:
        try:
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._network.loop.connect_accepted_socket(self._factory, accepted, ssl=self._tls)
        except OSError:  # The client left, or did not trust the certificate.
            accepted.close()
