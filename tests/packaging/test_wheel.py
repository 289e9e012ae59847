"""The wheel, installed in an environment of its own, outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from tests.support.runs import ROOT, clean_environment

pytestmark = pytest.mark.timeout(500)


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

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    if find_spec("uv"):  # .ci/run installs with it, so it has every dependency at hand.
        run(sys.executable, "-m", "uv", "pip", "install", "-q", "--python", tmp_path / "env/bin/python", wheel)
    else:
        run(
            sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "-q", "--no-compile", wheel
        )
    (home := tmp_path / "home").mkdir()
    command = tmp_path / "env/bin/crawler"
    listed = json.loads(run(command, "list", "--json", cwd=home))
    assert {spider["name"] for spider in listed} == {"avito", "ozon", "products", "wildberries"}
    run(command, "demo", "--spider", "wildberries", cwd=home)
