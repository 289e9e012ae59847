"""Install the checkout into .venv, unless that is done. Run by scripts/environment; needs only Python."""

import fcntl
import hashlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP_INSTALL = (PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    try:
        return subprocess.run(command, capture_output=quiet).returncode == 0
    except OSError:
        return False


def make_environment() -> bool:
    if Path(sys.prefix).resolve() != VENV.resolve():  # scripts/environment prefers it, if it works.
        return succeeds(sys.executable, "-m", "venv", "--clear", VENV)
    # An environment that uv made has no pip.
    return succeeds(PYTHON, "-m", "pip", "--version", quiet=True) or succeeds(PYTHON, "-m", "ensurepip")


def requirements(project: str, groups: list[str]) -> list[str]:
    """pip's arguments. Groups are spelt out, as the pip that comes with Python 3.11 has no --group."""
    if not groups:
        return ["--editable", str(ROOT)]
    table = tomllib.loads(project)
    known = table["dependency-groups"]
    if unknown := [group for group in groups if group not in known]:
        sys.exit(f"pyproject.toml has no dependency group {unknown[0]!r}. It has: {', '.join(known)}.")
    extras = ",".join(table["project"]["optional-dependencies"])
    return ["--editable", f"{ROOT}[{extras}]", *(line for group in groups for line in known[group])]


def installed_with_uv(arguments: list[str]) -> bool:
    """Only on request, since uv does not read pip's configuration."""
    return (
        bool(os.environ.get("INSTALL_WITH_UV"))
        and succeeds(*PIP_INSTALL, "uv", quiet=True)
        and succeeds(PYTHON, "-m", "uv", "pip", "install", "--quiet", "--python", PYTHON, *arguments)
    )


def install(groups: list[str]) -> None:
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    # The path counts too: an editable install breaks when the checkout moves.
    state = hashlib.sha256(f"{ROOT}\n{project}".encode()).hexdigest()
    stamps = [VENV / f".installed-{name}" for name in ("project", *groups)]
    if PYTHON.exists() and all(stamp.exists() and stamp.read_text() == state for stamp in stamps):
        return
    arguments = requirements(project, groups)
    print(f"Installing into {VENV} ...", flush=True)
    if not make_environment():
        sys.exit("Python could not make a virtual environment. On Debian and Ubuntu, install python3-venv.")
    if not (installed_with_uv(arguments) or succeeds(*PIP_INSTALL, *arguments)):
        sys.exit("pip could not install the dependencies. Mend what it says above, and run this again.")
    for stamp in stamps:
        stamp.write_text(state)


if __name__ == "__main__":
    # Several crawls are often started at once, and two pips must not write one environment.
    fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_EX)
    install(sys.argv[1:])
