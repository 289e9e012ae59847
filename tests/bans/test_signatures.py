"""Users' signature files."""

from pathlib import Path

import pytest

from crawler import Response, bans
from crawler.bans import Detector
from crawler.bans.signatures import builtin_signatures, read_signatures
from crawler.base.errors import UsageError
from crawler.settings.schema import BanSettings

FILE = """
[[signature]]
name = "shop-wall"
reason = "the shop's waiting room"
kind = "limit"
text = ["Вы в очереди", "you are {in|next in} line"]
title = "Hold on"
markup = "data-wall=on"
header = "X-Wall: on"
location = "waiting-room"
json_key = "queue_token"
"""
FILLER = "<p><a href=/>Kettle</a></p>" * 5000


def detector_with(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "bans.toml"
    path.write_bytes(text.encode(encoding))
    return Detector(BanSettings(signatures=(str(path),)))


@pytest.mark.parametrize(
    "response",
    [
        {"body": FILLER + "<p>You are <b>next</b> in line!</p>" + FILLER},
        {"body": FILLER + '<div data-wall="on">' + FILLER},
        {"body": "<title>Hold on | Shop</title>" + FILLER},
        {"body": '{"queue_token": "x", "id": 1}'},
        {"body": '{"note": "you are in line"}'},
        {"headers": {"x-wall": "ON"}},
        {"status": 302, "headers": {"Location": "/waiting-room?n=1"}},
    ],
    ids=["text", "markup", "title", "JSON key", "JSON text", "header", "location"],
)
def test_a_users_signature_holds_on_a_page_of_any_size(tmp_path, response):
    response = Response("https://shop.test/", **response)
    verdict = detector_with(tmp_path, FILE).judge(response)
    assert (verdict.rule, verdict.kind) == ("shop-wall", "limit")
    assert verdict.reason.startswith("the shop's waiting room")
    assert bans.detect_ban(response) is None


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("The till is, for now, shut.", "till is for now shut"),
        ("Shut: every till.", "shut every till"),
        ("收银台已经关闭", "收银台已经关闭"),
        ("The till" + " and so on" * 3 + " shut.", None),
        ("We are shut.", None),
    ],
)
def test_near_asks_for_a_second_phrase_close_by(tmp_path, text, evidence):
    file = '[[signature]]\nname = "till"\ntext = ["shut", "关闭"]\nnear = ["till", "收银台"]'
    verdict = detector_with(tmp_path, file).judge(Response("https://shop.test/", body=f"<p>{text}</p>"))
    assert (verdict and verdict.reason) == (evidence and f'till (says "{evidence}")')


def test_near_without_text_is_refused(tmp_path):
    with pytest.raises(UsageError, match="has near without text"):
        detector_with(tmp_path, '[[signature]]\nname = "till"\ntitle = "Shut"\nnear = "till"')


def test_the_built_in_rules_stay_and_other_pages_pass(tmp_path):
    detector = detector_with(tmp_path, FILE)
    assert detector.judge(Response("https://shop.test/", body="Too many requests")).rule == "rate-limit"
    assert detector.judge(Response("https://shop.test/", body="<p>you are in linen</p>")) is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1251"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    detector = detector_with(tmp_path, FILE.replace("\n", "\r\n"), encoding)
    assert detector.judge(Response("https://shop.test/", body="<p>ВЫ В ОЧЕРЕДИ</p>"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"no \[\[signature\]\]"),
        ("[[signature]\n", "line 1"),
        ('[signature]\nname = "a"\ntext = "b"', "array"),
        ('[[signature]]\nname = "a"\ntxet = "b"', "txet"),
        ('[[signature]]\ntext = "b"', "name"),
        ('[[signature]]\nname = "a"', "matches nothing"),
        ('[[signature]]\nname = "a"\ntext = "{b|} !"', "no letter or digit"),
        ('[[signature]]\nname = "a"\ntext = "b"\nkind = "bad"', "kind"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"bans\.toml.*{message}"):
        detector_with(tmp_path, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.toml"):
        Detector(BanSettings(signatures=(str(tmp_path / "gone.toml"),)))


def test_the_built_in_files_pass_the_same_checks():
    files = Path(bans.__file__).with_name("data").glob("*.toml")
    names = [signature.name for file in files for signature in read_signatures(str(file))]
    assert len(set(names)) == len(names) > 0
    assert {name for signature in builtin_signatures().all for name in signature.phrases("unless")} <= set(names)
