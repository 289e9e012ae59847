"""The peers' own environment, so that their dependencies never change the product's."""

import subprocess
import sys
import tomllib
from pathlib import Path

from benchmarks.children import ROOT, BenchError

_VENV = ROOT / ".tools" / "bench"


def install_peers() -> Path:
    """The Python that has the `bench` dependency group."""
    group = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["dependency-groups"]["bench"]
    python, stamp = _VENV / "bin" / "python", _VENV / ".installed"
    if not (python.exists() and stamp.exists() and stamp.read_text() == repr(group)):
        print(f"Installing the peers into {_VENV} ...", file=sys.stderr)
        for command in ([sys.executable, "-m", "venv", _VENV], [python, "-m", "pip", "install", "--quiet", *group]):
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise BenchError("The peers could not be installed. Mend what is said above, or use --no-peers.")
        stamp.write_text(repr(group))
    return python


def peer_versions(python: Path) -> dict[str, str]:
    names = ("scrapy", "scrapy-playwright", "scrapy-redis", "scrapy-rotating-proxies", "crawlee")
    code = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    return dict(zip(names, subprocess.check_output([python, "-c", code, *names], text=True).split(), strict=True))
