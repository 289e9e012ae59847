"""The prices that a page shows, and which of them is its product's."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from math import log10

from crawler.market.extraction import money, words
from crawler.market.extraction.outline import Element
from crawler.market.extraction.page import Page

# An element with no more text than this is about one price, so that its class names say what that price is.
_LABELLED = 60
# An amount in a longer line is part of a sentence.
_PROSE = 110
# The most text between a price and the old one that it replaces.
_PAIRED = 120
# The most text in an entry of a list.
_ENTRY = 300
_RANGE_START = re.compile(rf"({money.NUMBER.pattern}) ?[-–—~] ?$")
_CENTS_AFTER_SIGN = re.compile(r"\t?(\d\d)(?![\d%]|[.,]\d)")
# After a whole number, a word would more likely make it a count, as in "12 offers".
_BARE = re.compile(
    rf"\s*(?:[^\W\d]{{1,12}}:?\s+){{0,2}}({money.NUMBER.pattern})"
    r"(?:(?<=[.,]\d\d)[^\d%]{1,14}|[\s.,*–-]*(?:[^\W\d]\.?)?\s*)"
)
# Within so many characters of the heading, "price on request" is said of the page's own product.
_NEAR = 300
_MAX_TAGS = 2000


@dataclass(slots=True, eq=False)
class PriceTag:
    """An amount of money that the page shows."""

    amount: Decimal
    currency: str | None
    start: int
    end: int
    element: Element
    is_old: bool = False
    """Whether it is crossed out, or labelled as a former or recommended price."""
    is_net: bool = False
    """Whether it is labelled as being without VAT."""
    is_named: bool = False
    """Whether its element's class or id says that it is a price."""
    score: float = 0.0
    """How much it looks like the price of the page's product. Above 0, more likely than not."""


