"""A process under measurement: its CPU time and its memory, as the kernel counts them."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_PATIENCE = 1200
_POLL = 0.02


class BenchError(Exception):
    """A run went wrong, so it has no figure."""


class Child:
    def __init__(self, name: str, command: Sequence[object], folder: Path, env: Mapping[str, str]) -> None:
        self.name = name
        self.status: int | None = None
        self.peak_rss = 0.0
        """In MB. It is sampled, since the figure in rusage starts from the parent's."""
        self._final_cpu = 0.0
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        own = {k: v for k, v in os.environ.items() if not re.search("^(CRAWLE|SCRAPY)|_PROXY$", k.upper())}
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self._process = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env={**own, "PYTHONPATH": str(ROOT), **env},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self._proc = Path(f"/proc/{self._process.pid}")

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def output(self) -> str:
        return self._out.read_text()

    def cpu(self) -> float:
        """User and system seconds so far, of all its threads."""
        if not self.running():
            return self._final_cpu
        user, system = (self._proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def running(self) -> bool:
        if self.status is None:
            if peak := re.search(r"VmHWM:\s*(\d+)", (self._proc / "status").read_text()):
                self.peak_rss = int(peak[1]) * 1024 / 1e6
            ended, status, usage = os.wait4(self._process.pid, os.WNOHANG)
            if ended:
                self.status = self._process.returncode = os.waitstatus_to_exitcode(status)
                self._final_cpu = usage.ru_utime + usage.ru_stime
        return self.status is None

    def run_until(self, reached: Callable[[], object], every: float = _POLL) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not reached():
            if not self.running() and not reached():
                raise self.failure(f"ended too soon, with status {self.status}")
            if time.monotonic() > deadline:
                raise self.failure(f"took over {_PATIENCE} s")
            time.sleep(every)

    def run_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.run_until(lambda: time.monotonic() >= end)

    def finish(self, status: int = 0) -> None:
        self.run_until(lambda: not self.running())
        if self.status != status:
            raise self.failure(f"ended with status {self.status}")

    def stop(self) -> None:
        """End a crawl as a service manager would."""
        if self.running():
            os.kill(self._process.pid, signal.SIGTERM)
        self.finish(128 + signal.SIGTERM)

    def kill(self) -> None:
        if self.running():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self.status = self._process.wait()

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.name} {what}. Its log ends:\n{self._err.read_text(errors='replace')[-2000:]}")
