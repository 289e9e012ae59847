"""Weigh the signatures found on a page against the signs that it is an ordinary one."""

import re
from typing import NamedTuple
from urllib.parse import unquote_plus

from crawler.bans.page import Page
from crawler.bans.phrases import expand, normalise
from crawler.bans.signatures import Signature, Signatures
from crawler.bans.verdict import Verdict

# The score at which a page is a refusal.
ENOUGH = 3
# The least weight that is enough on a page that says nothing else.
SUSPICIOUS = 2
# The weight of markup that only a block page has.
CONCLUSIVE = 8

# An article about blocking can use every phrase there is, so words alone earn no more than this.
_MAX_FOR_WORDS = 6
# A refusal comes to the point at once.
_LEAD = 700
_FEW_WORDS = 200
_FEW_LINKS = 3
_MANY_LINKS = 25
# The score loses a point for each of these lengths that the message exceeds.
_LENGTHS = (900, 1500, 2200, 3000, 4000)
_MAX_MESSAGE = 5000
_PRICE_WEIGHT = -3
_PRICE = re.compile(r"[$€£¥₽]\s?\d|\d\s?(?:[$€£₽₴]|(?:руб|грн|zł|USD|EUR|RUB)\b)")
# What is quoted or supposed is not asserted, but "if you are not a bot" is said only to a suspect.
_QUOTED = re.compile(r"\"[^\"]{1,120}\"|“[^”]{1,120}”|«[^»]{1,120}»|„[^“]{1,120}“")
_SUPPOSED = re.compile(r"\b(?:If|When|Если|Когда) (?!вы не (?:ро)?бот|you(?: are|'re) not a (?:ro)?bot)[^.,!?]{1,120}")


class Finding(NamedTuple):
    """A signature that matched a page: where, and by which of its phrases."""

    place: str
    phrase: str
    signature: Signature

    def verdict(self) -> Verdict:
        return self.signature.verdict(f'{self.place} "{self.phrase}"')


def weigh(page: Page, url: str, signatures: Signatures, *, bias: int = 0) -> Verdict | None:
    """The verdict of the built-in signatures. `bias` is what the response adds to its page's score."""
    if len(page.text) > _MAX_MESSAGE and len(page.message) > _MAX_MESSAGE:
        return None
    # Most pages lack the very words, and that takes one pass to see.
    if not _may_suffice(signatures.possible(f"{page.title} {page.text}", page.source), page, bias):
        return None
    findings = _in_code(page.code, signatures) + _said(page, url, signatures)
    if not _may_suffice(_signatures(findings), page, bias):
        return None
    # What speaks for a page counts wherever it is, except in menus that every page of the site has.
    own = f"{page.title} {page.message if page.links > _MANY_LINKS else page.text}"
    findings += [finding for finding in _in_text(own, signatures) if finding.signature.weight < 0]
    findings = _applicable(findings, page)
    chief = max(findings, key=lambda finding: finding.signature.weight, default=None)
    if chief is None or chief.signature.weight <= 0:
        return None
    weights = [signature.weight for signature in _signatures(findings)]
    titled = any(finding.signature.weight > 0 and finding.phrase == normalise(page.title) for finding in findings)
    return chief.verdict() if _score(weights, page, titled) + bias >= ENOUGH else None


def weigh_own(page: Page, source: str, signatures: Signatures) -> Verdict | None:
    """The verdict of a user's signatures, which hold anywhere on a page of any shape."""
    findings = _in_code(source, signatures) + _in_titles(page, signatures)
    if signatures.text:
        findings += _in_text(f"{page.title} {page.text}", signatures)
    findings = _applicable(findings, page)
    if sum(signature.weight for signature in _signatures(findings)) < ENOUGH:
        return None
    return max(findings, key=lambda finding: finding.signature.weight).verdict()


