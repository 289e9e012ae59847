"""A spider that follows links by rules, as Scrapy's CrawlSpider does."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar

from crawler.base.errors import UsageError
from crawler.spider.base import Spider
from crawler.spider.results import iterate
from crawler.spider.scrapy_hints import is_scrapys
from crawler.web.links import Link, LinkExtractor
from crawler.web.request import Callback, Request
from crawler.web.response import Failure, Response

Method = Callable[..., Any] | str | None
"""A function, or the name of one of the spider's methods."""

_DEFAULT_SETTINGS = {"follow.meta_refresh": True, "follow.referer": True}
_METHODS = ("callback", "errback", "process_links", "process_request")


class Rule:
    """Which links to follow, and what to do with their pages.

    The rules apply again to those pages if `follow` is true, which it is by default when there is no callback.
    """

    def __init__(
        self,
        link_extractor: LinkExtractor | None = None,
        callback: Method = None,
        cb_kwargs: Mapping[str, Any] | None = None,
        follow: bool | None = None,
        process_links: Method = None,
        process_request: Method = None,
        errback: Method = None,
    ) -> None:
        if is_scrapys(type(link_extractor)):
            raise UsageError("a Rule cannot use Scrapy's own LinkExtractor; write `from crawler import LinkExtractor`")
        self.link_extractor = link_extractor or LinkExtractor()
        self.callback: Any = callback
        self.errback: Any = errback
        self.process_links: Any = process_links
        self.process_request: Any = process_request
        self.cb_kwargs = dict(cb_kwargs or {})
        self.follow = not callback if follow is None else follow

    def bound_to(self, spider: Spider) -> "Rule":
        """A copy that has the spider's methods in place of their names."""
        rule = copy(self)
        for role in _METHODS:
            if isinstance(name := getattr(self, role), str):
                if not callable(method := getattr(spider, name, None)):
                    raise UsageError(f"a rule has {role}={name!r}, but {type(spider).__name__} has no such method")
                setattr(rule, role, method)
        return rule


class CrawlSpider(Spider):
    """Follows the links that its `rules` pick. A link goes to the first rule that picks it.

    A request carries only its rule's number, in `meta["rule"]`, so any process can take it up, and
    a rule's callback and `cb_kwargs` may be anything.
    """

    rules: ClassVar[Sequence[Rule]] = ()
    settings: Mapping[str, Any] = _DEFAULT_SETTINGS
    _bound: tuple[Sequence[Rule], list[Rule]] = ((), [])

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(cls.settings, Mapping):
            cls.settings = {**_DEFAULT_SETTINGS, **cls.settings}

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._compile_rules()

    def parse(self, response: Response, *args: Any, **kwargs: Any) -> Any:
        return self._parse_start(response, **kwargs)

    def _parse_start(self, response: Response, **kwargs: Any) -> Any:
        """The callback of requests that name none."""
        return self.parse_with_rules(response, self.parse_start_url, kwargs)

    def parse_start_url(self, response: Response, **kwargs: Any) -> Any:
        """Override to take items from the start pages."""

    def process_results(self, response: Response, results: list[Any]) -> Iterable[Any]:
        """Override to change what a callback gave, before the rules add their requests."""
        return results

    async def parse_with_rules(
        self, response: Response, callback: Callback | None, cb_kwargs: Mapping[str, Any], follow: bool = True
    ) -> AsyncIterator[Any]:
        """What a callback gives for a page, and then the requests for the page's links."""
        if callback:
            results = callback(response, **cb_kwargs)
            # Gathered only for a spider that wants them so, as the limits on a page end an endless callback.
            if type(self).process_results is not CrawlSpider.process_results:
                results = self.process_results(response, [result async for result in iterate(results)])
            async for result in iterate(results):
                yield result
        if follow and response.is_html:
            for request in self._requests_to_follow(response):
                yield request

    def _compile_rules(self) -> None:
        """It has Scrapy's name, as spiders that make their rules in `__init__` call it."""
        rules = [self.rules] if isinstance(self.rules, Rule) else self.rules
        for rule in rules:
            if not isinstance(rule, Rule):
                kind = "Scrapy's own Rule" if is_scrapys(type(rule)) else f"a {type(rule).__name__}"
                raise UsageError(f"the rules of {type(self).__name__} hold {kind}; write `from crawler import Rule`")
        self._bound = self.rules, [rule.bound_to(self) for rule in rules]

    @property
    def _rules(self) -> list[Rule]:
        if self._bound[0] is not self.rules:
            self._compile_rules()
        return self._bound[1]

    def _requests_to_follow(self, response: Response) -> Iterator[Request]:
        seen: set[Link] = set()
        for number, rule in enumerate(self._rules):
            links = [link for link in rule.link_extractor.extract_links(response) if link not in seen]
            errback = self._rule_failed if rule.errback else None
            for link in rule.process_links(links) if rule.process_links else links:
                seen.add(link)
                meta = {"rule": number, "link_text": link.text}
                request = response.follow(link.url, self._parse_by_rule, errback=errback, meta=meta)
                if processed := rule.process_request(request, response) if rule.process_request else request:
                    yield processed

    def _parse_by_rule(self, response: Response, **kwargs: Any) -> Any:
        rule = self._rule_of(response.request)
        return self.parse_with_rules(response, rule.callback, rule.cb_kwargs | kwargs, rule.follow)

    def _rule_failed(self, failure: Failure) -> Any:
        errback = self._rule_of(failure.request).errback
        return errback(failure) if errback else None

    def _rule_of(self, request: Request) -> Rule:
        number = request.meta.get("rule")
        if not isinstance(number, int) or not 0 <= number < len(self._rules):
            raise UsageError(
                f"{request!r} has meta['rule'] = {number!r}, which is no rule of {type(self).__name__}. "
                "Keep that key when you change a request's meta, and start a new job when you remove a rule"
            )
        return self._rules[number]
