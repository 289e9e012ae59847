import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from crawler.base.errors import OutputError, UsageError
from crawler.outputs import open_output
from tests.support.outputs import deliver, ids, locked, read
from tests.support.postgres import PASSWORD


def run_sql(target, statement):
    import psycopg

    url, _, name = target.partition("?table=")
    with psycopg.connect(url) as database:
        database.execute(statement.format(name))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_any_field_name_gets_a_column_of_its_own(kind, request):
    target = "out.db" if kind == "sqlite" else request.getfixturevalue("table")
    names = ["id", "ID", 'a"b %s?', "", "order", "xmin", "_rowid_", "a\0", "я" * 40 + "1", "я" * 40 + "2"]
    item = {name: number for number, name in enumerate(names)}
    deliver(target, 1, item)
    deliver(target, 2, dict(reversed(item.items())))
    assert [list(row.values()) for row in read(target)] == [list(range(len(names)))] * 2


def test_sqlite_rounds_and_converts_nothing():
    deliver("out.db", 1, b'{"a":"007","b":19.90,"c":18446744073709551616,"d":0.10000000000000000001,"e":[1]}')
    assert list(read("out.db")[0].values()) == ["007", 19.9, str(2**64), "0.10000000000000000001", "[1]"]


def test_sqlite_adds_to_a_table_of_the_users():
    with closing(sqlite3.connect("my.db")) as database:
        database.execute("CREATE TABLE prices (Id INTEGER PRIMARY KEY)")
        deliver("sqlite:///my.db?table=prices", 1, {"id": 7, "name": "a"})
        deliver("my.db", 1, {"id": 8})
        assert database.execute("SELECT * FROM prices").fetchall() == [(7, "a")]
    assert ids("my.db") == [8]


def test_postgres_columns_follow_their_values(table):
    deliver(table, 1, b'{"price":12345678901234567.89,"late":null,"mixed":1,"tags":["a\\u0000"],"s":"\\u0000"}')
    deliver(table, 2, {"price": 2, "late": 1.5, "mixed": "many", "tags": "none", "s": "\\u0000"})
    assert [list(row.values()) for row in read(table)] == [
        [Decimal("12345678901234567.89"), None, "1", ["a\ufffd"], "\ufffd"],
        [2, Decimal("1.5"), "many", "none", "\\u0000"],
    ]
    with locked(table) as output:
        output.retract("job", 2)
    assert len(read(table)) == 1


def test_postgres_keeps_the_types_of_the_users_columns(table):
    run_sql(table, "CREATE TABLE {} (id integer, seen timestamptz, code text)")
    deliver(table, 1, {"id": 1, "seen": "2026-01-02T03:04:05Z", "code": 7})
    with pytest.raises(OutputError, match="integer"):
        deliver(table, 2, {"id": 2}, {"id": "three"})
    [row] = read(table)
    assert (row["seen"].year, row["code"]) == (2026, "7")


def test_postgres_writes_nothing_on_a_lost_lock_and_reconnects(table):
    with locked(table) as output:
        run_sql(table, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
        for _ in range(2):
            with pytest.raises(OutputError):
                output.write("job", 1, [b'{"id":1}'])
        output.unlock()
        assert output.lock()
        output.write("job", 1, [b'{"id":1}'])
    assert ids(table) == [1]


@pytest.mark.parametrize("password", ["wrong-one", "wrong@one", "wrong/one", "wrong%zz"])
def test_postgres_never_shows_a_password(table, password):
    with locked(table) as output:
        assert PASSWORD not in output.label + output.identity("job")[0]
    with pytest.raises(UsageError, match="password") as caught:
        open_output(table.replace(PASSWORD, password), Path("state"))
    assert "wrong" not in str(caught.value)
