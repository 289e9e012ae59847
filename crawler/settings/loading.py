"""Merge the sources of settings, by precedence, into one checked `Settings`."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url
from crawler.settings.checks import problems
from crawler.settings.keys import advice, find
from crawler.settings.schema import Settings
from crawler.settings.sources import from_environment, from_file, from_mapping
from crawler.settings.values import read_setting


def load_settings(
    *,
    spider: Mapping[str, Any] | None = None,
    config: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    environ: Mapping[str, str] | None = None,
    checked: bool = True,
) -> Settings:
    """From weakest to strongest: defaults, the spider's settings, the config file, variables, overrides.

    Unless `checked`, settings need not agree with one another, since more are to come.
    """
    environ = os.environ if environ is None else environ
    layers = (
        from_mapping(spider or {}, "the spider's settings"),
        from_file(config, environ),
        from_environment(environ),
        from_mapping(overrides or {}, "the options given"),
    )
    tree: dict[str, Any] = {}
    origins: dict[str, str] = {}
    ranks: dict[str, int] = {}
    for rank, (name, value, origin) in ((rank, entry) for rank, layer in enumerate(layers) for entry in layer):
        if not (found := find(name)):
            shown = redact_url(name)
            raise UsageError(f"Unknown setting {shown} in {origin}. {advice(shown)}")
        key, kind = found
        dotted = ".".join(key)
        origins[dotted], ranks[dotted] = origin, rank
        section = tree
        for part in key[:-1]:
            section = section.setdefault(part, {})
        try:
            section[key[-1]] = read_setting(value, kind)
        except UsageError as error:
            raise _bad_setting(dotted, origin, str(error)) from None

    # The two answer one question, so a stronger source's proxies undo a weaker one's `direct`.
    if tree.get("proxies", {}).get("sources") and ranks["proxies.sources"] > ranks.get("proxies.direct", 0):
        tree["proxies"]["direct"] = False
    settings = msgspec.convert(tree, Settings)
    for dotted, problem in problems(settings) if checked else ():
        raise _bad_setting(dotted, origins[dotted], problem)
    return settings


def _bad_setting(name: str, origin: str, problem: str) -> UsageError:
    return UsageError(f"Bad setting {name} in {origin}: {problem}.")
