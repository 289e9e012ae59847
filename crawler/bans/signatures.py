"""Signatures: their file format, and the indexes that find them."""

import bisect
import functools
import re
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct

from crawler.bans.phrases import PhraseIndex, expand, normalise, spell, tokens, words
from crawler.bans.verdict import Kind, Verdict
from crawler.base.errors import UsageError

Phrases = str | tuple[str, ...]
_PHRASE_FIELDS = ("title", "text", "markup", "header", "location", "json_key")
_TITLE_SEPARATOR = re.compile(r" [-–—·•/»] |[|:(]|[.!?,] ")
# The most words that may lie between a phrase and one that it must be `near`.
_NEAR = 7
# How far back such a phrase is looked for, its own words included.
_REACH = 32
_HELP = "see docs/detector.md for the format"


class Signature(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """One kind of evidence. It is found when any one of its phrases is."""

    name: Annotated[str, Meta(min_length=1, max_length=40)]
    reason: str = ""
    kind: Kind = "ban"
    weight: int = 8
    title: Phrases = ()
    text: Phrases = ()
    markup: Phrases = ()
    header: Phrases = ()
    location: Phrases = ()
    json_key: Phrases = ()
    with_markup: Phrases = ()
    near: Phrases = ()
    unless: Phrases = ()
    max_text: Annotated[int, Meta(ge=0)] | None = None

    def phrases(self, field: str) -> tuple[str, ...]:
        value: Phrases = getattr(self, field)
        return (value,) if isinstance(value, str) else value

    def verdict(self, evidence: str) -> Verdict:
        return Verdict(f"{self.reason or self.name} ({evidence})", self.kind, rule=self.name)


_Span = tuple[int, int, Signature]


class _File(Struct, forbid_unknown_fields=True):
    """The contents of one signature file."""

    signature: list[Signature] = []


class Signatures:
    """A set of signatures, indexed by where they look."""

    def __init__(self, signatures: Iterable[Signature]) -> None:
        self.all = tuple(signatures)
        self.headers: dict[str, list[tuple[str, Signature]]] = {}
        for signature in self.all:
            for header in signature.phrases("header"):
                name, _, value = header.partition(":")
                self.headers.setdefault(name.strip().lower(), []).append((value.strip().lower(), signature))
        self.locations = self._exact("location")
        self.json_keys = self._exact("json_key")
        self._titles = self._exact("title")
        self._alarming_title_words = {
            max(title.split(), key=len) for title, signature in self._titles.items() if signature.weight > 0
        }
        self.read_pages = any(signature.title or signature.text or signature.markup for signature in self.all)

    @functools.cached_property
    def text(self) -> PhraseIndex[Signature]:
        return _index(self.all, "text")

    @functools.cached_property
    def markup(self) -> PhraseIndex[Signature]:
        return _index(self.all, "markup")

    @functools.cached_property
    def _near(self) -> PhraseIndex[Signature]:
        return _index(self.all, "near")

    @functools.cached_property
    def _alarming(self) -> PhraseIndex[Signature]:
        return _index([signature for signature in self.all if signature.weight > 0], "title", "text")

    def possible(self, text: str, code: str) -> set[Signature]:
        """The signatures for which a page has all the words, in any order."""
        present = tokens(text)
        # Built-in markup phrases are ASCII, which splits faster.
        names = words(code.encode("ascii", "replace").decode())
        found = self._alarming.possible(present) | self.markup.possible(names)
        if paired := {signature for signature in found if signature.near}:
            found -= paired - self._near.possible(present)
        return found

    def for_text(self, text: str) -> list[tuple[str, Signature]]:
        """Signatures found in the text, each with the words that make it."""
        sequence = tokens(text)
        found = list(self.text.locate(sequence))
        spans = [span for span in found if not span[2].near]
        if len(spans) < len(found):
            partners = list(self._near.locate(sequence))
            spans += filter(None, (_with_nearest(span, partners) for span in found if span[2].near))
        return list(dict.fromkeys((spell(sequence[start:end]), signature) for start, end, signature in spans))

    def is_alarming_title(self, title: str) -> bool:
        if self._alarming_title_words.isdisjoint(words(title)):
            return False
        return any(signature.weight > 0 for _, signature in self.for_title(title))

    def for_title(self, title: str) -> list[tuple[str, Signature]]:
        """Signatures that name the whole title or one part of it, as in `Access denied | Shop`."""
        parts = _TITLE_SEPARATOR.split(title)
        if len(parts) > 1:
            parts.append(title)
        return [(part, self._titles[part]) for part in map(normalise, parts) if part in self._titles]

    def _exact(self, field: str) -> dict[str, Signature]:
        return {
            reading: signature
            for signature in self.all
            for phrase in signature.phrases(field)
            for reading in expand(phrase)
        }


def _index(signatures: Iterable[Signature], *fields: str) -> PhraseIndex[Signature]:
    index: PhraseIndex[Signature] = PhraseIndex()
    for signature in signatures:
        for field in fields:
            for phrase in signature.phrases(field):
                index.add(phrase, signature)
    return index


def _with_nearest(span: _Span, partners: list[_Span]) -> _Span | None:
    """The span, stretched to the closest of its signature's `near` phrases, which come in order."""
    start, end, signature = span
    first, last = (bisect.bisect(partners, edge, key=itemgetter(0)) for edge in (start - _REACH, end + _NEAR))
    joined = [
        (min(start, left), max(end, right), signature)
        for left, right, owner in partners[first:last]
        if owner is signature and 0 <= max(left - end, start - right) <= _NEAR
    ]
    return min(joined, key=lambda span: span[1] - span[0], default=None)


@functools.cache
def builtin_signatures() -> Signatures:
    files = sorted(Path(__file__).with_name("data").glob("*.toml"))
    return Signatures(
        signature for file in files for signature in msgspec.toml.decode(file.read_bytes(), type=_File).signature
    )


def read_signatures(path: str) -> list[Signature]:
    """The signatures in a user's file."""
    from crawler.base.textfiles import read_text

    try:
        signatures = msgspec.toml.decode(read_text(path), type=_File).signature
    except msgspec.ValidationError as error:
        kinds = f" (kind is one of {', '.join(get_args(Kind))})" if ".kind" in str(error) else ""
        raise UsageError(f"{path}: {error}{kinds}; {_HELP}") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}; {_HELP}") from None
    if not signatures:
        raise UsageError(f"{path} has no [[signature]] table; {_HELP}")
    for signature in signatures:
        if problem := _problem(signature):
            raise UsageError(f"{path}: signature {signature.name!r} {problem}; {_HELP}")
    return signatures


def _problem(signature: Signature) -> str | None:
    if not any(signature.phrases(field) for field in _PHRASE_FIELDS):
        return f"matches nothing: give it one of {', '.join(_PHRASE_FIELDS)}"
    if signature.near and not signature.text:
        return "has near without text, whose phrases it must be near"
    for field in (*_PHRASE_FIELDS, "with_markup", "near"):
        for phrase in signature.phrases(field):
            if not all(expand(phrase)):
                return f"has a {field} phrase with no letter or digit, {phrase!r}"
    return None
