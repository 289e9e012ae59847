"""The manual's examples, and readers who type them into a terminal."""

import os
import re
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

from crawler.demo.practice import practice
from tests.support.runs import ROOT, Run, wait_until

PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
OWN_TESTS = {
    "install": r"python3 -m venv |pip install ",  # tests/packaging/test_wheel.py
    "demo": r"crawler demo",  # The same
    "scripts/test": r"scripts/test( |$)",  # tests/packaging/test_test_script.py
    "chaos": r"\.venv/bin/python scripts/chaos ",  # tests/resilience/test_chaos.py
}
"""Lines that need a checkout or an installation, and so are run by a test of their own."""
_ENDLESS = {"sandbox", "monitor", "serve", "--watch", "--cron", "--every", "--keep-alive"}
_READY = re.compile(r"The shop is open|Monitor: |Proxy: |Waiting for the next round")


class Example(NamedTuple):
    """A fenced block. One that is `live` names a real site or another host, and runs against a stand-in."""

    language: str
    live: bool
    text: str

    @property
    def file(self):
        """The name under which its first line says to save it."""
        named = re.match(r"# (\S+\.(?:py|toml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = (re.sub(r"(^|\s)# .*", "", line).strip() for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if line]


def examples(*pages):
    blocks = re.compile(r"^```(\w*)( live)?\n(.*?)^```", re.M | re.S)
    found = (block for page in pages or PAGES for block in blocks.findall(PAGES[page].read_text()))
    return [Example(language, bool(live), text) for language, live, text in found if language]


def commands(*pages):
    return [line for example in examples(*pages) if example.language == "sh" for line in example.commands]


def commands_for(test):
    """The manual's lines that belong to one of `OWN_TESTS`."""
    found = [line for line in commands() if re.match(OWN_TESTS[test], line)]
    assert found, f"the manual has no line for the {test} test"
    return found


def readers_commands(example):
    """The lines of an example that a reader types."""
    lines = example.commands if example.language == "sh" else []
    return [line for line in lines if not any(re.match(pattern, line) for pattern in OWN_TESTS.values())]


class Command(NamedTuple):
    """One line of shell, taken apart."""

    variables: dict
    words: list
    output: str | None
    background: bool

    @classmethod
    def parse(cls, line):
        words, variables, output = shlex.split(line.removesuffix("&")), {}, None
        while re.match(r"[A-Z_]+=", words[0]):
            variables.update([words.pop(0).split("=", 1)])
        if words[-2:-1] == [">"]:
            *words, _, output = words
        return cls(variables, words, output, line.endswith("&"))

    @property
    def endless(self):
        return self.words[0] == "crawler" and not _ENDLESS.isdisjoint(self.words)

    @property
    def listens(self):
        return self.words[:2] in (["crawler", "serve"], ["crawler", "monitor"])


class SimulatedReader:
    """Runs `crawler` commands in this process, on a virtual clock."""

    def __init__(self, cli, patch, cleanup):
        self.cli, self._patch, self._cleanup = cli, patch, cleanup

    def type(self, line):
        command = Command.parse(line)
        program, *words = command.words
        if words == ["sandbox"]:  # A simulated sandbox cannot be closed from within the loop.
            self._cleanup.enter_context(practice(self.cli.folder / "proxies.txt", print))
            return
        if program == "echo":
            self.cli.write(command.output, " ".join(words) + "\n")
            return
        assert program == "crawler", f"only a page that is read in real time can run {line!r}"
        with self._patch.context() as patch:
            for name, value in command.variables.items():
                patch.setenv(name, value)
            run = self.cli.start(*words, *(["--port", "0"] if command.listens else []))
            if command.endless or command.background:
                time.sleep(1)
                assert run.running, run.stderr
            else:
                run.wait(status=0)
        if command.endless and not command.background:
            run.stop()
        if command.output:
            self.cli.write(command.output, run.stdout)


class RealReader:
    """Gives each line to bash, or to the fork server if it can take it.

    `stand_ins` has what is typed in place of an address. `crawler serve` adds its free port for the usual one.
    """

    def __init__(self, cli, logs):
        self.cli, self._logs = cli, logs
        self.stand_ins, self.printed = {}, {}
        cli.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def localise(self, text):
        for written, ours in self.stand_ins.items():
            text = text.replace(written, ours)
        return text

    def _start(self, line):
        command, cli = Command.parse(line), self.cli
        if cli.forks and command.words[0] == "crawler" and not command.output:
            return cli.start(*command.words[1:], env=command.variables)
        script = re.sub(r"^crawler", "python -m crawler", re.sub(r"^curl", "curl --fail", line))
        logs = self._logs / str(len(cli.runs))
        cli.runs.append(Run(["bash", "-c", f"exec env {script}"], cli.folder, logs, cli.env, b""))
        return cli.runs[-1]

    def type(self, line):
        command = Command.parse(self.localise(line))
        if command.words[0] == "export":
            self.cli.env.update([command.words[1].split("=", 1)])
            return
        run = self._start(self.localise(line.removesuffix("&")) + (" --port 0" if command.listens else ""))
        if command.endless:
            wait_until(lambda: _READY.search(run.stdout + run.stderr) or not run.running, 90)
            assert run.running, run.stderr
        else:
            run.wait(status=0)
        if command.listens:
            self.stand_ins["127.0.0.1:9411"] = re.search(r"127\.0\.0\.1:\d+", run.stderr)[0]
        self.printed[line] = run.stdout
