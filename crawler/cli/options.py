"""The options that several commands share, and the settings that they stand for."""

import argparse
import re
from typing import Any

from crawler.base.errors import UsageError
from crawler.base.logs import hide_secret_arguments, redact_argument

_MOST_PROCESSES = 1024
_SETTINGS = {
    "redis": "redis.url",
    "proxies": "proxies.sources",
    "direct": "proxies.direct",
    "concurrency": "engine.concurrency",
    "cache": "cache.enabled",
    "notify": "notify.urls",
    "log_format": "log.format",
    "log_level": "log.level",
}


class _Collect(argparse.Action):
    """Gathers --set from before and after each command word; a subparser's namespace starts empty."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, _: Any = None
    ) -> None:
        vars(namespace).setdefault(f"set {parser.prog}", []).append(value)


def add_common(parser: argparse.ArgumentParser, defaults: bool = False) -> None:
    group = parser.add_argument_group("options of every command")
    default: Any = None if defaults else argparse.SUPPRESS
    group.add_argument("--redis", metavar="URL", default=default, help="the shared store; without it, ./.crawler/")
    group.add_argument("--config", metavar="FILE", default=default, help="settings; by default ./crawler.toml")
    group.add_argument("--set", "-s", metavar="KEY=VALUE", action=_Collect, help="one setting; may be repeated")
    group.add_argument("--json", action="store_true", default=default, help="report as JSON")
    group.add_argument("--log-format", choices=("text", "json"), default=default, help="of the logs on stderr")
    group.add_argument("--log-level", choices=("debug", "info", "warning", "error"), default=default)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-a", dest="arguments", metavar="KEY=VALUE", action="append", default=[], help="an argument for the spider"
    )


def add_route(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--proxies", metavar="FILE|URL", action="append", help="a proxy list; - is standard input")
    parser.add_argument("--direct", action="store_true", default=None, help="use no proxy")


def add_outputs(parser: argparse.ArgumentParser) -> None:
    kinds = ".jsonl, .jsonl.gz, .json, .csv, .xlsx, .db, postgresql://..., history:prices.db, or - for standard output"
    parser.add_argument("-o", "--output", metavar="FILE", action="append", default=[], help=f"append items to {kinds}")
    parser.add_argument(
        "-O", "--overwrite", metavar="FILE", action="append", default=[], help="the same, emptied first"
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def process_count(text: str) -> int:
    if positive(text) > _MOST_PROCESSES:
        raise argparse.ArgumentTypeError(f"{text} is more than {_MOST_PROCESSES}")
    return int(text)


def redact_word(word: str) -> str:
    """A word of the command line, as an error may quote it."""
    # In a URL for --notify, any part may be the token.
    if service := re.match(r"((?:[\w.-]+=)?(?!(?:http|redis|socks|postgres|sqlite|unix))\w+://).", word):
        return f"{service[1]}***"
    named = re.fullmatch(r"([\w.-]+)=(.*)", word, re.DOTALL)
    return f"{named[1]}={redact_argument(named[1], named[2])}" if named else str(redact_argument("", word))


def pairs(words: list[str], flag: str) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise UsageError(f"{flag} takes KEY=VALUE, and got {redact_word(word)!r}.")
    given = {key.strip(): value for key, _, value in (word.partition("=") for word in words)}
    hide_secret_arguments(given)
    return given


def overrides_of(args: argparse.Namespace) -> dict[str, Any]:
    given = vars(args)
    overrides: dict[str, Any] = pairs(
        [word for key in sorted(given) if key.startswith("set ") for word in given[key]], "--set"
    )
    return overrides | {setting: given[flag] for flag, setting in _SETTINGS.items() if given.get(flag) is not None}
