"""The commands that a report on one job advises, ready to paste."""

import os
from collections.abc import Sequence

from msgspec import json

from crawler.base.commands import command
from crawler.base.logs import redact_arguments
from crawler.reports.records import SERVE, JobInfo


class Advice:
    """Builds one job's commands. `flags` lead to its store. Without `info`, its spider and pool are unknown."""

    def __init__(self, name: str, info: JobInfo | None = None, flags: Sequence[str] = ()) -> None:
        self._name, self._info, self._flags = name, info, flags
        self._pool = ["--set", f"proxies.pool={info.pool}"] if info and info.pool != "default" else []

    def jobs(self, action: str, *options: str) -> str:
        if self._name.startswith("-"):
            return command("jobs", action, *options, *self._flags, "--", self._name)
        return command("jobs", action, self._name, *options, flags=self._flags)

    def proxies(self, *words: str) -> str:
        return command("proxies", *words, *self._pool, flags=self._flags)

    def run(self) -> str:
        """What resumes the job. The store has neither its outputs nor its settings, and secrets show as ***."""
        if not (info := self._info):
            return ""
        if info.spider == SERVE:
            return command("serve", *self._pool, flags=self._flags)
        # The file is where the job was created. Another host has to find the spider by its name.
        spider = info.spec if os.path.isfile(info.spec.rpartition(":")[0]) else info.spider
        words = [f"--job={self._name}"] if self._name.startswith("-") else ["--job", self._name]
        for key, value in redact_arguments(info.arguments).items():
            words += ["-a", f"{key}={value if isinstance(value, str) else json.encode(value).decode()}"]
        return command("run", spider, *words, *self._pool, flags=self._flags)
