"""Output formats that users register."""

from decimal import Decimal
from io import StringIO
from pathlib import Path

import pytest

from crawler import UsageError
from crawler.base.errors import OutputError
from crawler.outputs import open_output, register_output, sinks
from tests.support.outputs import deliver


@pytest.fixture
def calls(monkeypatch):
    monkeypatch.setattr(sinks, "_registered", {})
    calls = []

    class Sink:
        def __init__(self, target):
            self.target = target

        def write(self, items, batch):
            calls.append((self.target, batch, items))
            if len(calls) == 1:
                raise ConnectionError(f"no answer from {self.target}")

        def empty(self):
            calls.clear()

    register_output(".xml", Sink)
    register_output("queue", Sink)
    return calls


@pytest.mark.parametrize("target", ["prices.XML", "queue://ann:hunter22@host/prices"])
def test_a_batch_comes_again_until_it_is_written_and_then_never(calls, target):
    with pytest.raises(OutputError, match=r"ConnectionError: no answer.*test_sinks.py:\d+") as caught:
        deliver(target, 1, b'{"price":19.90}')
    assert "hunter22" not in str(caught.value)
    deliver(target, 1, b'{"price":19.90}')
    deliver(target, 1, b'{"price":19.90}')
    assert calls == [(target, "job-1", [{"price": Decimal("19.90")}])] * 2


def test_overwriting_needs_a_way_to_empty(calls):
    register_output(".xml", lambda target: StringIO())
    with pytest.raises(UsageError, match="no `empty` method"):
        open_output("prices.xml", Path("state"))


def test_a_name_is_an_extension_or_a_scheme():
    with pytest.raises(UsageError, match="cannot name an output format"):
        register_output("*.xml", print)
