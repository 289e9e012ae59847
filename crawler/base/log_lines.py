"""How a log entry is written: as a line for people, or as a line of JSON."""

import json
import os
import re
from datetime import UTC, datetime
from typing import Any

_DIM, _BOLD, _RED, _GREEN, _YELLOW, _CYAN = 2, 1, 31, 32, 33, 36
_LEVEL_STYLES = {"warning": _YELLOW, "error": _RED}


def json_line(level: str, entry: dict[str, Any]) -> str:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps(entry | {"level": level, "timestamp": now, "pid": os.getpid()}, ensure_ascii=False)


def text_line(level: str, entry: dict[str, Any], *, colours: bool) -> str:
    """The time, the level, the event and its fields. A traceback follows on lines of its own."""

    def styled(text: str, style: int) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if colours else text

    fields = {key: printable(value) for key, value in entry.items()}
    traceback = fields.pop("exception", None)
    parts = [
        styled(f"{datetime.now():%H:%M:%S}", _DIM),
        f"[{styled(level.ljust(9), _LEVEL_STYLES.get(level, _GREEN))}]",
        styled(fields.pop("event").ljust(30), _BOLD),
    ]
    if "logger" in fields:
        parts.append(f"[{fields.pop('logger')}]")
    parts += [f"{styled(key, _CYAN)}={_quoted(value)}" for key, value in fields.items()]
    return " ".join(parts).rstrip(" ") + (f"\n{traceback}" if traceback else "")


def printable(value: Any) -> Any:
    """Scraped text must not reach a terminal as escape sequences."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", value) if isinstance(value, str) else value


def _quoted(value: Any) -> str:
    """A single word stands bare."""
    return value if isinstance(value, str) and not re.search(r"""[ \t\n="']""", value) else repr(value)
