"""The limits of a table are those that the manual gives, and going over one is a plain error."""

import os

import pytest

from crawler.base.errors import OutputError
from tests.support.outputs import deliver, read


@pytest.mark.parametrize(("kind", "fits", "too_many"), [("sqlite", 1, 2001), ("postgres", 1, 1601), ("wide", 440, 460)])
def test_a_batch_with_too_many_fields_fails_and_spoils_nothing(kind, fits, too_many, request):
    target = "out.db" if kind == "sqlite" else request.getfixturevalue("table")

    def item(fields):
        return {f"f{n}": os.urandom(50).hex() if kind == "wide" else n for n in range(fields)}

    deliver(target, 1, item(fits))
    with pytest.raises(OutputError, match=r"too many columns|at most 1600 columns|row is too big"):
        deliver(target, 2, item(too_many))
    assert len(read(target)) == 1
