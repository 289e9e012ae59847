"""The limits of a table are those that the manual gives, and going over one is a plain error."""

import os
import sqlite3

import pytest

from crawler.base.errors import OutputError
from tests.support.outputs import deliver, read


@pytest.mark.parametrize(("kind", "limit"), [("sqlite", 2000), ("postgres", 1600)])
def test_a_batch_with_too_many_fields_fails_and_spoils_nothing(kind, limit, request):
    if kind == "sqlite":
        target, name, database = "out.db", "items", sqlite3.connect("out.db")
    else:
        target = request.getfixturevalue("table")
        url, _, name = target.partition("?table=")
        database = pytest.importorskip("psycopg").connect(url, autocommit=True)
    # Adding this many columns one by one takes seconds.
    database.execute(f"CREATE TABLE {name} ({', '.join(f'f{n} text' for n in range(limit - 1))})")
    database.close()

    deliver(target, 1, {"last": 1})
    with pytest.raises(OutputError, match=r"too many columns|at most 1600 columns"):
        deliver(target, 2, {"last": 2, "one_more": 2})
    assert [row["last"] for row in read(target)] == [1]


def test_a_row_with_too_many_long_texts_fails_and_spoils_nothing(table):
    def item(fields):
        return {f"f{n}": os.urandom(50).hex() for n in range(fields)}

    deliver(table, 1, item(440))
    with pytest.raises(OutputError, match="row is too big"):
        deliver(table, 2, item(460))
    assert len(read(table)) == 1
