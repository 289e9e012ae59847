"""The processes that one of ours has started, read from /proc."""

from contextlib import suppress
from pathlib import Path


def _stat(pid):
    """The state and the parent."""
    state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    return state, int(parent)


def descendants(root):
    """The command line of each, by its id."""
    children = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (folder / "cmdline").read_text(errors="replace")
            children.setdefault(_stat(folder.name)[1], []).append((int(folder.name), command))
    found, parents = {}, [root]
    while parents:
        for pid, command in children.get(parents.pop(), ()):
            found[pid] = command
            parents.append(pid)
    return found


def is_frozen(pid):
    """Whether a SIGSTOP has taken effect. Without /proc, it is taken to have."""
    return not Path("/proc").exists() or _stat(pid)[0] == "T"


def is_running(pid):
    with suppress(OSError):
        return _stat(pid)[0] != "Z"
    return False
