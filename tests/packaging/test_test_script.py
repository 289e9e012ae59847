"""The manual's lines for scripts/test, in a miniature checkout whose programs only say how they were called."""

import shutil
import subprocess

import pytest

from tests.support.manual import commands_for
from tests.support.runs import ROOT

CHECKS = ["ruff check", "ruff format", "mypy", "lint-imports", "python -m pytest"]


@pytest.fixture
def type_in(tmp_path):
    """Types a line, with one call made to fail. Gives the ended process and the calls."""
    programs = {f".venv/bin/{check.split()[0]}": "" for check in CHECKS}
    for name, answer in (programs | {"scripts/environment": "", ".venv/bin/redis-server": "Redis v=7.0.0"}).items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        call = f'call="{path.name} $*"; echo "$call" >>calls; echo {answer}'
        path.write_text(f'#!/bin/sh\n{call}\ncase $call in "$FAILING"*) exit 1; esac\n')
        path.chmod(0o755)
    shutil.copy(ROOT / "scripts/test", tmp_path / "scripts")

    def type_in(line, failing="nothing"):
        command = ["bash", "-c", f"FAILING='{failing}' {line}"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done, (tmp_path / "calls").read_text().splitlines()

    return type_in


@pytest.mark.parametrize("line", sorted(set(commands_for("scripts/test"))))
def test_it_runs_every_check_or_with_arguments_only_pytest(type_in, line):
    done, calls = type_in(line)
    assert (done.returncode, calls[0]) == (0, "environment dev"), done.stderr
    made = [call for call in calls if call.startswith(tuple(CHECKS))]
    if arguments := line.partition(" ")[2]:
        assert made == [f"python -m pytest {arguments}"]
        assert (ROOT / arguments.split()[0]).exists()
    else:
        assert [sum(call.startswith(check) for call in made) for check in CHECKS] == [1] * len(CHECKS)


@pytest.mark.parametrize("check", CHECKS)
def test_any_check_that_fails_is_named_and_fails_the_whole(type_in, check):
    done, _ = type_in("scripts/test", failing=check)
    assert (done.returncode, check in done.stderr) == (1, True)
