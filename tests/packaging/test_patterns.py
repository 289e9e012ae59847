"""Regular expressions mean the same on every Python that we support.

Before 3.11.5 (Debian 12 has 3.11.2), a possessive repeat of a group goes on from wherever its last, failed round had
got to. An atomic group puts the position back when it fails, so we write `(?>...)*+` and never `(?:...)*+`. That still
repeats in constant memory, which `(?>(?:...)*)` does not.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOKEN = re.compile(r"\\.|(?P<open>\((?:\?>)?)|(?P<close>\)(?P<possessive>(?:[*+?]|\{+[\d,]+\}+)\+)?)")


def repeats_a_plain_group(source):
    opened = []
    for token in TOKEN.finditer(source):
        if token["open"]:
            opened.append(token["open"])
        elif token["close"]:
            start = opened.pop() if opened else None
            if token["possessive"] and start != "(?>":
                return True
    return False


def test_plain_groups_are_told_from_atomic_ones():
    assert all(map(repeats_a_plain_group, ["(?:ab)*+", "(ab)?+", "(?:a(?>b)){0,4}+", "(?>a(?:bc)++)*+"]))
    assert not any(map(repeats_a_plain_group, ["(?>a(?:b|c))*+", "(?:ab)*", r"\)++", "[ab]*+"]))


def test_only_atomic_groups_are_repeated_possessively():
    paths = [*ROOT.glob("crawler/**/*.py"), *ROOT.glob("spiders/**/*.py")]
    assert paths
    assert [path for path in paths if repeats_a_plain_group(path.read_text("utf-8"))] == []
