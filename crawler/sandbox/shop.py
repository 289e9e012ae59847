"""The shop's rules: whom it refuses, and which page answers a visit."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from crawler.base.errors import UsageError
from crawler.sandbox import accounts, catalogue
from crawler.sandbox.answers import CAPTCHA_PAGE, DENIED_PAGE, notice
from crawler.sandbox.faults import Fault
from crawler.sandbox.messages import Handler, Reply, Visit
from crawler.sandbox.record import Record
from crawler.sandbox.sessions import SessionFlow


@dataclass(eq=False, slots=True)
class Shop:
    """A site with a catalogue and defences. Any attribute may be changed while it runs."""

    products: int = 100
    _: KW_ONLY
    per_page: int = 20
    page_size: int = 4000
    """Bytes in a listing or product page."""
    latency: float | Callable[[Visit], float] = 0.01
    """Seconds before each reply. With none, a visit ends as it arrives, and so overlaps nothing."""
    limit: tuple[int, float] | None = None
    """(requests, seconds) that one IP is allowed: `(5, 4.5)` refuses a sixth request within 4.5 s."""
    on_limit: Literal["ban", 429] = "ban"
    ban_time: float = math.inf
    """Seconds for which going over the limit keeps an IP in `banned`."""
    retry_after: float | str | None = None
    """The Retry-After header of a 429."""
    banned: set[str] = field(default_factory=set)
    """IPs that get `ban_page` under status 403."""
    soft_banned: set[str] = field(default_factory=set)
    """IPs that get `captcha_page` under status 200."""
    forbidden: set[str] = field(default_factory=set)
    """Paths that give everyone 403."""
    outage: int | None = None
    """The status that every request gets."""
    faults: list[Fault] = field(default_factory=list)
    """Tried in order on each visit that the defences above let through."""
    rewrite: Callable[[Visit, bytes], bytes] | None = None
    """Changes the body of each listing and product page."""
    robots: str | bytes | None = "User-agent: *\nDisallow:\n"
    """None: robots.txt is a 404."""
    session_steps: int = 5
    password: str = field(default="sesame", repr=False)
    """What `/login` accepts."""
    ban_page: str | bytes = field(default=DENIED_PAGE, repr=False)
    captcha_page: str | bytes = field(default=CAPTCHA_PAGE, repr=False)
    handler: Handler | None = None
    """Asked first about each visit that the defences let through. It runs in the sandbox's thread."""

    _admitted: defaultdict[tuple[str, str], deque[float]] = field(
        default_factory=lambda: defaultdict(deque), init=False, repr=False
    )
    _ban_ends: dict[str, float] = field(default_factory=dict, init=False, repr=False)
    _sessions: SessionFlow = field(default_factory=SessionFlow, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.products < 0 or self.per_page < 1:
            raise UsageError("Shop: give `products` of 0 or more, and `per_page` of 1 or more.")
        if self.on_limit not in ("ban", 429):
            raise UsageError(f'Shop: on_limit is {self.on_limit!r}. Use "ban" or 429.')
        if self.limit is not None and not (isinstance(self.limit, tuple) and len(self.limit) == 2):
            raise UsageError(f"Shop: limit is {self.limit!r}. Give (requests, seconds), such as (5, 4.5).")

    @staticmethod
    def product(number: int) -> dict[str, Any]:
        """The `id`, `title` and `price` on a product's page, to compare with what was scraped."""
        return catalogue.product(number)

    def delay(self, visit: Visit) -> float:
        return self.latency(visit) if callable(self.latency) else self.latency

    def refusal(self, visit: Visit, record: Record) -> Reply | None:
        """The answer of the defences or of a fault, or None if they let the visit through."""
        ip = visit.ip
        if self.outage:
            return Reply(notice("Service Unavailable"), self.outage, verdict="outage")
        if self._ban_ends.get(ip, math.inf) <= visit.arrived:
            del self._ban_ends[ip]
            self.banned.discard(ip)
        if ip not in self.banned and self._over_limit(visit):
            if self.on_limit == 429:
                headers = {} if self.retry_after is None else {"Retry-After": str(self.retry_after)}
                return Reply(notice("Too Many Requests"), 429, headers, verdict="limited")
            self.banned.add(ip)
            self._ban_ends[ip] = visit.arrived + self.ban_time
            record.bans += 1
        if ip in self.banned:
            return Reply(self.ban_page, 403, verdict="banned")
        if ip in self.soft_banned:
            return Reply(self.captcha_page, verdict="captcha")
        if visit.path in self.forbidden:
            return Reply(self.ban_page, 403, verdict="forbidden")
        for fault in self.faults:
            if reply := fault.strike(visit):
                return reply
        return None

    def page(self, visit: Visit, record: Record, scheme: str) -> Reply:
        """The shop's own page for a visit."""
        pages = catalogue.Catalogue(self.products, self.per_page, self.page_size)
        match visit.path:
            case "/robots.txt" if self.robots is not None:
                return Reply(self.robots, content_type="text/plain")
            case "/sitemap.xml":
                return pages.sitemap(f"{scheme}://{visit.headers.get('Host', visit.site)}")
            case "/ip":
                return Reply(f"{visit.ip}\n", content_type="text/plain")
            case "/echo":
                return _echo(visit)
            case "/login" | "/account":
                return accounts.serve(visit, self.password)
            case path if path.startswith("/session/"):
                return self._sessions.serve(visit, self.session_steps, record)
        page = pages.serve(visit)
        if self.rewrite and page.status == 200:
            body = page.body if isinstance(page.body, bytes) else str(page.body).encode()
            return replace(page, body=self.rewrite(visit, body))
        return page

    def _over_limit(self, visit: Visit) -> bool:
        if self.limit is None:
            return False
        allowed, window = self.limit
        admitted = self._admitted[visit.ip, visit.site]
        while admitted and admitted[0] <= visit.arrived - window:
            admitted.popleft()
        if len(admitted) >= allowed:
            return True
        admitted.append(visit.arrived)
        return False


def _echo(visit: Visit) -> Reply:
    headers = {name.lower(): ", ".join(visit.headers.getall(name)) for name in visit.headers}
    body = visit.body.decode(errors="replace")
    return Reply.json(
        {"ip": visit.ip, "method": visit.method, "target": visit.target, "headers": headers, "body": body}
    )
