"""Commands that we advise the user to run, written so that they work when pasted into a shell."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from crawler.base.logs import redact_url

_STORE_COMMAND = re.compile(r"`(crawler (?:(?:jobs|proxies|export|fetch) [^`]+|status))`")
_STORE_FLAG = re.compile(r" --(?:config|redis|set) ")


def command(*words: str, flags: Sequence[str] = ()) -> str:
    """`crawler` and these words, quoted. `flags` come from `store_flags`."""
    return shlex.join(["crawler", *words, *flags])


def with_flags(message: str, flags: Sequence[str]) -> str:
    """Add the flags to the store commands in a message from a part that could not know them."""

    def complete(found: re.Match[str]) -> str:
        return found[0] if _STORE_FLAG.search(found[1]) else f"`{found[1]} {shlex.join(flags)}`"

    return _STORE_COMMAND.sub(complete, message) if flags else message


def store_flags(settings: Any, config: str | None = None, overrides: Mapping[str, Any] | None = None) -> list[str]:
    """The flags with which another command reaches the store of these settings. They never hold a password.

    `config` and `overrides` are what the command line gave. A URL with a password is left to the file or the variable
    that it came from. Only if it was typed does it appear, with *** to fill in.
    """
    flags = ["--config", os.path.abspath(config)] if config else []
    defaults, url = type(settings)(), settings.redis.url
    if url and (redact_url(url) == url or "redis.url" in (overrides or {})):
        flags += ["--redis", redact_url(url)]
    if settings.redis.namespace != defaults.redis.namespace:
        flags += ["--set", f"redis.namespace={settings.redis.namespace}"]
    if not url and settings.engine.state_dir != defaults.engine.state_dir:
        flags += ["--set", f"engine.state_dir={settings.engine.state_path.absolute()}"]
    return flags
