"""Each noisy world, small, on the virtual clock. scripts/noisy runs them at full size, and with real processes."""

import pytest

from tests.noisy.rows import CASES
from tests.noisy.trial import Trial

REAL = [("redis", "20% are refused by chance"), ("sqlite", "a third of the exits get unknown block pages")]


def holds(case, crawls, **options):
    trial = Trial(crawls.cli, crawls.redis, **options)
    case.run(trial)
    assert trial.claims
    assert not trial.broken, trial.figures


@pytest.mark.parametrize("case", [case for case in CASES if case.tested], ids=lambda case: f"{case.row} {case.name}")
def test_the_crawl_does_what_it_must(case, simulated):
    holds(case, simulated)


@pytest.mark.parametrize(("crawls", "name"), REAL, indirect=["crawls"])
def test_so_do_real_processes(crawls, name):
    holds(next(case for case in CASES if case.name == name), crawls, processes=2)
