import pytest

from tests.support.histories import Runs


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["sqlite", "postgres"])
def runs(request):
    return Runs(request.getfixturevalue("table") if request.param == "postgres" else "prices.db")
