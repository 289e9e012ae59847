"""Read each place that settings come from into a flat list of entries."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from crawler.base.errors import UsageError
from crawler.base.textfiles import read_text
from crawler.settings.keys import ANY, catalogue, find

DEFAULT_FILE = "crawler.toml"
_PREFIX = "CRAWLER_"
_CONFIG_VARIABLE = "CRAWLER_CONFIG"
# What Kubernetes sets for each service whose name begins with "crawler".
_SERVICE_VARIABLE = re.compile(r"_(SERVICE_HOST|SERVICE_PORT\w*|PORT|PORT_\d+_\w+)$")


class Entry(NamedTuple):
    """One setting as it was given: its dotted name, its value, and where that came from."""

    name: str
    value: Any
    origin: str


def from_mapping(values: Mapping[str, Any], origin: str, prefix: str = "") -> Iterator[Entry]:
    """Keys may be dotted or nested. None means "not given", as for a flag that was left out."""
    if not isinstance(values, Mapping):
        raise UsageError(f"{origin} must be a dict such as {{'site.rate': 5}}, not {type(values).__name__}.")
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from from_mapping(value, origin, f"{prefix}{name}.")
        elif value is not None:
            yield Entry(f"{prefix}{name}", value, origin)


def from_file(config: str | None, environ: Mapping[str, str]) -> Iterator[Entry]:
    """The file that was named, which must exist, or else the default one if it does."""
    path = config or environ.get(_CONFIG_VARIABLE) or (os.path.exists(DEFAULT_FILE) and DEFAULT_FILE)
    if not path:
        return
    # Text copied from a web page is often spaced with no-break spaces.
    text = read_text(path).replace("\xa0", " ")
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. {_toml_advice(text, str(error))}") from None
    yield from from_mapping(values, str(path))


def from_environment(environ: Mapping[str, str]) -> Iterator[Entry]:
    """An empty variable counts as unset, since that is what Compose makes of an undefined one."""
    for variable, value in sorted(environ.items()):
        if not variable.startswith(_PREFIX) or variable == _CONFIG_VARIABLE or not value.strip():
            continue
        if name := _setting_of(variable):
            yield Entry(name, value, f"the variable {variable}")
        elif not _SERVICE_VARIABLE.search(variable):
            _refuse_if_mistyped(variable)


def _setting_of(variable: str) -> str | None:
    spelt = variable.removeprefix(_PREFIX).lower()
    for key in catalogue():
        pattern = "__?".join("(.+?)" if part == ANY else part for part in key)
        if match := re.fullmatch(pattern, spelt):
            own_name = re.sub("_+", ".", "".join(match.groups()))
            name = ".".join(key).replace(ANY, own_name)
            return name if find(name) else None
    return None


def _refuse_if_mistyped(variable: str) -> None:
    known = ["CONFIG", *("_".join(key).upper() for key in catalogue() if ANY not in key)]
    spelt = variable.removeprefix(_PREFIX).upper().replace("__", "_")
    if guesses := get_close_matches(spelt, known, n=1, cutoff=0.82):
        raise UsageError(f"The variable {variable} is not a setting. Did you mean {_PREFIX}{guesses[0]}?")


def _toml_advice(text: str, error: str) -> str:
    """The likely cause. The line itself is never shown: it may hold a password."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if "twice" in error or "overwrite" in error:
        return "Give each section and each setting once."
    if line.lstrip().startswith("```"):
        return "Remove the Markdown fence (```) around the settings."
    if re.search("[“”„«»‘’]", line):
        return 'Replace the typographic quotes with plain ones (").'
    if "\\" in line:
        return "Put a path with backslashes in single quotes."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "Write true and false in lower case."
    return 'Write name = value, with text and units in quotes (timeout = "30s") and # before a comment.'
