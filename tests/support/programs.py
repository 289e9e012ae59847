"""Find a server program, give it a port and keep it running for a test."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.runs import ROOT, end_group, wait_until

# Below the range of outgoing connections, so none takes the port of a server that is restarting.
PORTS = range(10_000, 30_000)

_claims = os.open(Path(tempfile.gettempdir(), f"crawler-tests-{os.getuid()}.ports"), os.O_CREAT | os.O_RDWR)
_taken = set()


def need(program):
    """The path of a program. Without it the test is skipped, or fails when CI=true."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ.get("PATH", os.defpath), ROOT / ".tools/bin", "/usr/sbin", *postgres]
    if path := shutil.which(program, path=os.pathsep.join(map(str, folders))):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{program} is not installed; add it to .ci/run")
    pytest.skip(f"{program} is not installed")


def free_port():
    """A port that nothing listens on, and that no other test process gets while this one lives."""
    for _ in range(1000):
        port = random.SystemRandom().choice(PORTS)
        if port in _taken:
            continue
        try:
            fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        _taken.add(port)
        return port
    raise RuntimeError(f"no free port in {PORTS}")


class Program:
    """A server process with a port and a folder of its own. A context manager."""

    def __init__(self):
        self.port = free_port()
        self._temporary = tempfile.TemporaryDirectory(prefix="crawler-test-")
        self.folder = Path(self._temporary.name)
        self.process = None

    def command(self):
        raise NotImplementedError

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        if self.running:
            return self
        command = [str(word) for word in self.command()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True)
        try:
            wait_until(lambda: not self.running or self.ready(), what=f"{command[0]} to start")
            assert self.running, f"{command[0]} did not start:\n{self.log}"
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Shut down cleanly."""
        self.thaw()
        # nginx with no master process misses a signal that comes just before it goes to sleep.
        for _ in range(15):
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(2)
        assert not self.running, f"{self.command()[0]} did not stop"

    def kill(self):
        """kill -9."""
        if self.running:
            end_group(self.process)

    def restart(self):
        """Stop cleanly if it still runs, and start again on the same port."""
        self.stop()
        return self.start()

    def freeze(self):
        """Keep the connections open and answer nothing, until `thaw`."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        self._temporary.cleanup()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.close()
