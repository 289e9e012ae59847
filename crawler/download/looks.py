"""What a site's pages look like, which exits get them, and which kinds of page have proved to be blocks."""

import asyncio
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from crawler.bans import Verdict
from crawler.bans.prefilter import has_items, is_full
from crawler.bans.shapes import KnownShapes, Shape, alike, content_digest, shape_of
from crawler.broker import Block, Broker, Exit, Lease
from crawler.download.chain import Chain
from crawler.proxies.sharding import scatter
from crawler.web import Response

_BLOCK_MEMORY = 3_600_000
_MOST_BLOCKS = 20
_MARGIN, _NEARLY_ALL = 5, 0.75
_CENSUS = 8
"""Exits to hear from before the first witness is chosen."""
_BLOCK_ITEMS, _SMALL = 30, 16_000
_SKETCH_EVERY = 32
"""A page that has its `expect` needs no shape of its own. A few are sketched, to compare those that lack it."""
_MOST_EXITS, _CHOICE, _MOST_COMMON = 1000, 16, 200


class Trust(IntEnum):
    """How many votes an exit has on what a page is, going by what it got for another URL."""

    NONE = 1
    VARIED = 2
    """It got a different page. So may a blocked exit, if the block page has a counter in it."""
    TYPICAL = 4
    """That page was a real one, or full of content, or like what most exits have been getting."""
    WORKING = 5
    """It was a real one, and came after the doubtful one was fetched, so no block began in between."""


@dataclass(eq=False)
class Page:
    """One fetch of a URL."""

    response: Response
    chain: Chain
    lease: Lease
    exit: Exit
    miss: Verdict | None
    """Set if it lacks its `expect`."""
    repeated: bool = False
    """Its exit got the same page for another URL."""
    trust: Trust = Trust.NONE

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.response)

    @cached_property
    def digest(self) -> int:
        return content_digest(self.response)

    @cached_property
    def checksum(self) -> int:
        """Of a small page's very bytes. Its digest leaves out its own URL, which a page for another URL may link to."""
        return crc32(self.response.body) if len(self.response.body) < _SMALL else self.digest

    @cached_property
    def thin(self) -> bool:
        """It has no more content than a block page may have, in its site's full dress."""
        body = self.response.body
        return not (has_items(body, _BLOCK_ITEMS) if len(body) < _SMALL else is_full(body))

    @property
    def vouched(self) -> bool:
        """It has the element that its request expects."""
        return not self.miss and self.response.request.expect not in (None, "", "json")

    def agrees(self, other: "Page") -> bool:
        if self.response.status // 100 != other.response.status // 100 or bool(self.miss) != bool(other.miss):
            return False
        if self.vouched or self.response.body == other.response.body:
            return True
        return self.digest == other.digest if self.repeated or other.repeated else alike(self.shape, other.shape)


class _Seen(NamedTuple):
    """An exit's latest page."""

    token: str
    url: str
    digest: int | None
    checksum: int
    repeated: bool
    real_at: int
    """When it was asked for, if it was one of the site's real pages."""
    doubt: tuple[Shape, bool] | None
    """If it was not: its shape, and whether it was thin."""


