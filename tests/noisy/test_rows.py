"""Each noisy world, small, with a real process on each store. scripts/noisy runs them at full size."""

import pytest

from tests.noisy.rows import CASES
from tests.noisy.trial import Trial


@pytest.mark.parametrize("case", [case for case in CASES if case.tested], ids=lambda case: f"{case.row} {case.name}")
def test_the_crawl_does_what_it_must(case, crawls):
    trial = Trial(crawls.cli, crawls.redis)
    case.run(trial)
    assert trial.claims
    assert not trial.broken, trial.figures
