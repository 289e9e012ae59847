import gzip
import io
import sys

import pytest

from crawler.base.errors import UsageError
from crawler.base.textfiles import decode_text, guess_delimiter, read_text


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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("café crème", "piña", "à la carte", "Größe 10×15", "£5", "rock’n’roll")),
        *((text, "cp1251") for text in ("м", "ёж", "№ 5", "iphone 15 чехол", "10.0.0.1:80\n" * 30_000 + "# прокси")),
        *((text, "cp932") for text in ("商品の価格", "このウィンドウのアイコン", "お茶 ①")),
        ("№ 5\n" * 40, "cp1251"),
        ("824\xa0935\xa0779", "cp1252"),
    ],
    ids=range(16),
)
def test_a_few_words_in_a_legacy_encoding_are_read_rightly(text, encoding):
    assert decode_text(text.encode(encoding), "phrases") == text


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("1234567;Kettle, white, 1,7 l", ";"),
        ("1,5;2,5", ";"),
        ("host,80,ann,p;w", ","),
        ('a, "b;c;d"', ","),
        ("Prices; March\n1,a\n2,b", ","),
        ("one column", None),
    ],
)
def test_the_delimiter_is_told_from_punctuation(text, mark):
    assert guess_delimiter(text) == mark
