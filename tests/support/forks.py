"""Start `python -m crawler` without its imports, as a copy of the fork server."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


def _children(words):
    """How many processes the command will start at first."""
    if "--processes" in words[:-1] and (count := words[words.index("--processes") + 1]).isdigit():
        return min(int(count), 8)
    return 3 if "demo" in words or "--every" in words else 0


class ForkServer:
    """Our end of fork_server.py, which starts when it is first needed."""

    def __init__(self, env):
        self._env, self._process = env, None
        self._lock, self._asked = threading.Lock(), 0

    def can_start(self, command, env):
        """Not another program, nor one whose interpreter would have started differently."""
        return command[1:3] == ["-m", "crawler"] and _start_up_variables(env) == _start_up_variables(self._env)

    def start(self, command, cwd, env, streams):
        words = command[3:]
        pid = self.ask(words=words, cwd=cwd, env=env, streams=streams, children=_children(words))
        return Fork(self, pid)

    def ask(self, **request):
        with self._lock:
            if not self._process:
                command = [sys.executable, Path(__file__).with_name("fork_server.py")]
                self._process = subprocess.Popen(
                    command, env=self._env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
                )
            # The number tells this answer from one that a test's timeout left unread.
            self._asked += 1
            self._process.stdin.write(json.dumps([self._asked, request], default=str).encode() + b"\n")
            self._process.stdin.flush()
            while (line := self._process.stdout.readline()).startswith(b"["):
                number, answer = json.loads(line)
                if number == self._asked:
                    return answer
            raise RuntimeError(f"The fork server failed:\n{(line + self.close()).decode()}")

    def close(self):
        """Returns whatever else it printed."""
        process, self._process = self._process, None
        return process.communicate()[0] if process else b""


class Fork:
    """A copy of the fork server, with as much of `Popen`'s interface as the tests use."""

    def __init__(self, server, pid):
        self._server, self.pid, self._status = server, pid, None

    def poll(self):
        if self._status is None:
            self._status = self._server.ask(poll=self.pid)
        return self._status

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("crawler", timeout)
            time.sleep(0.02)
        return self._status

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
