import pytest

from crawler import UsageError
from crawler.settings import load_settings
from crawler.watch.checks import Figures, failed_checks

JOB = Figures(items=90, pages=95, failed=5, scraped=100, filled={"id": 100, "oldPrice": 70}, previous_items=100)


def judged(figures=JOB, **checks):
    return failed_checks(load_settings(overrides={"checks": checks}, environ={}).checks, figures)


def test_a_figure_at_its_limit_passes():
    assert judged(min_items=90, max_empty={"id": 0, "oldPrice": 0.3}, max_failed="5%", max_shrink=0.1) == []


def test_each_failure_names_its_check_and_both_figures():
    assert judged(min_items=91, max_empty={"oldPrice": "29%", "prise": 0.5}, max_failed=0, max_shrink=0.05) == [
        "checks.min_items: 90 items, and at least 91 are expected",
        "checks.max_empty.oldPrice: oldPrice is empty in 30% of the items; 29% is allowed",
        "checks.max_empty.prise: no item has a field prise; 50% is allowed",
        "checks.max_failed: 5 of 100 requests failed (5%); 0% is allowed",
        "checks.max_shrink: 90 items after 100 in the previous run, 10% fewer; 5% is allowed",
    ]


def test_with_nothing_to_compare_only_min_items_fails():
    assert judged(Figures(0, 0, 0, 0, {}), max_empty={"price": 0}, max_failed=0, max_shrink=0) == []


def test_a_percentage_without_its_sign_is_refused():
    with pytest.raises(UsageError, match="or 10%"):
        judged(max_failed=5)
