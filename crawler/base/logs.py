"""Logs on stderr that never show a password, and the live status line that they share a terminal with."""

import os
import re
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, Protocol
from urllib.parse import quote

DEBUG, INFO, WARNING, ERROR = 10, 20, 30, 40
_LEVELS = {"debug": DEBUG, "info": INFO, "warning": WARNING, "error": ERROR}
_ERASE_LINE = "\r\x1b[K"

_MASK = "***"
# Shorter secrets occur by chance in ordinary words and numbers, and masking them there gives them away.
_SHORTEST_SECRET = 6
# Filed under their first characters, so that scrubbing costs the same however many there are.
_secret_lengths: dict[str, tuple[int, ...]] = {}
_secrets: set[str] = set()

# A password may hold any character, but `host:8080/@name` is a port and a path.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^\s/:\[]{0,256}:(?!\d{1,5}[/?#])\S{0,512}@")
_BARE_CREDENTIALS = re.compile(r"""(?<![^\s'"(\[=,])(?!mailto:)[^\s/:'"(\[=,]{1,256}:(?!//)\S{1,512}@""")
_SECRET_PARAMETER = re.compile(r"(?i)([?&;][\w.-]*(?:pass|pwd|secret|token|key|auth|sig)[\w.-]*=)[^&\s]*")
_SECRET_NAME = re.compile(
    r"(?<!by)pass(?!enger|es$)|pwd|secret|token|cookie|auth(?!or(?!i[sz]))|credential"
    r"|((^|[_-]|api|access|private)key|(?-i:Key))s?$",
    re.IGNORECASE,
)
_PROXY_LINE = re.compile(r"^((?:\w+://)?[\w.-]+:\d+:)[^\s:/]+:\S+")


def hide_secret(text: str | None) -> None:
    """Have `scrub`, and so every log line, mask this text from now on."""
    if text and len(text) >= _SHORTEST_SECRET:
        for spelling in {text, quote(text, safe="", errors="replace")} - _secrets:
            _secrets.add(spelling)
            start = spelling[:_SHORTEST_SECRET]
            lengths = {len(spelling), *_secret_lengths.get(start, ())}
            _secret_lengths[start] = tuple(sorted(lengths, reverse=True))


def scrub(text: str) -> str:
    """The text without any `user:password@` and without the secrets given to `hide_secret`."""
    if _secrets:
        text = _mask_secrets(text)
    if "@" in text:
        text = _BARE_CREDENTIALS.sub(f"{_MASK}@", _URL_CREDENTIALS.sub(f"{_MASK}@", text))
    return text


def redact_url(url: str) -> str:
    """The URL as it may be shown: no credentials, in front of the host or in the query."""
    scheme, slashes, rest = url.partition("://")
    if not slashes:
        scheme, rest = "", url
    rest = _SECRET_PARAMETER.sub(rf"\1{_MASK}", rest)
    # Only on the web is an @ after the host common; elsewhere it ends a password with a slash in it.
    plain_host = re.match(r"(\[[^\]]*\]|[^:@/?#]*)(:\d+)?[/?#]", rest)
    if "@" in rest and not (plain_host and scheme.lower() in ("http", "https")):
        rest = f"{_MASK}@{rest.rpartition('@')[2]}"
    return _mask_secrets(scheme + slashes + rest)


def redact_argument(name: str, value: Any) -> Any:
    """A named value as it may be shown: masked if its name suggests a secret, and else without credentials."""
    if _SECRET_NAME.search(name) and value and value is not True:
        return _MASK
    if isinstance(value, Mapping):
        return {key: redact_argument(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_argument(name, item) for item in value]
    if not isinstance(value, str):
        return value
    return _PROXY_LINE.sub(rf"\1{_MASK}", redact_url(value) if "://" in value else scrub(value))


def redact_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: redact_argument(name, value) for name, value in arguments.items()}


def hide_secret_arguments(arguments: Mapping[str, Any]) -> None:
    for name, value in arguments.items():
        if isinstance(value, str) and _SECRET_NAME.search(name):
            hide_secret(value)


def _mask_secrets(text: str) -> str:
    pieces = []
    shown_from = 0
    for at in range(len(text) - _SHORTEST_SECRET + 1):
        for length in _secret_lengths.get(text[at : at + _SHORTEST_SECRET], ()):
            if text[at : at + length] in _secrets:
                if at >= shown_from:
                    pieces += [text[shown_from:at], _MASK]
                shown_from = max(shown_from, at + length)
                break
    return "".join(pieces) + text[shown_from:]


def _scrub_value(value: Any, depth: int = 0) -> Any:
    """Scrub before rendering, because a renderer's escapes would disguise a secret."""
    if value is None or isinstance(value, int | float):
        return value
    if depth < 5 and isinstance(value, Mapping):
        return {scrub(str(key)): _scrub_value(item, depth + 1) for key, item in value.items()}
    if depth < 5 and isinstance(value, list | tuple | set):
        return [_scrub_value(item, depth + 1) for item in value]
    return scrub(str(value) or repr(value) if isinstance(value, BaseException) else str(value))


