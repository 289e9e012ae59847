"""Refuse settings that are well typed but cannot work, alone or together."""

from collections.abc import Iterator

from crawler.base.errors import UsageError
from crawler.settings.schema import SKIPPABLE, TIERS, ProxySettings, Settings
from crawler.settings.values import parse_shard

Problem = tuple[str, str]
"""The setting at fault, and what is wrong with it."""

_SLOWEST = 1e-6


def problems(settings: Settings) -> Iterator[Problem]:
    yield from _sharding(settings.proxies)
    yield from _spending(settings.proxies)
    for name, value in ("redis.namespace", settings.redis.namespace), ("proxies.pool", settings.proxies.pool):
        if "{" in value or "}" in value:
            yield name, "braces have a meaning in Redis keys; choose a name without them"
    rates = {f"sites.{name}.rate": site.rate for name, site in settings.sites.items()}
    for name, rate in (rates | {"site.rate": settings.site.rate}).items():
        if rate and rate < _SLOWEST:
            yield name, f"expected 0 for no cap, or at least {_SLOWEST:f} requests a second"
    for status in settings.bans.statuses:
        if not 100 <= status <= 999:
            yield "bans.statuses", f"{status} is not an HTTP status"
    for kind in settings.browser.skip:
        if kind.lower().removesuffix("s") not in (*SKIPPABLE, "none"):
            yield "browser.skip", f"{kind!r} is no kind of resource; use none, or any of {', '.join(SKIPPABLE)}"


def _sharding(proxies: ProxySettings) -> Iterator[Problem]:
    if proxies.shard is None:
        remedy = 'set proxies.shard to this host\'s place, such as "0/3"'
        if proxies.strategy == "modulo":
            yield "proxies.strategy", f"modulo needs a shard; {remedy}"
        if proxies.shard_start:
            yield "proxies.shard_start", f"it needs a shard; {remedy}"
        return
    try:
        parse_shard(proxies.shard)
    except UsageError as error:
        yield "proxies.shard", str(error)
    if proxies.strategy == "broker":
        yield "proxies.shard", "the broker strategy has no shards; set proxies.strategy to modulo or ring"


def _spending(proxies: ProxySettings) -> Iterator[Problem]:
    for tier in proxies.price:
        if tier not in TIERS:
            yield f"proxies.price.{tier}", f"there is no such tier; use one of {', '.join(TIERS)}"
    if proxies.budget and not any(proxies.price.values()):
        yield "proxies.budget", "a budget needs a price per GB, such as proxies.price.residential = 3.5"
