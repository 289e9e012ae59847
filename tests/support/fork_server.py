"""A process that imports the package once, and forks a copy of itself for each `python -m crawler` that a test starts.

Imports are most of what a short command costs. A copy is a real process, with its own session, folder, environment
and streams. `tests.support.forks` is the other end: it sends one JSON request a line, and reads one answer a line.
This runs as a script, and imports nothing of the tests.
"""

import asyncio
import atexit
import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

CHILD = "crawler.engine.child"
LEFT_OUT = ("crawler.__main__", CHILD, "crawler.scrapy", "crawler.transport.browser")
"""Entry points, and what is large and seldom used."""
LIBRARIES = ("uvloop", "http.cookiejar")
"""Those that the package imports only as it needs them."""
_statuses, _exit_status = {}, []


def import_all(name):
    with suppress(ImportError):  # An extra is not installed.
        for module in pkgutil.iter_modules(getattr(import_module(name), "__path__", ()), f"{name}."):
            if module.name not in LEFT_OUT:
                import_all(module.name)


def poll(pid):
    """A child's exit status as `subprocess` gives it, or None while it runs."""
    if pid not in _statuses and (ended := os.waitpid(pid, os.WNOHANG))[0]:
        _statuses[pid] = os.waitstatus_to_exitcode(ended[1])
    return _statuses.get(pid)


def answer(number, value):
    os.write(1, json.dumps([number, value]).encode() + b"\n")


def serve():
    """Answer requests until there are no more. Returns only in a copy, with what it is to run."""
    while line := sys.stdin.buffer.readline():
        number, request = json.loads(line)
        if "poll" in request:
            answer(number, poll(request["poll"]))
        elif pid := os.fork():
            _statuses.pop(pid, None)  # The id may have been in use before.
        else:
            _statuses.clear()
            os.setsid()
            answer(number, os.getpid())
            return request
    sys.exit()


def become(module, words, env):
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = words
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        _exit_status.append(end.code)
        raise


def skip_teardown():
    """The last thing at exit. Freeing every module, page by shared page, would cost more than most commands."""
    if _exit_status and isinstance(_exit_status[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_exit_status[0])


class Spare:
    """A child that was forked before there were any threads, and waits to be one of the `--processes`."""

    def __init__(self, others):
        self._socket, theirs = socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            for spare in (self, *others):
                spare._socket.close()
            self._await_orders(theirs)
        theirs.close()

    @staticmethod
    def _await_orders(orders):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        with orders:
            env, descriptors, _, _ = socket.recv_fds(orders, 2**20, 1)
        if not env:
            os._exit(0)
        become(CHILD, [str(descriptors[0])], json.loads(env))

    def start(self, descriptors):
        with self._socket:
            socket.send_fds(self._socket, [json.dumps(dict(os.environ)).encode()], descriptors)
        return self

    async def wait(self):
        while (status := poll(self.pid)) is None:
            await asyncio.sleep(0.02)
        return status

    def kill(self):
        if poll(self.pid) is None:
            os.kill(self.pid, signal.SIGKILL)


def keep_spares(count):
    """The first `count` children are copies too. One that replaces a dead child is a new interpreter."""
    spares, start_anew = [], asyncio.create_subprocess_exec
    for _ in range(count):
        spares.append(Spare(spares))

    async def start(*command, **options):
        if spares and CHILD in command:
            return spares.pop().start(options["pass_fds"])
        return await start_anew(*command, **options)

    asyncio.create_subprocess_exec = start


def main():
    atexit.register(skip_teardown)
    import_all("crawler")
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    request = serve()
    for number, path in enumerate(request["streams"]):
        descriptor = os.open(path, os.O_WRONLY if number else os.O_RDONLY)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    sys.path[0] = os.getcwd()
    keep_spares(request["children"])
    become("crawler", request["words"], request["env"])


if __name__ == "__main__":
    main()
