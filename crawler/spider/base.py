"""The class that every spider extends."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from crawler.base.counters import SpiderStats
from crawler.base.errors import UsageError
from crawler.settings.schema import Settings
from crawler.spider.arguments import REQUIRED, convert_arguments, declared_arguments, missing_argument
from crawler.spider.log import SpiderLog
from crawler.spider.results import iterate
from crawler.spider.scrapy_hints import NoCrawler, check_attributes
from crawler.web import urls
from crawler.web.request import Render, Request, Tier
from crawler.web.response import Failure, Response

S = TypeVar("S", bound="Spider")

_YIELDING = ("crawler", "render", "stats")
"""Members that give way to a mixin's of the same name, wherever it stands among a spider's bases."""


class Spider:
    """Says where a crawl starts and what to take from each page.

    A subclass's annotated attributes are its arguments. Callbacks and hooks may be sync or async.
    """

    name: str = ""
    start_urls: Sequence[str] = ()
    allowed_domains: Sequence[str] = ()
    tier: Tier = None
    country: str | None = None
    render: Render | None = False
    """Whether to load pages in a browser, for the requests that do not say."""
    headers: Mapping[str, str] = {}
    settings: Mapping[str, Any] = {}
    """The spider's own defaults, by dotted key."""
    item_key: Any = None
    """What makes two items the same: a field's name, a tuple of names, or a method that takes the item."""
    pipeline: Sequence[Callable[[Any], Any]] = ()
    """Steps that each item goes through after `process_item`."""

    config: Settings = Settings()
    """The settings in force, from every source. The engine sets it."""
    arguments: dict[str, Any] = {}
    """The arguments that were given, converted to their types."""
    crawler = NoCrawler()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _YIELDING:
            owners = [owner for owner in cls.__mro__ if name in vars(owner)]
            if owners[0] is Spider and len(owners) > 1:
                setattr(cls, name, vars(owners[1])[name])

    def __init__(self, **arguments: Any) -> None:
        self.name = _name_of(type(self))
        declared = declared_arguments(type(self))
        self.arguments = convert_arguments(self.name, declared, arguments)
        for name, argument in declared.items():
            if name in self.arguments:
                setattr(self, name, self.arguments[name])
            elif argument.in_constructor or name in vars(self):
                continue
            elif argument.default is REQUIRED:
                raise missing_argument(self.name, name, argument)
            elif isinstance(argument.default, list):
                setattr(self, name, copy(argument.default))

    @cached_property
    def log(self) -> SpiderLog:
        return SpiderLog({"spider": self.name})

    @cached_property
    def logger(self) -> SpiderLog:
        return SpiderLog({"spider": self.name})

    @cached_property
    def stats(self) -> SpiderStats:
        """The spider's own counters, which the job's summary shows."""
        return stats_of(self)

    def start(self) -> Any:
        """The first requests. By default, those of `start_requests`."""
        return iterate(self.start_requests())

    def start_requests(self) -> Iterable[Request]:
        for url in [self.start_urls] if isinstance(self.start_urls, str) else self.start_urls:
            yield Request(url)

    def parse(self, response: Response, *args: Any, **kwargs: Any) -> Any:
        """The callback of requests that name none."""
        raise UsageError(f"{type(self).__name__} has no parse method: add one, or give the request a callback")

    def open(self) -> Any:
        """Called in each process before its first request."""

    def close(self) -> Any:
        """Called in each process after its last request."""

    def process_request(self, request: Request) -> Any:
        """Called on a copy just before each send. Change it in place, or return another request."""

    def process_item(self, item: Any) -> Any:
        """Return the item to store, or raise `DropItem`."""
        return item

    def session_lost(self, failure: Failure) -> Any:
        """Yield the requests that restart a session whose exit is gone. With none, its requests fail."""

    def detect_ban(self, response: Response) -> Any:
        """A verdict, a reason or True if the page is a refusal. By default, the built-in verdict."""
        return response.verdict

    def site(self, url: str) -> str:
        """The name under which a URL is paced and its bans are kept."""
        return urls.site_of(url)

    def allows(self, url: str) -> bool:
        """Whether a URL is on one of `allowed_domains` or a subdomain, on any port."""
        domains = self.allowed_domains
        if not domains:
            return True
        suffixes = _suffixes((domains,) if isinstance(domains, str) else tuple(domains))
        return f".{urls.host_of(url)}".endswith(suffixes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def build_spider(cls: type[S], arguments: Mapping[str, Any]) -> S:
    """An instance with these arguments, whether or not its own `__init__` passes them on."""
    name, declared = _name_of(cls), declared_arguments(cls)
    given = convert_arguments(name, declared, arguments)
    for key, argument in declared.items():
        if argument.default is REQUIRED and key not in given:
            raise missing_argument(name, key, argument)

    spider = cls.__new__(cls)
    spider.name = name
    attributes = {key: value for key, value in given.items() if not declared[key].in_constructor}
    vars(spider).update(attributes)
    cls.__init__(spider, **{key: value for key, value in given.items() if key not in attributes})
    spider.arguments = given
    check_attributes(spider)
    return spider


def render_mode(request: Request, spider: object) -> Render | None:
    """The request's `render`, or else the spider's. A spider's `render` that is no such value is its own affair."""
    if request.render is not None:
        return request.render
    default = getattr(spider, "render", None)
    return True if default is True else "auto" if isinstance(default, str) and default == "auto" else None


def stats_of(spider: Spider) -> SpiderStats:
    """The spider's counters, even if it uses the name `stats` for something of its own."""
    stats: SpiderStats = vars(spider).setdefault("_crawler_stats", SpiderStats())
    return stats


def _name_of(cls: type[Spider]) -> str:
    return cls.name or cls.__name__.lower()


@lru_cache(maxsize=64)
def _suffixes(domains: tuple[str, ...]) -> tuple[str, ...]:
    """People also write URLs, ports and wildcards in `allowed_domains`."""
    hosts = (urls.host_of(each if "://" in each else f"http://{each.strip().lstrip('*.')}") for each in domains)
    return tuple(f".{urls.ascii_host(host)}" for host in hosts)
