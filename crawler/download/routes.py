"""Which kind of exit a request needs, and whether it may lead to a private address."""

from crawler.base.errors import UsageError
from crawler.broker import Need
from crawler.download.download import Download
from crawler.download.hooks import Hooks
from crawler.proxies import TIERS
from crawler.transport import is_private_host
from crawler.web import Request, host_of
from crawler.web.request import Tier


def checked_tiers(tier: Tier) -> tuple[str | None, ...]:
    """The tiers to try, in order. None stands for any."""
    if not tier:
        return (None,)
    tiers = (tier,) if isinstance(tier, str) else tuple(tier)
    for one in tiers:
        if one not in TIERS:
            raise UsageError(f"There is no tier {one!r}. The tiers are {', '.join(TIERS)}.")
    return tiers


def tiers_of(request: Request, hooks: Hooks) -> tuple[str | None, ...]:
    return checked_tiers(request.tier or hooks.tier)


def need_of(request: Request, hooks: Hooks, step: int = 0) -> Need:
    """`step` is how often the request has moved up to its next tier."""
    tiers = tiers_of(request, hooks)
    country = request.country or hooks.country
    return Need(hooks.site(request.url), tiers[min(step, len(tiers) - 1)], country, bool(request.session))


def has_next_tier(download: Download, hooks: Hooks) -> bool:
    """Whether the request can still move up a tier. One whose session has begun cannot."""
    begun = download.session and download.session.begun
    return not begun and download.state.step + 1 < len(tiers_of(download.request, hooks))


def may_be_private(parent: Request, url: str) -> bool:
    """A URL that the user gave may be private. That passes to its own host, and to all that a private host names."""
    if not parent.allow_private:
        return False
    host = host_of(parent.url)
    return is_private_host(host) or host == host_of(url)