class SiteLooks:
    """What this process has learnt of one site. Only the shapes of its block pages are shared."""

    def __init__(self, broker: Broker, site: str) -> None:
        self.asking: dict[Page, asyncio.Event] = {}
        """The pages on which an opinion is being sought."""
        self.site, self.pages = site, 0
        self._blocks, self._clock = broker.replica.blocks, broker.clock
        self._known, self._seen_once = KnownShapes(), KnownShapes()
        self._common: dict[int, None] = {}
        """Digests of pages that the site does give for many URLs, such as "nothing found"."""
        self._exits: dict[Exit, _Seen] = {}
        self._counted: tuple[int, Shape | None, bool] = 0, None, False
        self._lacking = KnownShapes()
        """The kinds of page that really lack their `expect`."""

    def see(self, page: Page, trust: Trust = Trust.NONE) -> None:
        """Note what its exit got, and set the page's `repeated`. A witness keeps its `trust` if it has that IP."""
        url, last = page.response.request.url, self._exits.pop(page.exit, None)
        last = last if last and last.token == page.lease.token else None
        digest = None if page.vouched else page.digest
        if last and last.url != url:
            page.repeated = digest is not None and (digest == last.digest or page.checksum == last.checksum)
        if last and not (page.exit.proxy.rotating or self._is_stuck(page)):
            page.trust = trust
        if page.vouched and not (self.has_learnt and self.pages % _SKETCH_EVERY):
            self._known.add(page.shape)
        self.pages += 1
        doubt = (page.shape, page.thin) if self.is_doubtful(page) else None
        checksum, real_at = 0 if page.vouched else page.checksum, 0 if doubt else page.lease.sent
        self._exits[page.exit] = _Seen(page.lease.token, url, digest, checksum, self._is_stuck(page), real_at, doubt)
        if len(self._exits) > _MOST_EXITS:
            del self._exits[next(iter(self._exits))]

    def _is_stuck(self, page: Page) -> bool:
        return page.repeated and page.digest not in self._common

    def _trust(self, seen: _Seen) -> Trust:
        if seen.repeated or not seen.doubt:
            return Trust.NONE if seen.repeated else Trust.TYPICAL
        shape, thin = seen.doubt
        usual, contested = self._census()
        if usual:
            return Trust.TYPICAL if alike(shape, usual) else Trust.VARIED
        return Trust.VARIED if thin or contested else Trust.TYPICAL

    def _census(self) -> tuple[Shape | None, bool]:
        """The doubtful kind of page that far more exits have got than any other; and whether two kinds vie for that.

        Blocked exits are taken to be the fewer.
        """
        if self._counted[0] != self.pages:
            kinds: Counter[Shape] = Counter()
            for seen in islice(reversed(self._exits.values()), 2 * _CHOICE):
                if seen.doubt:
                    kinds[next((kind for kind in kinds if alike(kind, seen.doubt[0])), seen.doubt[0])] += 1
            (first, most), (_, second) = [*kinds.most_common(2), (None, 0), (None, 0)][:2]
            usual = first if most - second >= _MARGIN else None
            self._counted = self.pages, usual, not usual and second >= 2
        return self._counted[1:]

    @property
    def is_contested(self) -> bool:
        return self._census()[1]

    @property
    def has_learnt(self) -> bool:
        return bool(len(self._known))

    def is_ordinary_miss(self, page: Page) -> bool:
        """Whether a page without its `expect` looks like no block. A rotating gateway can show no more than that."""
        no_blocks = page.exit.proxy.rotating and not self._blocks.get(self.site)
        return bool(page.miss) and (no_blocks or page.shape in self._known or page.shape in self._lacking)

    def is_doubtful(self, page: Page) -> bool:
        if page.miss or page.vouched:
            return bool(page.miss)
        return self._is_stuck(page) or page.shape not in self._known

    def confirm(self, page: Page, firmly: bool) -> None:
        """Other exits got the same. Unless one of them was known to be working, that must happen twice to be learnt."""
        if firmly and (seen := self._exits.get(page.exit)) and seen.url == page.response.request.url:
            self._exits[page.exit] = seen._replace(repeated=False, real_at=page.lease.sent, doubt=None)
        if page.miss:
            self._lacking.add(page.shape)
        if page.miss or page.vouched or page.response.status >= 300:
            return
        if not (firmly or page.shape in self._seen_once):
            self._seen_once.add(page.shape)
            return
        self._learn(page.shape)
        if page.repeated:
            self._common = dict.fromkeys([*self._common, page.digest][-_MOST_COMMON:])

    def learn_if_unanimous(self, page: Page, usable: int) -> None:
        """No second fetch is needed if the exits all get this kind of page, and each a different one."""
        recent = list(islice(reversed(self._exits.values()), _CHOICE))
        doubts = [(seen, seen.doubt[0]) for seen in recent if seen.doubt]
        enough = max(2, min(usable, _CENSUS if page.thin else _CENSUS // 2), len(recent) * _NEARLY_ALL)
        different = len({seen.digest for seen, _ in doubts}) == len({seen.url for seen, _ in doubts}) == len(doubts)
        if different and len(doubts) >= enough and all(not s.repeated and alike(one, page.shape) for s, one in doubts):
            self._learn(page.shape)

    def _learn(self, shape: Shape) -> None:
        self._known.add(shape)
        for exit, seen in self._exits.items():
            if seen.doubt and not seen.repeated and alike(seen.doubt[0], shape):
                self._exits[exit] = seen._replace(real_at=1, doubt=None)

    def witness(
        self, first: Page, suits: Callable[[Exit], bool], busy: Container[str]
    ) -> tuple[Exit | None, Trust, bool]:
        """The best exit to ask among those seen lately, its trust, and whether waiting could bring no better."""
        url, sent = first.response.request.url, first.lease.sent
        recent = list(islice(reversed(self._exits.items()), _CHOICE))
        ranked = {
            exit: (seen.real_at >= sent, bool(seen.real_at), self._trust(seen), exit.id not in busy)
            for exit, seen in reversed(recent)
            if seen.url != url and suits(exit)
        }
        if not ranked:
            return None, Trust.NONE, False
        best = max(ranked, key=ranked.__getitem__)
        fresh, _, trust, _ = ranked[best]
        heard = len(recent) >= _CENSUS or self.pages > 2 * len(recent)
        ideal = fresh or (trust is Trust.TYPICAL and heard and not any(seen.real_at for _, seen in recent))
        return best, Trust.WORKING if fresh else trust, ideal

    def is_block(self, page: Page) -> bool:
        """Whether the page is like one that two URLs have shown to be a block."""
        if page.vouched or not (blocks := self._blocks.get(self.site)):
            return False
        now = self._clock.now()
        like_one = any(
            len(urls) > 1 and until > now and alike(Shape(*shape), page.shape) for shape, urls, until in blocks
        )
        return like_one and page.shape not in self._known

    def overrule(self, page: Page) -> None:
        """Another exit got the real page. Sites also vary by region and experiment, so one URL is not enough."""
        if page.shape in self._known or (page.miss and not page.thin):
            return
        url, now = scatter(page.response.request.url), self._clock.now()

        def add(old: tuple[Block, ...] | None) -> tuple[Block, ...]:
            live = [block for block in old or () if block.until > now]
            same = next((block for block in live if alike(Shape(*block.shape), page.shape)), None)
            urls = tuple({url, *(same.urls if same else ())})[:2]
            return (*(block for block in live if block is not same), Block(page.shape, urls, now + _BLOCK_MEMORY))[
                -_MOST_BLOCKS:
            ]

        self._blocks.update(self.site, add, _BLOCK_MEMORY)
