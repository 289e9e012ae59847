"""The names of the settings: which exist, their types, and which was meant by a mistyped one."""

from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args, get_origin

from msgspec import Struct, structs

from crawler.base.errors import UsageError
from crawler.settings.schema import Settings

Key = tuple[str, ...]
"""A path into `Settings`. In the catalogue, `ANY` stands for a name of the user's, such as a site."""

ANY = "*"

FROM_SCRAPY = {
    "concurrent_requests": "engine.concurrency",
    "download_delay": "proxies.interval",
    "download_timeout": "engine.timeout",
    "download_maxsize": "limits.body",
    "retry_times": "engine.retries",
    "robotstxt_obey": "robots.obey",
    "depth_limit": "job.max_depth",
    "closespider_pagecount": "job.max_pages",
    "closespider_itemcount": "job.max_items",
    "closespider_timeout": "job.max_time",
    "metarefresh_enabled": "follow.meta_refresh",
    "referer_enabled": "follow.referer",
    "httpcache_enabled": "cache.enabled",
}


@cache
def catalogue() -> dict[Key, Any]:
    """Every setting, with its type."""

    def walk(key: Key, kind: Any) -> dict[Key, Any]:
        if isinstance(kind, type) and issubclass(kind, Struct):
            return {k: t for field in structs.fields(kind) for k, t in walk((*key, field.name), field.type).items()}
        if get_origin(kind) is dict:
            return walk((*key, ANY), get_args(kind)[1])
        return {key: kind}

    return walk((), Settings)


def find(dotted: str) -> tuple[Key, Any] | None:
    """The setting with this name. A site's own dots need no quotes: `sites.wb.ru.rate`."""
    parts = [part.strip(" \t\"'") for part in dotted.split(".")]
    words = tuple(part.lower().replace("-", "_") for part in parts)
    for key, kind in catalogue().items():
        if ANY not in key:
            if key == words:
                return key, kind
            continue
        start = key.index(ANY)
        end = len(parts) - len(key) + start + 1
        if start < end and words[:start] == key[:start] and words[end:] == key[start + 1 :]:
            return (*key[:start], _own_name(key, ".".join(parts[start:end])), *key[start + 1 :]), kind
    return None


def advice(dotted: str) -> str:
    """What to tell someone who gave this unknown name."""
    name = dotted.strip().lower()
    section, _, rest = name.partition(".")
    middle, _, leaf = rest.rpartition(".")
    names = [".".join(key).replace(ANY, middle or "NAME") for key in catalogue()]
    if members := [known for known in names if known.startswith(f"{name}.")]:
        return f"It is a section: set one of {', '.join(members)}."
    fixed = [".".join(key) for key in catalogue() if ANY not in key]
    guesses = (
        ([FROM_SCRAPY[name]] if name in FROM_SCRAPY else [])
        or get_close_matches(name, names, n=1, cutoff=0.85)
        or [known for known in fixed if known.endswith(f".{leaf or section}")]
        or get_close_matches(name, names, n=1, cutoff=0.7)
    )
    if guesses:
        return f"Did you mean {' or '.join(guesses)}?"
    if members := [known for known in names if known.startswith(f"{section}.")]:
        return f"That section has {', '.join(members)}."
    return f"The sections are {', '.join(Settings.__struct_fields__)}."


def _own_name(key: Key, name: str) -> str:
    if key[0] != "sites":
        return name.lower()
    if not name or "://" in name:
        raise UsageError('A site in the settings is a domain, not a URL: write [sites."example.com"].')
    if "." not in name:
        return name  # A group made by `Spider.site`, which may have capitals.
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name.lower()