def _may_suffice(found: set[Signature], page: Page, bias: int) -> bool:
    weights = [signature.weight for signature in found if signature.weight > 0 and _is_short_enough(page, signature)]
    return bool(weights) and sum(weights) + (max(weights) >= SUSPICIOUS) + bias >= ENOUGH


def _score(weights: list[int], page: Page, titled: bool) -> int:
    doubt = sum(weight for weight in weights if weight < 0)
    if _PRICE.search(page.message):
        doubt += _PRICE_WEIGHT
    # Block pages say little and lead nowhere.
    length = len(page.message)
    shape = -sum(length > limit for limit in _LENGTHS)
    if page.links > _MANY_LINKS:
        shape = 2 * shape - 1 if max(weights) < CONCLUSIVE else shape - 1
    # A page whose whole title is a refusal may say a little more, and still say nothing else.
    slack = 3 if titled else 1
    if length <= _FEW_WORDS * slack and page.links <= _FEW_LINKS * slack and max(weights) >= SUSPICIOUS:
        shape = 1
    if max(weights) >= CONCLUSIVE:
        return CONCLUSIVE + doubt // 2 + shape
    return min(sum(weight for weight in weights if weight > 0), _MAX_FOR_WORDS) + doubt + shape


def _said(page: Page, url: str, signatures: Signatures) -> list[Finding]:
    """What the page opens with."""
    lead = _QUOTED.sub(" ", f"{page.title[:_LEAD]} {page.message[:_LEAD]}")
    asserted = _SUPPOSED.sub(" ", lead)
    said = _in_titles(page, signatures) + _in_text(asserted, signatures)
    if asserted != lead:
        said += [finding for finding in _in_text(lead, signatures) if finding.signature.weight < SUSPICIOUS]
    if not said:
        return said
    # A search page repeats whatever was asked of it.
    echo = normalise(f"{unquote_plus(url.partition('?')[2])} {page.typed}")
    against = [finding for finding in said if finding.signature.weight > 0 and finding.phrase not in echo]
    against = [finding for finding in against if not any(_outweighs(other, finding) for other in against)]
    return against + [finding for finding in said if finding.signature.weight < 0]


def _outweighs(finding: Finding, other: Finding) -> bool:
    """The word "denied" adds nothing to "access denied", and neither does "access" near "denied"."""
    ranks = [(found.signature.weight, not found.signature.near) for found in (finding, other)]
    return ranks[0] > ranks[1] and (other.phrase in finding.phrase or finding.phrase in other.phrase)


def _signatures(findings: list[Finding]) -> set[Signature]:
    return {finding.signature for finding in findings}


def _in_code(code: str, signatures: Signatures) -> list[Finding]:
    return [Finding("markup", *match) for match in signatures.markup.find(code)]


def _in_text(text: str, signatures: Signatures) -> list[Finding]:
    return [Finding("says", *match) for match in signatures.for_text(text)]


def _in_titles(page: Page, signatures: Signatures) -> list[Finding]:
    """A page that says only a few words is all title."""
    titles = [page.title, *page.headings, *([page.message] if len(page.message) <= _FEW_WORDS else [])]
    return [Finding("title", *match) for title in titles for match in signatures.for_title(title)]


def _applicable(findings: list[Finding], page: Page) -> list[Finding]:
    names = {finding.signature.name for finding in findings}
    return [
        finding
        for finding in findings
        if _is_short_enough(page, finding.signature)
        and names.isdisjoint(finding.signature.phrases("unless"))
        and _has_markup(page, finding.signature.phrases("with_markup"))
    ]


def _is_short_enough(page: Page, signature: Signature) -> bool:
    return signature.max_text is None or len(page.text) <= signature.max_text


def _has_markup(page: Page, phrases: tuple[str, ...]) -> bool:
    if not phrases:
        return True
    code = f" {normalise(page.code)} "
    return any(f" {reading} " in code for phrase in phrases for reading in expand(phrase))
