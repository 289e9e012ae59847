import gzip
import io
import sys

import pytest

from crawler.base.errors import UsageError
from crawler.base.textfiles import decode_text, read_text


@pytest.mark.parametrize("text", ["# Прокси\nhost:80\n", "Цена", "a\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "windows-1251"]
)
def test_every_way_of_saving_gives_the_same_text(text, newline, encoding):
    assert decode_text(text.replace("\n", newline).encode(encoding), "list") == text


def test_joined_files_lose_their_marks():
    assert decode_text("a\n".encode("utf-8-sig") + "b\n".encode("utf-8-sig") + b"\x1a", "list") == "a\nb\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04rest", "Office"),
        (gzip.compress(b"text", mtime=0), "gzip"),
        ("text".encode("utf-16")[:-1], "not valid utf-16"),
        (b"a long first line\n" + "b\n".encode("utf-16"), "mixes encodings"),
    ],
)
def test_what_is_not_text_is_named(data, cause):
    with pytest.raises(UsageError, match=f"list .*{cause}"):
        decode_text(data, "list")


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("Цена\r\n".encode("cp1251"))))
    assert read_text("-") == "Цена\n"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"ids\.txt: No such file"):
        read_text(tmp_path / "ids.txt")


def test_a_file_that_is_partly_utf_8_is_refused():
    with pytest.raises(UsageError, match="not valid utf-8 at byte 7"):
        decode_text("чай\n".encode() + "кофе".encode("cp1251"), "ids")
