"""Files belong to their users, who move, edit and fill them between our writes."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from crawler.base.errors import OutputError, UsageError
from crawler.outputs import open_output
from tests.support.outputs import deliver, encoded, file_size_limit, ids, killed_after_bytes, locked, read

FORMATS = ["out.jsonl", "out.jsonl.gz", "out.json", "out.csv"]
BATCH = [{"id": 2, "text": "a" * 100}, {"id": 3, "text": "b" * 100}]


def started(name):
    """A file larger than its sidecar, so that a limit on file size strikes the file itself."""
    deliver(name, 1, {"id": 1, "text": os.urandom(2000).hex()})
    return Path(name)


def torn(name, count):
    path = started(name)
    killed_after_bytes(path, count, lambda: deliver(name, 2, *BATCH))
    return path


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("name", FORMATS)
def test_a_torn_tail_is_cut_by_the_next_holder(name, count):
    torn(name, count)
    with locked(name):
        assert ids(name) == [1]
    deliver(name, 2, *BATCH)
    assert ids(name) == [1, 2, 3]


def test_what_the_user_added_after_a_torn_write_survives():
    path = torn("out.jsonl", len(encoded(BATCH)[0]) + 1)
    append(path, b'{"id": 9}\n')
    deliver(path, 2, *BATCH)
    assert ids(path) == [1, 9, 2, 3]


def test_a_file_put_in_place_of_a_torn_one_is_not_cut():
    path = torn("out.jsonl", 30)
    path.write_text(json.dumps({"id": 9, "text": "x" * 4010}) + "\n")
    deliver(path, 2, *BATCH)
    assert ids(path) == [9, 2, 3]


@pytest.mark.parametrize("name", [*FORMATS, "out.db"])
def test_a_full_disk_is_an_error_and_a_retry_works(name):
    path = started(name)
    batch = encoded([{"id": 2, "text": os.urandom(5000 if name == "out.db" else 500).hex()}])
    with locked(name) as output:
        for limit in (10, path.stat().st_size + 10):
            with file_size_limit(limit), pytest.raises(OutputError, match=name):
                output.write("job", 2, batch)
            assert ids(name) == [1]
        output.write("job", 2, batch)
        assert output.last_batch("job") == 2
    assert ids(name) == [1, 2]


@pytest.mark.parametrize(
    "change",
    [Path.unlink, lambda p: p.rename("old"), lambda p: p.write_bytes(b""), lambda p: shutil.rmtree(p.parent)],
    ids=["deleted", "moved", "truncated", "folder deleted"],
)
@pytest.mark.parametrize("name", [*FORMATS, "out.db"])
def test_a_file_taken_away_in_mid_run_is_started_again(name, change):
    path = Path("data", name)
    with locked(path) as output:
        output.write("job", 1, encoded([{"id": 1}]))
        output.unlock()
        change(path)
        assert output.lock()
        output.write("job", 2, encoded([{"id": 2}]))
    assert ids(path) == [2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("out.jsonl", b'{"id": 9}'),
        ("out.jsonl.gz", gzip.compress(b'{"id": 9}', mtime=0)),
        ("out.json", b'\xef\xbb\xbf [\r\n  {"id": 9}\r\n ] \r\n'),
        ("out.csv", b"id\n9"),
    ],
)
def test_a_file_of_the_users_is_appended_to(name, content):
    Path(name).write_bytes(content)
    open_output(name, Path("state"), append=True).close()
    assert Path(name).read_bytes() == content
    deliver(name, 1, {"id": 1})
    assert ids(name) == [9, 1]


def test_lines_the_user_appended_are_kept_and_bar_a_retraction():
    path = started("out.jsonl")
    append(path, b'{"id": 9}')
    with locked(path) as output:
        output.retract("job", 1)
    deliver(path, 2, {"id": 2})
    assert ids(path) == [1, 9, 2]


def test_half_a_line_of_unknown_origin_is_moved_aside():
    path = started("out.jsonl")
    append(path, b'{"id": 9, "te')
    deliver(path, 2, {"id": 2})
    assert ids(path) == [1, 2]
    assert Path(".out.jsonl.crawler/torn").read_bytes() == b'{"id": 9, "te\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("out.json", b'{"id": 9}\n'),
        ("out.jsonl.gz", gzip.compress(b"{}\n", mtime=0)[:-3]),
        ("out.jsonl", "{}\n".encode("utf-16")),
        ("out.csv", "id\n9\n".encode("utf-16")),
        ("out.jsonl", b'[\n{"id": 9}\n]\n'),
        ("out.jsonl", gzip.compress(b"{}\n", mtime=0)),
        ("out.csv", b'{"id": 9}\n'),
        ("out.csv", gzip.compress(b"id\n9\n", mtime=0)),
    ],
)
def test_a_file_in_another_format_is_refused_unless_it_is_emptied(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match="-O"):
        open_output(name, Path("state"), append=True)
    with locked(name) as output:
        with pytest.raises(OutputError, match=name):
            output.write("job", 1, [b"{}"])
        assert Path(name).read_bytes() == content
        output.empty()
    deliver(name, 1, {"id": 1})
    assert ids(name) == [1]


@pytest.mark.parametrize("name", FORMATS)
def test_a_job_with_no_items_leaves_a_valid_file(name):
    with locked(name):
        assert read(name) == []


def test_an_array_whose_last_item_was_deleted_by_hand_is_valid_again():
    Path("out.json").write_text('[\n{"id": 9},\n]\n')
    deliver("out.json", 1, {"id": 1})
    assert ids("out.json") == [9, 1]


def test_two_spellings_of_a_file_share_the_first_name():
    Path("link.jsonl").symlink_to("out.jsonl")
    with locked("./out.jsonl") as output:
        name, reader = output.identity("a")
    with locked("link.jsonl") as output:
        assert output.identity("a") == (name, reader) == ("out.jsonl", reader)
        assert output.identity("b") == ("link.jsonl", reader)


def test_a_record_from_another_version_is_refused():
    started("out.jsonl")
    Path(".out.jsonl.crawler/record").write_text('{"format": 2, "jobs": []}\n')
    with pytest.raises(UsageError, match="format 2"):
        open_output("out.jsonl", Path("state"), append=True)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("out.xls", "no known extension"),
        ("folder.csv", "directory"),
        ("plain.db/out.csv", "Cannot write"),
        ("plain.db", "not a database"),
        ("mysql://ann:pw@host/db", "mysql:// URL"),
        ("sqlite://out.db", "sqlite:///relative.db"),
        ("sqlite:///out.db?tabel=a", "table=NAME"),
    ],
)
def test_an_unusable_target_is_refused_at_once(target, cause):
    Path("folder.csv").mkdir()
    Path("plain.db").write_text("some notes\n" * 20)
    with pytest.raises(UsageError, match=cause):
        open_output(target, Path("state"))


def test_a_writable_file_in_a_read_only_folder_keeps_its_record_in_the_state_folder(monkeypatch):
    Path("out.jsonl").touch()
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not bind root.
    deliver("out.jsonl", 1, {"id": 1})
    deliver("out.jsonl", 1, {"id": 1})
    assert ids("out.jsonl") == [1]
    assert sorted(os.listdir()) == [".crawler", "out.jsonl"]
