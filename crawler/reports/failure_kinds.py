"""Grouping failed requests by their cause, though each reason may quote its own page."""

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from crawler.reports.records import FailedRequest

_EXCEPTION = re.compile(r"\w+(?:Error|Exception)(?=: |$)")
_FRAME = re.compile(r'^  File "(?!.*(?:site-packages|/lib/python\d))(?:.*[/\\])?(.*)", line (\d+)', re.MULTILINE)
_TRIES = re.compile(r"; tried \d+ times$")
# A status is a cause, and any other number a detail.
_DETAIL = re.compile(r"""\w+://\S+|(?<!\w)'[^']*'|"[^"]*"|(?<!\S)\S*[@#]\S+|(?<!status )(?<!^)\b\d[\d.,:]*\b""")
_LONGEST = 200


class FailureKind(NamedTuple):
    """Requests that failed for one cause."""

    key: str
    requests: list[FailedRequest]
    """Newest first."""

    @property
    def name(self) -> str:
        """Their reason, if they all have the same; else what they have in common."""
        reason = self.requests[0].reason
        return reason if all(request.reason == reason for request in self.requests) else self.key

    @property
    def description(self) -> str:
        name, reason = self.name, self.requests[0].reason
        return name if name == reason else f"{name}, as in: {reason}"


def kind_of(failed: FailedRequest) -> str:
    """For an exception, its type and the line that raised it. Else the reason, less its URLs, quotes and numbers."""
    raised = (failed.traceback or "").partition("In the errback:")[0]
    if frames := _FRAME.findall(raised):
        file, line = frames[-1]
        return f"{failed.reason.partition(':')[0][:_LONGEST]} at {file}:{line}"
    if exception := _EXCEPTION.match(failed.reason):
        return exception[0]
    return _DETAIL.sub("…", _TRIES.sub("", failed.reason)[:_LONGEST])


def by_kind(failures: Iterable[FailedRequest]) -> list[FailureKind]:
    """The commonest first."""
    groups: dict[str, list[FailedRequest]] = {}
    for failed in sorted(failures, key=attrgetter("at"), reverse=True):
        groups.setdefault(kind_of(failed), []).append(failed)
    return sorted((FailureKind(*group) for group in groups.items()), key=lambda kind: -len(kind.requests))
