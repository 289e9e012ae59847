"""Run the command line as a real process, and wait for things with a deadline."""

import asyncio
import contextlib
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def wait_until(predicate, timeout=60.0, what=None):
    """Poll `predicate` and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or predicate}"
        time.sleep(0.02)
    return value


async def eventually(predicate, timeout=60.0, what=None):
    """`wait_until` for a test whose event loop has to keep running."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or predicate}"
        await asyncio.sleep(0.02)
    return value


def read_jsonl(path):
    """Every item of a JSON Lines file, which may be gzipped. A torn line is an error."""
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    assert not data or data.endswith(b"\n"), f"{path} ends in a torn line: {data[-80:]!r}"
    return [json.loads(line) for line in data.splitlines()]


def clean_environment():
    """This environment, without settings or proxies that the developer may have exported."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("CRAWLER_") and not name.lower().endswith("_proxy")
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every process that a test starts compiles the package anew.
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests/support/absent")])
    return env | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}


def end_group(process):
    """Kill a process that was started in a session of its own, and all that it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Run:
    """One process. Its output goes to files, so a full pipe can never stall it."""

    def __init__(self, command, cwd, logs, env, stdin, forks=None):
        self.command = command
        self._in, self._out, self._err = (logs.with_suffix(end) for end in (".in", ".out", ".err"))
        self._in.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with self._in.open("rb") as source, self._out.open("wb") as out, self._err.open("wb") as err:
            if forks and forks.can_start(command, env):
                self.process = forks.start(command, cwd, env, [self._in, self._out, self._err])
            else:
                self.process = subprocess.Popen(
                    command, cwd=cwd, env=env, stdin=source, stdout=out, stderr=err, start_new_session=True
                )
        self.pid = self.process.pid

    def __repr__(self):
        return f"<Run {' '.join(self.command[1:])}: status {self.status}>"

    @property
    def status(self):
        """The exit status, or None while it runs."""
        return self.process.poll()

    @property
    def running(self):
        return self.status is None

    @property
    def stdout(self):
        return self._out.read_text(encoding="utf-8", errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(encoding="utf-8", errors="replace")

    def json(self):
        return json.loads(self.stdout)

    def items(self):
        return read_jsonl(self._out)

    def wait(self, timeout=90.0, status=None):
        """Wait for the exit and return this run. With `status`, any other is a failure."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        assert not self.running, f"{self} did not end in {timeout} s\n{self.stderr[-4000:]}"
        assert status in (None, self.status), f"{self}, expected {status}\n{self.stderr[-4000:]}"
        return self

    def signal(self, number, group=False):
        """Signal the process, or with `group` its children too, as a terminal's Ctrl-C does."""
        if group:
            os.killpg(self.pid, number)
        else:
            self.process.send_signal(number)

    def stop(self):
        """SIGTERM, and kill -9 if that is not enough."""
        self.signal(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.kill()

    def kill(self):
        """kill -9 of this process alone, so that a test can look for orphans."""
        self.process.kill()
        self.process.wait()


class Cli:
    """Starts `python -m crawler` in one folder, and ends whatever is left of it."""

    def __init__(self, folder, logs, forks=None):
        """Without `forks`, a `ForkServer`, each command is a new interpreter."""
        self.folder, self.forks = folder, forks
        # Reading the system's certificates is a sixth of a process's start, and loopback needs none of them.
        (no_certificates := logs / "none.pem").touch()
        self.env = clean_environment() | {"SSL_CERT_FILE": str(no_certificates)}
        self.runs = []
        self._logs = logs

    def start(self, *words, env=None, cwd=None, stdin=b""):
        return self.python("-m", "crawler", *words, env=env, cwd=cwd, stdin=stdin)

    def run(self, *words, timeout=90.0, status=None, **options):
        return self.start(*words, **options).wait(timeout, status)

    __call__ = run

    def python(self, *words, env=None, cwd=None, stdin=b""):
        """Start the interpreter with any words, for a user's own script."""
        command = [sys.executable, *map(str, words)]
        logs = self._logs / str(len(self.runs))
        self.runs.append(Run(command, cwd or self.folder, logs, self.env | (env or {}), stdin, self.forks))
        return self.runs[-1]

    def together(self, count):
        """No process begins to crawl until this many have joined, so a short job cannot end without a slow starter."""
        (place := self._logs / f"meeting-{len(self.runs)}").mkdir()
        self.env |= {"MEETING_PLACE": str(place), "MEETING_SIZE": str(count)}

    def write(self, name, text):
        """Write a spider or a config file into the folder, dedented, and return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        # Python would take an edit of the same size, within the same second, for the version that it has compiled.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        return path

    def items(self, name):
        return read_jsonl(self.folder / name)

    def close(self):
        for run in self.runs:
            end_group(run.process)
            # pytest shows this only for a test that failed.
            print(f"{run}\n{run.stderr[-4000:]}", file=sys.stderr)
