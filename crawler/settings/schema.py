"""Every setting, with its type and default."""

import os
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

LONGEST = 10**9
"""Seconds. The stores count whole milliseconds, which must stay exact in Lua."""

Seconds = Annotated[float, Meta(ge=0, le=LONGEST, description="seconds")]
Period = Annotated[float, Meta(ge=0.001, le=LONGEST, description="seconds")]
Amount = Annotated[float, Meta(ge=0, le=10**12)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Positive = Annotated[int, Meta(ge=1, le=10**9)]
Bytes = Annotated[int, Meta(ge=0, le=2**40, description="bytes")]
Share = Annotated[float, Meta(ge=0, le=1, description="share")]
ChangeKind = Literal["new", "changed", "gone", "back"]

MB = 1024 * 1024
TIERS = ("datacenter", "residential", "mobile")
SKIPPABLE = ("image", "media", "font", "stylesheet", "script", "xhr", "fetch", "ping")
"""The kinds of resource that `browser.skip` may name."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings, such as `redis.*`. It cannot be changed, and refuses unknown names."""


class RedisSettings(Section, frozen=True):
    """`redis.*`: the Redis that processes share. With no URL, they use the embedded store."""

    url: str | None = None
    namespace: str = "crawler"
    timeout: Period = 5.0


class EngineSettings(Section, frozen=True):
    """`engine.*`: one process's concurrency, timeouts, retries, transport and state folder."""

    concurrency: Annotated[int, Meta(ge=1, le=10**6)] = 50
    timeout: Period = 30.0
    connect_timeout: Period = 10.0
    retries: Count = 5
    backoff: Seconds = 0.5
    max_stall: Seconds = 7200.0
    callback_timeout: Period = 600.0
    stop_grace: Seconds = 5.0
    transport: str | None = None
    state_dir: str = ".crawler"

    @property
    def state_path(self) -> Path:
        return Path(os.path.expanduser(self.state_dir))


class JobSettings(Section, frozen=True):
    """`job.*`: the limits that end a job, and how long its data is kept."""

    max_idle: Period = 21600.0
    max_pages: Count = 0
    max_items: Count = 0
    max_depth: Count | None = None
    max_time: Seconds = 0.0
    keep: Period = 86400.0
    keep_items: Bytes = 16 * MB


class ClusterSettings(Section, frozen=True):
    """`cluster.*`: when a silent process counts as dead, and how long one works on without Redis."""

    lease_ttl: Period = 30.0
    fallback_window: Seconds = 300.0


class ProxySettings(Section, frozen=True):
    """`proxies.*`: where proxies come from, how they are paced and shared, and what they may cost."""

    sources: tuple[str, ...] = ()
    direct: bool = False
    pool: str = "default"
    refresh: Period = 300.0
    interval: Seconds = 1.0
    quarantine: Seconds = 3600.0
    strikes: Positive = 3
    session_ttl: Period = 600.0
    strategy: Literal["broker", "ring", "modulo"] = "broker"
    shard: str | None = None
    shard_start: bool = False
    sites: tuple[str, ...] = ()
    price: dict[str, Amount] = field(default_factory=dict)
    budget: Amount = 0.0


class SiteSettings(Section, frozen=True):
    """`site.*`: the pace of every site that has none of its own."""

    rate: Amount = 10.0


class SiteOverride(Section, frozen=True):
    """`sites.NAME.*`: one site's own pace and quarantine. None keeps the general setting."""

    rate: Amount | None = None
    interval: Seconds | None = None
    quarantine: Seconds | None = None


class RobotsSettings(Section, frozen=True):
    """`robots.*`: whether robots.txt is obeyed."""

    obey: bool = True


class FollowSettings(Section, frozen=True):
    """`follow.*`: whether a meta refresh is followed, and whether links send a Referer."""

    meta_refresh: bool = False
    referer: bool = False


class BanSettings(Section, frozen=True):
    """`bans.*`: how a refusal is recognised."""

    statuses: tuple[int, ...] = (403, 429, 439, 498, 503)
    signatures: tuple[str, ...] = ()
    second_opinion: bool = True


class NetworkSettings(Section, frozen=True):
    """`network.*`: whether certificates are checked, and private addresses allowed."""

    verify_tls: bool = True
    allow_private: bool = False


class LimitSettings(Section, frozen=True):
    """`limits.*`: the most that one request, answer or callback may hold."""

    body: Bytes = 32 * MB
    headers: Bytes = 256 * 1024
    url: Positive = 16384
    redirects: Count = 20
    nesting: Positive = 1000
    requests_per_page: Positive = 100_000
    items_per_page: Positive = 100_000
    sitemap: Bytes = 64 * MB


class BrowserSettings(Section, frozen=True):
    """`browser.*`: the browser that renders pages, and what it loads."""

    executable: str | None = None
    pages: Annotated[int, Meta(ge=1, le=1000)] = 4
    skip: tuple[str, ...] = ("image", "media", "font")
    wait: Period = 10.0


class ServeSettings(Section, frozen=True):
    """`serve.*`: the timeouts and the connection limit of `crawler serve`."""

    wait: Period | None = None
    idle: Period | None = None
    connections: Positive = 1000


class CacheSettings(Section, frozen=True):
    """`cache.*`: the cache of responses on disk, for developing a spider."""

    enabled: bool = False
    ttl: Seconds = 0.0


class HistorySettings(Section, frozen=True):
    """`history.*`: which of an item's fields count as a change."""

    fields: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ("fetched_at", "scraped_at", "crawled_at", "timestamp", "position")


class CheckSettings(Section, frozen=True):
    """`checks.*`: what a finished job must meet to pass."""

    min_items: Count = 0
    max_empty: dict[str, Share] = field(default_factory=dict)
    max_failed: Share | None = None
    max_shrink: Share | None = None


class NotifySettings(Section, frozen=True):
    """`notify.*`: who gets a job's message, and which changes it lists."""

    urls: tuple[str, ...] = ()
    min_drop: Share | None = None
    changes: tuple[ChangeKind, ...] = ("new", "changed", "gone", "back")


class FileSettings(Section, frozen=True):
    """`files.*`: where `response.download` saves."""

    dir: str = "files"


class LogSettings(Section, frozen=True):
    """`log.*`: how much is logged, and in what form."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Settings(Section, frozen=True):
    """All the settings, by section. docs/settings.md describes each one."""

    redis: RedisSettings = RedisSettings()
    engine: EngineSettings = EngineSettings()
    job: JobSettings = JobSettings()
    cluster: ClusterSettings = ClusterSettings()
    proxies: ProxySettings = field(default_factory=ProxySettings)
    site: SiteSettings = SiteSettings()
    sites: dict[str, SiteOverride] = field(default_factory=dict)
    robots: RobotsSettings = RobotsSettings()
    follow: FollowSettings = FollowSettings()
    bans: BanSettings = BanSettings()
    network: NetworkSettings = NetworkSettings()
    limits: LimitSettings = LimitSettings()
    browser: BrowserSettings = BrowserSettings()
    serve: ServeSettings = ServeSettings()
    cache: CacheSettings = CacheSettings()
    history: HistorySettings = HistorySettings()
    checks: CheckSettings = field(default_factory=CheckSettings)
    notify: NotifySettings = NotifySettings()
    files: FileSettings = FileSettings()
    log: LogSettings = LogSettings()
