"""The benchmark harness runs, and gives no figure for a crawl that lost items."""

import json
import subprocess
import sys

import pytest

from crawler.sandbox import Shop
from tests.support.runs import ROOT, clean_environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the measures read /proc")


def test_a_quick_run_compares_the_product_with_the_bare_loops():
    command = [sys.executable, "-m", "benchmarks", "embedded", "--quick", "--json"]
    env = clean_environment() | {"PYTHONPATH": f"{ROOT / 'scripts'}:{ROOT}"}
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    (measure,) = json.loads(run.stdout)["measures"]
    figures = {figure["name"]: figure for figure in measure["figures"]}
    ratio, whole = figures["crawler, embedded / warm bare loop"], figures["crawler, embedded"]["value"]
    assert whole > figures["crawler, embedded, less start-up"]["value"]
    assert ratio["value"] == pytest.approx(whole / figures["warm bare loop"]["value"])
    assert (ratio["target"], ratio["met"]) == ("at most 1.3", ratio["value"] <= 1.3)


def test_a_run_that_misses_an_item_is_refused(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from benchmarks.children import BenchError
    from benchmarks.rig import open_rig

    with open_rig(Shop(2), "embedded", proxies=2) as rig, pytest.raises(BenchError, match="2 items for 3 pages"):
        rig.finish(rig.crawl("Listed", count=3), 3)
