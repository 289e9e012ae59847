"""The wheel, installed in an environment of its own, outside the checkout, by the manual's lines."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from tests.support.manual import commands_for
from tests.support.runs import ROOT, clean_environment

pytestmark = pytest.mark.timeout(500)
BROUGHT = {"serve": ["cryptography"], "browser": ["playwright"], "all": ["apprise", "psycopg", "xlsxwriter"]}
"""What each extra in the manual must bring, that those before it do not."""


def run(*command, cwd=None):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    # pip may need the proxy that the tests otherwise keep out.
    environment |= {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_is_whole_and_works_on_its_own(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("crawler-*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = (path for path in (ROOT / "crawler").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {path.relative_to(ROOT).as_posix() for path in sources} <= names
    assert {name.partition("/")[0] for name in names if ".dist-info" not in name} == {"crawler"}

    (home := tmp_path / "home").mkdir()
    make_environment, *installs = commands_for("install")
    python = run("bash", "-c", f"{make_environment} && command -v python", cwd=tmp_path).strip()
    assert python == str(tmp_path / ".venv/bin/python")

    def install(target):
        """The wheel stands for the clone, `.`, which pip would build again for each line."""
        target = f"{wheel}{target.removeprefix('.')}"
        if find_spec("uv"):  # .ci/run installs with it, so it has every dependency at hand.
            run(sys.executable, "-m", "uv", "pip", "install", "-q", "--python", python, target)
        else:
            run(python, "-m", "pip", "install", "-q", "--no-compile", target)

    install(".")
    command = tmp_path / ".venv/bin/crawler"
    listed = json.loads(run(command, "list", "--json", cwd=home))
    assert {spider["name"] for spider in listed} == {"avito", "ozon", "products", "wildberries"}
    for line in commands_for("demo"):
        run(command, *shlex.split(line)[1:], cwd=home)

    targets = {re.search(r"\[(.*)]", line)[1]: shlex.split(line)[2:] for line in installs}
    assert targets.keys() == BROUGHT.keys()
    for extra, modules in BROUGHT.items():
        install(*targets[extra])
        run(python, "-c", f"import importlib.util as u; assert all(map(u.find_spec, {modules}))", cwd=home)
