"""Saying where in the user's code an exception arose."""

import sysconfig
import traceback
from pathlib import Path

_PACKAGE = str(Path(__file__).parent.parent)


def origin_of_error(error: BaseException) -> str:
    """`file:line` of the innermost frame that is neither ours nor a library's; empty if all are ours."""
    libraries = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<")
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE + "/")
    ]
    # A spider may itself be installed among the libraries. It is then the first frame that we called.
    outside = [frame for frame in frames if not frame.filename.startswith((libraries[0] + "/asyncio", "<"))]
    own = [frame for frame in frames if not frame.filename.startswith(libraries)] or outside[:1]
    return f"{own[-1].filename}:{own[-1].lineno}" if own else ""


def describe_error(error: BaseException) -> str:
    """An exception's type, message and origin, on one line."""
    origin = origin_of_error(error)
    return f"{type(error).__name__}: {error}" + (f" ({origin})" if origin else "")
