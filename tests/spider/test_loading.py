import sys
from pathlib import Path

import pytest

from crawler.base.errors import UsageError
from crawler.spider import list_spiders, load_spider, loading


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(loading, "_PACKAGE", tmp_path / "installed" / "crawler")


def write(path, *names, head=""):
    classes = "".join(f"class {name.title()}(Spider):\n    name = {name!r}\n" for name in names)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"from crawler import Spider\n{head}\n{classes}")


@pytest.mark.parametrize("bundled", ["installed/crawler/bundled", "installed/spiders"])
def test_the_users_spiders_come_before_the_bundled_ones(bundled):
    write(f"{bundled}/stock.py", "shop", "market")
    write("spiders/mine.py", "shop")
    assert load_spider("shop") is load_spider("spiders/mine.py")
    assert load_spider("market").name == "market"
    assert [(entry.name, entry.bundled) for entry in list_spiders()] == [("shop", False), ("market", True)]


def test_a_broken_file_hides_no_other():
    write("spiders/broken.py", "broken", head="1 / 0")
    write("spiders/good.py", "good")
    assert load_spider("good").name == "good"
    assert [bool(entry.error) for entry in list_spiders()] == [True, False]
    with pytest.raises(UsageError, match=r"ZeroDivisionError.*broken\.py, line 2"):
        load_spider("broken")
    with pytest.raises(UsageError, match=r"(?s)Did you mean 'good'.*broken\.py"):
        load_spider("goood")


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("def (", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_an_import_error_names_the_file_the_line_and_the_cause(head, cause):
    write("shop.py", "shop", head=head)
    with pytest.raises(UsageError, match=rf"{cause}.*shop\.py, line 2"):
        load_spider("shop.py")


def test_a_file_with_several_spiders_needs_a_class():
    write("a/two.py", "one", "other")
    assert load_spider("a/two.py:Other").name == "other"
    for spec in ("a/two.py", "a/two.py:Third"):
        with pytest.raises(UsageError, match=r"two\.py:One, .*two\.py:Other"):
            load_spider(spec)


def test_a_missing_or_empty_file_is_explained():
    write("empty.py")
    with pytest.raises(UsageError, match="defines no spider"):
        load_spider("empty.py")
    with pytest.raises(UsageError, match="no spider file"):
        load_spider("gone.py")


def test_siblings_are_importable_and_shadow_nothing():
    write("x/shop_words.py", head="WORD = 1")
    write(
        "x/colorsys.py",
        "shop",
        head="import shop_words\nfrom .shop_words import WORD\nfrom colorsys import rgb_to_hsv",
    )
    assert load_spider("x/colorsys.py").name == "shop"
