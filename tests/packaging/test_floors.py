"""Every dependency has a lowest version, at which scripts/test-lowest can pin it."""

import runpy
import tomllib

from tests.support.runs import ROOT

lowest = runpy.run_path(str(ROOT / "scripts" / "test-lowest"))["lowest"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_a_requirement_is_pinned_to_its_floor():
    assert lowest("redis[hiredis]>=8.0,<9; python_version >= '3.11'") == "redis==8.0; python_version >= '3.11'"
    declared = [
        *PROJECT["dependencies"],
        *(line for extra in PROJECT["optional-dependencies"].values() for line in extra),
    ]
    assert all("==" in lowest(line) for line in declared if not line.startswith("crawler["))


def test_the_default_install_does_without_cryptography():
    assert not [line for line in PROJECT["dependencies"] if line.startswith(("trustme", "cryptography"))]
