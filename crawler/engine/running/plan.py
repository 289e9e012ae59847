"""What a run was asked to do, in a form that can be handed to another process."""

import os
from collections.abc import Mapping
from datetime import date
from typing import Any

from msgspec import Struct, field

from crawler.download.routes import checked_tiers
from crawler.engine.jobs.rounds import Round
from crawler.settings import Settings, load_settings
from crawler.spider import Spider, build_spider, load_spider


class Plan(Struct):
    """A spider's name and arguments, the settings that were given, and where the items go."""

    spider: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    config: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    job: str | None = None
    outputs: list[str] = field(default_factory=list)
    overwrite: list[str] = field(default_factory=list)
    """Those of `outputs` that a new job empties first."""
    keep_alive: bool = False
    processes: int = 1
    fresh: bool = False
    """Start a new job even if there is one to resume."""
    round: Round | None = None
    """For a scheduled run. `job` then only begins the name."""

    def make_spider(self) -> Spider:
        return make_spider(self.spider, self.arguments, self.config, self.overrides)


def dated(text: str) -> str:
    return text.replace("{date}", date.today().isoformat())


def target_of(text: str | os.PathLike[str]) -> str:
    return os.path.expanduser(dated(os.fspath(text)))


def make_spider(
    spider: str | type[Spider] | Spider, arguments: Mapping[str, Any], config: str | None, overrides: Mapping[str, Any]
) -> Spider:
    """The spider, with the settings in force as its `config`."""
    if isinstance(spider, str):
        spider = load_spider(spider)
    if isinstance(spider, type):
        spider = build_spider(spider, arguments)
    settings: Settings = load_settings(spider=spider.settings, config=config, overrides=overrides)
    spider.config = settings
    checked_tiers(spider.tier)
    return spider
