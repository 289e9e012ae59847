"""Find many phrases at once, as whole words, whatever their case and punctuation."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_TO_SPACES = bytes.maketrans(_ASCII_PUNCTUATION, b" " * len(_ASCII_PUNCTUATION))
# Classes so wide take long to compile, so `re` is left to do that when a text first needs them.
_OTHER_PUNCTUATION = (
    "[\u0080-\u00bf\u060c\u061f\u2000-\u2bff\u3000-\u303f\ufe00-\uff0f\uff1a-\uff20\U0001f000-\U0001faff]"
)
# Thai, Chinese, Japanese and Korean do not set their words apart.
_UNSPACED = "([\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af])"
_SPACE_IN_UNSPACED = f"(?<={_UNSPACED}) | (?={_UNSPACED})"
# In the tree of phrases, the key of those that end at a node. No word is empty.
_END = ""


def words(text: str) -> list[str]:
    """The words in lower case. Translating bytes is several times faster than matching words."""
    if not text.isascii():
        text = re.sub(_OTHER_PUNCTUATION, " ", text).replace("İ", "i")
    return text.lower().replace("ё", "е").encode(errors="replace").translate(_TO_SPACES).decode().split()


def normalise(text: str) -> str:
    return " ".join(words(text))


def expand(phrase: str) -> Iterator[str]:
    """Every normalised reading of a phrase with `{one|other|}` choices."""
    return map(normalise, _readings(phrase))


def tokens(text: str) -> list[str]:
    """The words, where each character of a script without spaces is one."""
    return words(text if text.isascii() else " ".join(re.split(_UNSPACED, text)))


def spell(sequence: list[str]) -> str:
    """The phrase that these tokens make."""
    phrase = " ".join(sequence)
    return phrase if phrase.isascii() else re.sub(_SPACE_IN_UNSPACED, "", phrase)


class PhraseIndex(Generic[T]):
    """Phrases as a tree of words, so a search costs little more than splitting the text."""

    def __init__(self) -> None:
        self._root: dict[str, Any] = {}
        self._words: set[str] = set()
        self._longest_words: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._root)

    def add(self, phrase: str, value: T) -> None:
        for reading in _readings(phrase):
            sequence = tokens(reading)
            self._words.update(sequence)
            self._longest_words.add(max(sequence, key=len))
            node = self._root
            for word in sequence:
                node = node.setdefault(word, {})
            node.setdefault(_END, []).append(value)

    def locate(self, sequence: list[str]) -> Iterator[tuple[int, int, T]]:
        """Where each phrase starts and ends among these tokens, and its value."""
        if self._longest_words.isdisjoint(sequence):
            return
        for start in itertools.compress(itertools.count(), map(self._root.__contains__, sequence)):
            node, end = self._root, start
            while end < len(sequence) and sequence[end] in node:
                node = node[sequence[end]]
                end += 1
                for value in node.get(_END, ()):
                    yield start, end, value

    def find(self, text: str) -> list[tuple[str, T]]:
        """The phrases that occur in the text, each once and with its value."""
        if not self:
            return []
        sequence = tokens(text)
        return list(dict.fromkeys((spell(sequence[start:end]), value) for start, end, value in self.locate(sequence)))

    def possible(self, sequence: list[str]) -> set[T]:
        """The values of phrases made only of these tokens, in any order."""
        present = self._words.intersection(sequence)
        values: set[T] = set()
        nodes = [] if self._longest_words.isdisjoint(present) else [self._root]
        for node in nodes:
            if _END in node:
                values.update(node[_END])
            nodes += map(node.__getitem__, node.keys() & present)
        return values


def _readings(phrase: str) -> Iterator[str]:
    parts = [part.split("|") if place % 2 else [part] for place, part in enumerate(_CHOICE.split(phrase))]
    return map("".join, itertools.product(*parts))
