"""What the look-alikes share: their goods, and when they refuse."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from secrets import token_hex

from crawler.sandbox.messages import Reply, Visit

QUERY = "чайник"
FIRST_ID = 10_000_001
# Ids outside the listing: one on sale, one sold out, one that the site no longer has.
ON_SALE, SOLD_OUT, GONE = 20_000_001, 20_000_002, 20_000_003
# What a site offers in place of results. No crawl should yield these.
SUBSTITUTES = range(90_000_001, 90_000_005)

_SHELL = """<!doctype html><meta charset="utf-8"><title>Песочница</title><body><div id="app"></div><script>
document.cookie = "pass=TOKEN; path=/";
fetch(location.href).then(async (answer) => {
    if (!answer.ok || !answer.headers.get("Content-Type").includes("html")) return location.reload();
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    document.documentElement.replaceWith(page.documentElement);
});
</script>"""


def title(id: int) -> str:
    return f'Чайник "Модель {id % 1000}", 1,7 л'


def kopecks(id: int) -> int:
    """What anyone pays. Every other price has kopecks."""
    return (1000 + id % 1000 * 7) * 100 + (0 if id % 2 else 90)


def roubles(amount: int) -> str:
    """Kopecks as a shop writes them: 1 299,90 ₽."""
    whole, rest = divmod(amount, 100)
    return f"{whole:,}".replace(",", "\u2009") + (f",{rest:02}" if rest else "") + "\u2009₽"


class Market(ABC):
    """A site with `products` matches for one search. It refuses the requests numbered in `block_at`.

    If it is `scripted`, a visitor without its cookie gets an empty shell, whose script sets the cookie and builds the
    page. The cookie is good from one IP, for `cookie_life` requests.
    """

    page_size: int
    block_page: Reply
    robots = "User-agent: *\nDisallow: /cart\n"

    def __init__(
        self,
        products: int | None = None,
        block_at: Collection[int] = (3,),
        *,
        scripted: bool = False,
        cookie_life: int = 1000,
    ) -> None:
        self.scripted, self.cookie_life = scripted, cookie_life
        self._passes: dict[tuple[str, str], int] = {}
        """How many requests each cookie has left, by its value and its IP."""
        self.listed = range(FIRST_ID, FIRST_ID + (self.page_size * 5 // 2 if products is None else products))
        self.block_at = block_at
        self.requests: list[str] = []
        self.expected = len(self.listed) + len((ON_SALE, SOLD_OUT, GONE))

    def arguments(self, base_url: str) -> dict[str, str]:
        """The spider's arguments for a crawl that gives `expected` rows."""
        return {"query": QUERY, "ids": f"{ON_SALE},{SOLD_OUT},{GONE}", **self.endpoints(base_url.rstrip("/"))}

    def endpoints(self, base_url: str) -> dict[str, str]:
        """The arguments that only point the spider here."""
        return {"base_url": base_url}

    def handler(self, visit: Visit) -> Reply:
        """Give this to a sandbox shop: `Shop(handler=market.handler)`."""
        if visit.path == "/robots.txt":
            return Reply(self.robots, content_type="text/plain")
        if self.scripted and not self._admits(visit):
            self._passes[token := token_hex(8), visit.ip] = self.cookie_life
            return Reply(_SHELL.replace("TOKEN", token), verdict="shell")
        self.requests.append(visit.target)
        if len(self.requests) in self.block_at:
            return self.block_page
        return self.route(visit.path, visit.query) or Reply("<h1>404</h1>", 404)

    def _admits(self, visit: Visit) -> bool:
        key = (visit.cookies.get("pass", ""), visit.ip)
        if not self._passes.get(key):
            return False
        self._passes[key] -= 1
        return True

    @abstractmethod
    def route(self, path: str, params: dict[str, str]) -> Reply | None:
        """The site's page, if it has one there."""

    def page(self, number: int) -> range:
        return self.listed[(number - 1) * self.page_size : number * self.page_size]

    def has(self, id: int) -> bool:
        return id in self.listed or id in (ON_SALE, SOLD_OUT)