class _Stderr:
    """What this process's log lines and status line have in common."""

    def __init__(self) -> None:
        self.level = INFO
        self.format: str | None = None
        self.status = ""
        # Re-entrant, because a signal handler may log in the middle of a line.
        self.lock = threading.RLock()

    def is_terminal(self) -> bool:
        try:
            return self.format != "json" and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        except (AttributeError, ValueError):
            return False

    def write(self, lines: str) -> None:
        # A closed stderr must not stop a crawl.
        with self.lock, suppress(AttributeError, OSError, ValueError):
            # Erase even with no status of our own: it may be the parent process's.
            sys.stderr.write(_ERASE_LINE + lines + self.status if self.is_terminal() else lines)
            sys.stderr.flush()


_stderr = _Stderr()


class LogOptions(Protocol):
    """The `log` section of the settings."""

    @property
    def level(self) -> str: ...

    @property
    def format(self) -> str: ...


def configure_logs(options: LogOptions) -> None:
    """Set the level and format of this package's loggers, old and new. Nobody else's are touched."""
    _stderr.level = _LEVELS[options.level]
    _stderr.format = options.format


def logs_are_json() -> bool:
    return _stderr.format == "json"


class Logger:
    """A structlog-style logger that imports structlog, which is slow, only for its first line.

    Until `configure_logs` is called, a program that has configured structlog itself gets the events.
    """

    __slots__ = ("_context",)

    def __init__(self, context: dict[str, Any]) -> None:
        self._context = context

    def bind(self, **fields: Any) -> "Logger":
        return Logger(self._context | fields)

    @property
    def is_debugging(self) -> bool:
        """Ask before working out the fields of a debug line, so that it costs nothing when it is off."""
        return _stderr.level <= DEBUG

    def debug(self, event: object, /, *args: Any, **fields: Any) -> None:
        if _stderr.level <= DEBUG:
            self._emit("debug", event, args, fields)

    def info(self, event: object, /, *args: Any, **fields: Any) -> None:
        if _stderr.level <= INFO:
            self._emit("info", event, args, fields)

    def warning(self, event: object, /, *args: Any, **fields: Any) -> None:
        if _stderr.level <= WARNING:
            self._emit("warning", event, args, fields)

    def error(self, event: object, /, *args: Any, **fields: Any) -> None:
        self._emit("error", event, args, fields)

    critical = error

    def exception(self, event: object, /, *args: Any, **fields: Any) -> None:
        self._emit("error", event, args, {"exc_info": True} | fields)

    def _emit(self, level: str, event: object, args: tuple[Any, ...], fields: dict[str, Any]) -> None:
        import structlog

        entry = self._context | fields | {"event": _interpolate(str(event), args)}
        entry = _scrub_value(structlog.processors.format_exc_info(None, level, entry))
        if _stderr.format is None and structlog.is_configured():
            getattr(structlog.get_logger("crawler"), level)(**entry)
            return
        now = datetime.now(UTC)
        if _stderr.format == "json":
            entry |= {"level": level, "timestamp": now.isoformat(timespec="milliseconds"), "pid": os.getpid()}
        else:
            entry = {key: printable(value) for key, value in entry.items()}
            entry |= {"level": level, "timestamp": f"{now.astimezone():%H:%M:%S}"}
        colours = _stderr.is_terminal() and not os.environ.get("NO_COLOR")
        _stderr.write(_renderer(_stderr.format, colours)(None, level, entry) + "\n")


def get_logger(name: str | None = None, /, **context: Any) -> Logger:
    """A logger that adds `context` to each of its lines."""
    return Logger(context if name is None else {"logger": name} | context)


def _interpolate(event: str, args: tuple[Any, ...]) -> str:
    try:
        # As in `logging`, a lone dict fills in `%(name)s`.
        return event % (args[0] if len(args) == 1 and isinstance(args[0], dict) else args) if args else event
    except (TypeError, ValueError, KeyError):
        return " ".join(map(str, (event, *args)))


def printable(value: Any) -> Any:
    """Scraped text must not reach a terminal as escape sequences."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", value) if isinstance(value, str) else value


@cache
def _renderer(format: str | None, colours: bool) -> Callable[..., Any]:
    import structlog

    if format == "json":
        return structlog.processors.JSONRenderer(ensure_ascii=False)
    # The default traceback shows local variables, and with them passwords.
    return structlog.dev.ConsoleRenderer(
        colors=colours, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
    )


class StatusLine:
    """One line of progress that stays below the logs on a terminal. Elsewhere it shows nothing."""

    @property
    def enabled(self) -> bool:
        return _stderr.is_terminal()

    def show(self, text: str) -> None:
        if self.enabled:
            # A line that wraps cannot be erased.
            self._draw(printable(" ".join(scrub(text).splitlines()))[: _terminal_width() - 1])

    def clear(self) -> None:
        if _stderr.status:
            self._draw("")

    def _draw(self, text: str) -> None:
        with _stderr.lock:
            _stderr.status = text
            _stderr.write("")


def _terminal_width() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (OSError, ValueError):
        return 80
