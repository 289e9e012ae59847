"""What a site's pages look like, which exits get them, and so which of several fetches of one URL is the real page."""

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
from crawler.base.bounded import keep_latest
from crawler.broker import Exit, Lease
from crawler.download.blocks import LearntBlocks
from crawler.download.chain import Chain
from crawler.web import Response

_LEAD, _CONTESTED_LEAD = 5, 12
"""The votes that a page needs if it has as little content as a block page, and its lead if exits disagree."""
_MARGIN = 5
"""So many more exits must have got one kind of page than any other, for that to be the usual kind."""
_NEARLY_ALL = 0.75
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
    sent: int
    thin: bool
    doubt: Shape | None
    """Its shape, unless it is known to be one of the site's real pages."""


class SiteLooks:
    """What this process has learnt of one site. Only the shapes of its block pages are shared."""

    def __init__(self, blocks: LearntBlocks) -> None:
        self.asking: dict[Page, asyncio.Event] = {}
        """The pages on which an opinion is being sought."""
        self.pages, self._blocks = 0, blocks
        self._known, self._seen_once = KnownShapes(), KnownShapes()
        self._common: dict[int, None] = {}
        """Digests of pages that the site does give for many URLs, such as "nothing found"."""
        self._exits: dict[Exit, _Seen] = {}
        self._counted: tuple[int, Shape | None, bool] = 0, None, False
        self._lacking = KnownShapes()
        """The kinds of page that really lack their `expect`."""

    def see(self, page: Page, trust: Trust = Trust.NONE) -> bool:
        """Note what its exit got, and say whether that is doubtful. A witness with the same IP keeps its `trust`."""
        url, last = page.response.request.url, self._exits.get(page.exit)
        last = last if last and last.token == page.lease.token else None
        digest = None if page.vouched else page.digest
        if last and last.url != url:
            page.repeated = digest is not None and (digest == last.digest or page.checksum == last.checksum)
        if last and trust > Trust.NONE and not (page.exit.proxy.rotating or self._is_stuck(page)):
            page.trust = Trust.NONE if self._is_in_a_rut(last, page) else trust
        if page.vouched and not (self.has_learnt and self.pages % _SKETCH_EVERY):
            self._known.add(page.shape)
        self.pages += 1
        doubt, checksum = page.shape if self.is_doubtful(page) else None, 0 if page.vouched else page.checksum
        thin, stuck = bool(doubt) and page.thin, self._is_stuck(page)
        seen = _Seen(page.lease.token, url, digest, checksum, stuck, page.lease.sent, thin, doubt)
        keep_latest(self._exits, page.exit, seen, _MOST_EXITS)
        return bool(doubt)

    def _is_stuck(self, page: Page) -> bool:
        return page.repeated and page.digest not in self._common

    def _is_in_a_rut(self, last: _Seen, page: Page) -> bool:
        """Whether its exit keeps getting a thin kind of page that others do not, and so is no witness to that kind."""
        if not (last.doubt and page.thin and alike(last.doubt, page.shape)) or self.is_ordinary_miss(page):
            return False
        usual, contested = self._census()
        return not alike(usual, page.shape) if usual else contested or self.has_learnt

    def _trust(self, seen: _Seen) -> Trust:
        if seen.repeated or not seen.doubt:
            return Trust.NONE if seen.repeated else Trust.TYPICAL
        usual, contested = self._census()
        if usual:
            return Trust.TYPICAL if alike(seen.doubt, usual) else Trust.VARIED
        return Trust.VARIED if seen.thin or contested else Trust.TYPICAL

    def _census(self) -> tuple[Shape | None, bool]:
        """The doubtful kind of page that far more exits have got than any other; and whether two kinds vie for that.

        Blocked exits are taken to be the fewer.
        """
        if self._counted[0] != self.pages:
            kinds: Counter[Shape] = Counter()
            for seen in islice(reversed(self._exits.values()), 2 * _CHOICE):
                if seen.doubt:
                    kinds[next((kind for kind in kinds if alike(kind, seen.doubt)), seen.doubt)] += 1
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
        no_blocks = page.exit.proxy.rotating and not self._blocks
        return bool(page.miss) and (no_blocks or page.shape in self._known or page.shape in self._lacking)

    def is_doubtful(self, page: Page) -> bool:
        if page.miss or page.vouched:
            return bool(page.miss)
        return self._is_stuck(page) or page.shape not in self._known

    def confirm(self, page: Page, firmly: bool) -> None:
        """Other exits got the same. Unless one of them was known to be working, that must happen twice to be learnt."""
        if firmly and (seen := self._exits.get(page.exit)) and seen.url == page.response.request.url:
            self._exits[page.exit] = seen._replace(repeated=False, sent=page.lease.sent, doubt=None)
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
        doubts = [(seen, seen.doubt) for seen in recent if seen.doubt]
        enough = max(2, min(usable, _CENSUS if page.thin else _CENSUS // 2), len(recent) * _NEARLY_ALL)
        different = len({seen.digest for seen, _ in doubts}) == len({seen.url for seen, _ in doubts}) == len(doubts)
        if different and len(doubts) >= enough and all(not s.repeated and alike(one, page.shape) for s, one in doubts):
            self._learn(page.shape)

    def _learn(self, shape: Shape) -> None:
        self._known.add(shape)
        for exit, seen in self._exits.items():
            if seen.doubt and not seen.repeated and alike(seen.doubt, shape):
                # Only a page that was known to be real when it came shows that its exit is working now.
                self._exits[exit] = seen._replace(sent=0, doubt=None)

    def witness(
        self, first: Page, suits: Callable[[Exit], bool], busy: Container[str]
    ) -> tuple[Exit | None, Trust, bool]:
        """The best exit to ask among those seen lately, its trust, and whether waiting could bring no better."""
        url, sent = first.response.request.url, first.lease.sent
        recent = list(islice(reversed(self._exits.items()), _CHOICE))
        ranked = {
            exit: (not seen.doubt and seen.sent >= sent, not seen.doubt, self._trust(seen), exit.id not in busy)
            for exit, seen in reversed(recent)
            if seen.url != url and suits(exit)
        }
        if not ranked:
            return None, Trust.NONE, False
        best = max(ranked, key=ranked.__getitem__)
        fresh, _, trust, _ = ranked[best]
        heard = len(recent) >= _CENSUS or self.pages > 2 * len(recent)
        ideal = fresh or (trust is Trust.TYPICAL and heard and all(seen.doubt for _, seen in recent))
        return best, Trust.WORKING if fresh else trust, ideal

    def may_be_newly_blocked(self, page: Page) -> bool | None:
        """Whether a witness's block may have begun with this very page. None if it takes the exit's next to tell.

        A site that allows each IP so many requests blocks several exits at about the same time.
        """
        if not (self.has_learnt and page.thin and self.is_doubtful(page)) or self.is_ordinary_miss(page):
            return False
        if self._blocks.witnessed(page.shape):
            return True
        seen = self._exits.get(page.exit)
        if seen and seen.url == page.response.request.url:
            return None
        return bool(seen and seen.doubt and alike(seen.doubt, page.shape))

    def winner(self, pages: list[Page]) -> Page | None:
        """Which of these fetches of one URL is the real page; None if it takes another to tell."""
        first, latest = pages[0], pages[-1]
        if not self.is_doubtful(first):
            return first
        if latest is first:
            return None
        if latest.response.status >= 300:
            # A block page may hide a 404. But a page with content may be one that can be fetched only once.
            return None if latest.trust < Trust.TYPICAL else latest if first.thin else first
        if not self.is_doubtful(latest) and (first.thin or first.repeated or first.miss or not latest.thin):
            return first if first.agrees(latest) and not first.miss else latest
        group = [page for page in pages if page.agrees(latest)]
        if len(group) < 2:
            return None
        if (not latest.thin and group == pages) or self.is_ordinary_miss(latest):
            return group[0]
        lead = sum(page.trust if page in group else -page.trust for page in pages)
        return group[0] if lead >= (_LEAD if group == pages else _CONTESTED_LEAD) else None

    def is_block(self, page: Page) -> bool:
        return not page.vouched and page.shape in self._blocks and page.shape not in self._known

    def overrule(self, page: Page) -> None:
        """Another exit got the real page, so this one may be of a kind that is a block."""
        if page.shape not in self._known and (page.thin or not page.miss):
            self._blocks.add(page.shape, page.response.request.url)
