"""Which kind of exit a request needs, the lane in which it therefore queues, and where it may lead."""

from crawler.base.errors import UsageError
from crawler.broker.lease import Need
from crawler.proxies import TIERS
from crawler.spider import Spider
from crawler.transport import is_private_host
from crawler.web import Request, host_of
from crawler.web.request import Tier


def checked_tiers(tier: Tier) -> tuple[str | None, ...]:
    """In order of escalation."""
    if not tier:
        return (None,)
    tiers = (tier,) if isinstance(tier, str) else tuple(tier)
    for one in tiers:
        if one not in TIERS:
            raise UsageError(f"There is no tier {one!r}. The tiers are {', '.join(TIERS)}.")
    return tiers


def tiers_of(request: Request, spider: Spider) -> tuple[str | None, ...]:
    return checked_tiers(request.tier or spider.tier)


def country_of(spider: Spider) -> str | None:
    return spider.country and spider.country.lower()


def need_of(request: Request, spider: Spider, step: int = 0) -> Need:
    """`step` is how often the request has been escalated."""
    tiers = tiers_of(request, spider)
    country = request.country or country_of(spider)
    return Need(spider.site(request.url), tiers[min(step, len(tiers) - 1)], country, bool(request.session))


def lane_of(need: Need) -> str:
    """Part of the stored format. The store adds `BOUND` at the end, once a session has a state."""
    return f"{need.tier or ''}|{need.country or ''}|{'s' * need.session}|{need.site}|"


def site_of_lane(lane: str) -> str:
    return lane.split("|", 3)[3].rpartition("|")[0]


def is_session_lane(lane: str) -> bool:
    return bool(lane.split("|", 3)[2])


def may_be_private(parent: Request, url: str) -> bool:
    """A URL that the user gave may be private. That passes to its own host, and to all that a private host names."""
    if not parent.allow_private:
        return False
    host = host_of(parent.url)
    return is_private_host(host) or host == host_of(url)