class PriceTags:
    """A page's price tags: those of its own product in `own`, and the others in `foreign`."""

    def __init__(self, page: Page, buttons: list[Element]) -> None:
        self._page, self._outline, self._buttons = page, page.outline, buttons
        title = page.response.css("title").text() or ""
        numbers = money.NUMBER.findall(title) if money.SIGN.search(title) else []
        self._in_title = {money.written_amount(number) for number in numbers}
        signed = list(self._signed())
        tags = sorted([*signed, *self._unsigned(signed)], key=lambda tag: tag.start)[:_MAX_TAGS]
        self.own = [tag for tag in tags if not page.is_foreign(tag.element)]
        self.foreign = [tag for tag in tags if page.is_foreign(tag.element)]
        for tag in self.own:
            tag.is_old, tag.is_named = self._is_old(tag), bool(words.PRICE_NAME.search(self._names(tag)))
            tag.is_net = self._is_net(tag)
        near = page.heading.end if page.heading else 0
        self._is_on_request = bool(words.ON_REQUEST.search(self._outline.text, near, near + _NEAR))
        for tag in self.own:
            tag.score = self._score(tag)
        for tag in self.own:
            tag.is_old = tag.is_old or self._is_undercut(tag)

    def best(self) -> PriceTag | None:
        """The price to pay, unless no tag looks enough like it."""
        current = [tag for tag in self.own if not tag.is_old and tag.score > 0]
        return max(current, key=lambda tag: tag.score, default=None)

    def showing(self, amount: Decimal | None) -> list[PriceTag]:
        """The product's tags with this amount, the likeliest first."""
        return sorted((tag for tag in self.own if tag.amount == amount), key=lambda tag: -tag.score)

    def replaced_by(self, tag: PriceTag) -> PriceTag | None:
        """The old price that stands beside a tag."""
        old = [each for each in self._beside(tag) if each.is_old and each.amount > tag.amount]
        return min((each for each in old if not each.element.hidden), key=lambda each: _gap(each, tag), default=None)

    def stands_out(self, tag: PriceTag | None) -> bool:
        """Whether no other amount looks nearly as much like the price, as those in a table of rates do."""
        rivals = (each for each in self.own if tag and each.amount != tag.amount and each.score > tag.score - 0.5)
        return all(each.is_old for each in rivals)

    def count_on_tiles(self) -> int:
        """How many prices are on tiles, other than those of a shelf that is named as related products."""
        lineages = (list(tag.element.lineage()) for tag in self.foreign[:50])
        tiled = (boxes for boxes in lineages if any(map(self._page.is_tile, boxes)))
        return sum(not any(words.OTHER_PRODUCTS_NAME.search(box.names) for box in boxes) for boxes in tiled)

    def is_a_list(self, tag: PriceTag | None) -> bool:
        """Whether a tag is in one of several boxes alike, each with a price and a title or a button of its own."""
        for box in tag.element.lineage() if tag else ():
            if box.parent is None or box.size > _ENTRY or (self._page.heading and box.holds(self._page.heading)):
                break
            if parts := self._entry_parts(box):
                alike = [
                    each for each in box.parent.children[:60] if each.is_like(box) and self._entry_parts(each) == parts
                ]
                if len({self._outline.text_of(each) for each in alike}) > 1:
                    return True
        return False

    def _entry_parts(self, box: Element) -> set[str]:
        """The tags of the titles and buttons in a small box with a price."""
        if box.size > _ENTRY or not any(box.start <= tag.start < box.end for tag in (*self.own, *self.foreign)):
            return set()
        return {each.tag for each in box.descendants() if each.tag in ("h2", "h3", "h4") or each in self._buttons}

    def _beside(self, tag: PriceTag, gap: int = _PAIRED) -> Iterator[PriceTag]:
        place = bisect_left(self.own, tag.start, key=lambda each: each.start)
        return (each for each in self.own[max(0, place - 6) : place + 7] if each is not tag and _gap(each, tag) <= gap)

    def _signed(self) -> Iterator[PriceTag]:
        """The numbers with a currency sign. A sign between two numbers belongs to the nearer in the markup."""
        text, taken = self._outline.text, 0
        numbers = list(money.NUMBER.finditer(text))
        for number, following in zip(numbers, [*numbers[1:], None], strict=False):
            if number.start() < taken:
                continue
            start, end, digits = number.start(), number.end(), number[0]
            sign = self._sign_before(start, taken)
            if sign is None:
                sign = self._sign_after(end)
                if sign is None:
                    continue
                cents = _CENTS_AFTER_SIGN.match(text, sign.end())
                if cents and sign[0] == "€" and sign.start() == end and not re.search(r"[.,]\d\d?$", digits):
                    digits, end = f"{digits}.{cents[1]}", cents.end()
                elif following and self._is_claimed(sign, number, following):
                    continue
                elif low := _RANGE_START.search(text, max(taken, start - 20), start):
                    start, digits = low.start(), low[1]
            start, end = min(start, sign.start()), max(end, sign.end())
            taken = end
            currency = money.currency_code(sign[0], self._page.places)
            if (amount := money.written_amount(digits, currency)) and not text.startswith("%", number.end()):
                yield PriceTag(amount, currency, start, end, self._outline.around(start, end))

    def _sign_before(self, start: int, taken: int) -> re.Match[str] | None:
        text = self._outline.text
        signs = list(money.SIGN.finditer(text, max(taken, start - 8), start))
        if not signs or text[signs[-1].end() : start].strip() or signs[-1][0] in (",-", ":-"):
            return None
        return signs[-1] if self._is_one_tag(signs[-1].start(), start + 1) else None

    def _sign_after(self, end: int) -> re.Match[str] | None:
        text = self._outline.text
        gap = len(text[end : end + 3]) - len(text[end : end + 3].lstrip())
        sign = money.SIGN.match(text, end + gap)
        if sign and sign[0] in (",-", ":-"):
            return self._sign_after(sign.end()) or sign
        return sign if sign and self._is_one_tag(end - 1, sign.end()) else None

    def _is_one_tag(self, start: int, end: int) -> bool:
        """A sign and a number on different lines go together only in a small box of their own."""
        return "\n" not in self._outline.text[start:end] or self._outline.around(start, end).size < 24

    def _is_claimed(self, sign: re.Match[str], number: re.Match[str], following: re.Match[str]) -> bool:
        """Whether the sign after a number is rather the sign of the next."""
        if self._outline.text[sign.end() : following.start()].strip():
            return False
        left = (self._outline.around(number.start(), sign.end()).size, sign.start() - number.end())
        right = (self._outline.around(sign.start(), following.end()).size, following.start() - sign.end())
        return right < left or (right == left and sign[0] in "$£")

    def _unsigned(self, signed: list[PriceTag]) -> Iterator[PriceTag]:
        """Numbers alone in an element that is named as a price. A style sheet often adds their sign."""
        covered = {position for tag in signed for position in range(tag.start, tag.end)}
        for element in self._outline.elements:
            if 0 < element.size < 30 and words.PRICE_NAME.search(element.names):
                found = _BARE.fullmatch(self._outline.text, element.start, element.end)
                if found and found.start(1) not in covered and (amount := money.written_amount(found[1])):
                    covered.update(range(*found.span(1)))
                    yield PriceTag(amount, None, *found.span(1), self._outline.around(*found.span(1)))

    def _names(self, tag: PriceTag) -> str:
        """The names of the elements that are about this price alone."""
        text = self._outline.text
        alone = (
            each
            for each in tag.element.wrappers(_LABELLED)
            if len(set(money.NUMBER.findall(text, each.start, each.end))) < 2 or each is tag.element
        )
        return " | ".join(each.names for each in alone)

    def _before(self, tag: PriceTag) -> str:
        """The words that lead up to a tag: on its line, or else on the line above, if that is a label."""
        *above, line = self._outline.text[max(0, tag.start - 40) : tag.start].split("\n")
        is_label = above and not line.strip() and self._outline.around(tag.start - len(line) - 3, tag.end).size < 60
        return above[-1] if is_label else line

    def _is_old(self, tag: PriceTag) -> bool:
        for each in tag.element.wrappers(_LABELLED):
            if each.tag in ("del", "s", "strike") or "line-through" in each.get("style"):
                return True
        names = re.sub(r"\b(?:no|not|has|with|without) \w+", "", self._names(tag))
        return bool(words.OLD_NAME.search(names) or words.OLD_BEFORE.search(self._before(tag)))

    def _is_net(self, tag: PriceTag) -> bool:
        # In "£10 ex VAT £12", the label belongs to the first.
        before = self._before(tag)
        is_labelled = words.NET_BEFORE.search(before) and not re.search(r"\d", before)
        return bool(
            is_labelled or words.NET_AFTER.match(self._outline.text, tag.end) or words.NET_NAME.search(self._names(tag))
        )

    def _is_undercut(self, tag: PriceTag) -> bool:
        """Whether a price has a sale price beside it: any, if it is the "regular" one, or else the other of a pair."""
        near = [each for each in self._beside(tag, 40) if not each.element.hidden and each.amount != tag.amount]
        lower = [each for each in near if each.amount < tag.amount and not (each.is_old or each.is_net)]
        lower = [each for each in lower if each.score > 0]
        names = self._names(tag)
        if words.REGULAR_NAME.search(names) or words.REGULAR_BEFORE.search(self._before(tag)):
            return any(each.amount > tag.amount / 10 for each in lower)
        # Where class names are generated, only a style sheet says which of the two is crossed out.
        if len(lower) != 1 or any(each.is_old for each in near) or words.CURRENT_NAME.search(names):
            return False
        other = lower[0]
        between = self._outline.text[min(tag.end, other.end) : max(tag.start, other.start)]
        is_alike = other.currency == tag.currency and other.is_named >= tag.is_named
        is_saving = other.amount < tag.amount / 3 or words.BADGE_NAME.search(other.element.names)
        return is_alike and not between.strip() and not is_saving

    def _score(self, tag: PriceTag) -> float:
        text, names, before = self._outline.text, self._names(tag), self._before(tag)
        block = " | ".join(each.names for each in tag.element.wrappers(4 * _LABELLED))
        line = len(text[max(0, tag.start - _PROSE) : tag.start].rpartition("\n")[2])
        line += len(text[tag.end : tag.end + _PROSE].partition("\n")[0])
        to_button = min((abs(button.start - tag.end) for button in self._buttons), default=10_000)
        aside = (
            words.NOT_THE_PRICE_NAME.search(names)
            or words.NOT_THE_PRICE_BEFORE.search(before)
            or words.NOT_THE_PRICE_AFTER.match(text, tag.end)
        )
        evidence = (
            (2.0, tag.is_named),
            (0.7, words.PRICE_NAME.search(block)),
            (1.0, tag.is_named and words.CURRENT_NAME.search(names)),
            (1.0, words.PRICE_LABEL.search(before)),
            (1.0, to_button < 300),
            (1.5, any(each.is_old and tag.amount < each.amount < 5 * tag.amount for each in self._beside(tag, 40))),
            (1.5, tag.amount in self._in_title),
            (0.5, line < 4),
            (-1.0, tag.currency is None),
            (-1.5, words.NOT_THE_PRICE_NAME.search(block)),
            (-2.0, line >= _PROSE and not tag.is_named),
            (-2.5, tag.is_net),
            (-3.0, tag.element.hidden),
            (-4.0, self._is_on_request and not tag.is_named),
            (-6.0, any(_is_option(each) for each in tag.element.wrappers(2 * _LABELLED))),
            (-4.0, words.VARIANT_NAME.search(block) and not words.CHOSEN_NAME.search(block)),
            (-7.0, aside),
        )
        nearness = 1.5 - 2.2 * log10(1 + self._page.distance(tag.start) / 100)
        return nearness + sum(weight for weight, holds in evidence if holds)


def _is_option(element: Element) -> bool:
    """Whether an element offers an extra, such as gift wrap, by a box to tick."""
    return element.tag == "label" and any(each.get("type") == "checkbox" for each in element.children)


def _gap(one: PriceTag, other: PriceTag) -> int:
    return max(one.start - other.end, other.start - one.end)
