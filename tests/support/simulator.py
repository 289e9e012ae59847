"""The real commands and the real sandbox on one event loop whose clock is virtual, so that waiting takes no time.

`SimulatedCli` stands in for `Cli`: each "process" is a task. Sockets, TLS and the embedded store are real. Whenever
nothing is left to do, the clock jumps to the next timer, and `time.sleep` in a test runs the loop for that long.
It cannot show what needs real processes or a real clock: signals, kills, Redis, a browser, or CPU time.
"""

import asyncio
import contextlib
import io
import json
import os
import random
import signal
import sys
import time
from contextvars import ContextVar, copy_context
from importlib import import_module

import pytest

from crawler.base.errors import CrawlerError
from crawler.base.logs import configure_logs
from crawler.cli import _parser
from crawler.cli.options import overrides_of
from crawler.engine.running.stopping import Stopper
from crawler.sandbox import network
from crawler.settings import load_settings
from tests.support.runs import Cli
from tests.support.virtual_time import VirtualLoop, on_the_clock_of

_running = ContextVar("running", default=None)


class _Stream:
    """Sends what a simulated process prints to its own buffer."""

    def __init__(self, name):
        self._name, self._real = name, getattr(sys, name)

    def __getattr__(self, attribute):
        return getattr(run.streams[self._name] if (run := _running.get()) else self._real, attribute)


class SimulatedRun:
    """One command, with the part of `Run`'s interface that needs no process."""

    def __init__(self, loop, words):
        self._loop, self._words = loop, words
        self.streams = {
            name: io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for name in ("stdout", "stderr")
        }
        self.stoppers = []
        args = _parser(words).parse_args(words)
        count, args.processes = getattr(args, "processes", 1), 1
        self._tasks = [loop.create_task(self._main(args), context=copy_context()) for _ in range(count)]

    def __repr__(self):
        return f"<SimulatedRun {' '.join(self._words)}: status {self.status}>"

    async def _main(self, args):
        _running.set(self)
        try:
            if "prepare" in args:
                args.prepare(args)
            settings = load_settings(config=args.config, overrides=overrides_of(args), checked="spider" not in args)
            configure_logs(settings.log)
            return await import_module(f"crawler.cli.{args.command}").main(args, settings)
        except CrawlerError as error:
            print(f"crawler: {error}", file=sys.stderr)
            return error.exit_status
        except asyncio.CancelledError:
            return 128 + signal.SIGTERM

    @property
    def running(self):
        return not all(task.done() for task in self._tasks)

    @property
    def status(self):
        return None if self.running else max(task.result() for task in self._tasks)

    @property
    def stdout(self):
        return self.streams["stdout"].buffer.getvalue().decode()

    @property
    def stderr(self):
        return self.streams["stderr"].buffer.getvalue().decode()

    def json(self):
        """With several processes, the first one's summary."""
        return json.JSONDecoder().raw_decode(self.stdout)[0]

    def wait(self, timeout=300.0, status=None):
        self._loop.run_until_complete(asyncio.wait(self._tasks, timeout=timeout))
        assert not self.running, f"{self} did not end in {timeout} s\n{self.stderr[-4000:]}"
        assert status in (None, self.status), f"{self}, expected {status}\n{self.stderr[-4000:]}"
        return self

    def stop(self):
        """As SIGTERM would."""
        for stopper in self.stoppers:
            stopper.ask(128 + signal.SIGTERM)
        for task in () if self.stoppers else self._tasks:
            task.cancel()
        self.wait()


class SimulatedCli(Cli):
    def __init__(self, folder, logs, loop):
        super().__init__(folder, logs)
        self._loop = loop

    def start(self, *words, env=None, cwd=None):
        os.chdir(cwd or self.folder)
        os.environ["SSL_CERT_FILE"] = (self.env | (env or {}))["SSL_CERT_FILE"]
        # pytest puts its own streams back between a fixture and its test.
        for name in ("stdout", "stderr"):
            if not isinstance(getattr(sys, name), _Stream):
                setattr(sys, name, _Stream(name))
        self.runs.append(SimulatedRun(self._loop, [str(word) for word in words]))
        return self.runs[-1]

    def close(self):
        for run in self.runs:
            run.stop()
            print(f"{run}\n{run.stderr[-4000:]}", file=sys.stderr)


def _network_on(loop):
    class Network(network.Network):
        def __init__(self):
            self.loop, self.many_addresses = loop, network.has_many_addresses()
            self.transports, self.exits_by_port, self.listeners, self._tasks = set(), {}, [], set()

        def call(self, function):
            return function()

        def close(self):
            loop.run_until_complete(self._finish())

    return Network


@contextlib.contextmanager
def simulation(folder, logs, seed=0):
    """A `SimulatedCli`. Until the block ends, every sandbox and every clock is the simulation's."""
    import_module("crawler.engine.scheduled")
    loop, epoch = VirtualLoop(), time.time()
    random.seed(seed)

    with on_the_clock_of(loop), pytest.MonkeyPatch.context() as patch, contextlib.closing(loop):
        patch.setattr(time, "monotonic", loop.time)
        patch.setattr(time, "time", lambda: epoch + loop.time())
        patch.setattr(time, "time_ns", lambda: int((epoch + loop.time()) * 1e9))
        patch.setattr(time, "sleep", lambda seconds: loop.run_until_complete(asyncio.sleep(seconds)))
        patch.setattr("crawler.sandbox.sandbox.Network", _network_on(loop))
        patch.setattr(loop, "shutdown_asyncgens", lambda: asyncio.sleep(0))
        patch.setattr(Stopper, "listen", lambda stopper: _running.get().stoppers.append(stopper))
        patch.setattr(Stopper, "hung", lambda stopper: None)
        patch.setenv("SSL_CERT_FILE", "")
        patch.chdir(folder)
        cli = SimulatedCli(folder, logs, loop)
        try:
            yield cli
        finally:
            try:
                cli.close()
            finally:
                for name in ("stdout", "stderr"):
                    setattr(sys, name, getattr(getattr(sys, name), "_real", getattr(sys, name)))
