"""The kinds of page that second opinions have shown to be blocks. The whole pool shares them."""

from crawler.bans.shapes import Shape, alike
from crawler.broker import Block, Broker
from crawler.proxies.sharding import scatter

_MEMORY = 3_600_000
_MOST = 20


class LearntBlocks:
    """One site's block pages. Sites also vary by region and experiment, so it takes two URLs to learn one."""

    def __init__(self, broker: Broker, site: str) -> None:
        self._table, self._clock, self._site = broker.replica.blocks, broker.clock, site

    def __bool__(self) -> bool:
        return bool(self._table.get(self._site))

    def __contains__(self, shape: Shape) -> bool:
        return self.witnessed(shape) > 1

    def witnessed(self, shape: Shape) -> int:
        """How many URLs have shown this kind of page to be a block, up to two."""
        blocks, now = self._table.get(self._site) or (), self._clock.now()
        return max((len(urls) for kind, urls, until in blocks if until > now and alike(Shape(*kind), shape)), default=0)

    def add(self, shape: Shape, url: str) -> None:
        """One exit got a page of this shape for `url`, and another got the real one."""
        now = self._clock.now()

        def added(old: tuple[Block, ...] | None) -> tuple[Block, ...]:
            live = [block for block in old or () if block.until > now]
            same = next((block for block in live if alike(Shape(*block.shape), shape)), None)
            urls = tuple({scatter(url), *(same.urls if same else ())})[:2]
            return (*(block for block in live if block is not same), Block(shape, urls, now + _MEMORY))[-_MOST:]

        self._table.update(self._site, added, _MEMORY)
