"""A spider's own figures, and how those of several processes combine."""

from collections import Counter
from decimal import Decimal

import pytest

from crawler import Spider, UsageError
from crawler.base.counters import SpiderStats, job_stats


def combined(*processes):
    counts, gauges = Counter(), []
    for stats in processes:
        counted, noted = stats.drain()
        counts.update(counted)
        gauges.append(noted or {})
    return job_stats(counts, gauges)


def test_each_kind_of_figure_combines_in_its_own_way():
    one, two = SpiderStats(), SpiderStats()
    for stats, price in ((one, Decimal("9.5")), (two, 4), (two, 6)):
        stats.inc_value("seen")
        stats.inc_value("half", 0.5)
        stats.max_value("dearest", price)
        stats.min_value("cheapest", price)
        stats.set_value("last", str(price))
    assert (two.get_value("seen"), two.get_value("other", 0)) == (2, 0)
    assert combined(one, two) == {"seen": 3, "half": 1.5, "dearest": 9.5, "cheapest": 4, "last": "6"}


def test_setting_a_figure_replaces_what_was_counted():
    stats = SpiderStats()
    stats.inc_value("n", 5, start=2)
    stats.set_value("n", 100)
    stats.inc_value("n")
    assert stats.get_stats() == combined(stats) == {"n": 101}


def test_a_value_that_cannot_be_stored_is_refused():
    with pytest.raises(UsageError, match="'page' cannot hold"):
        SpiderStats().set_value("page", object())


def test_a_spiders_own_member_named_stats_keeps_its_meaning():
    class Mixin:
        stats = "mine"

    class Mixed(Spider, Mixin):
        pass

    class Assigning(Spider):
        def __init__(self):
            self.stats = {}

    assert (Mixed().stats, Assigning().stats) == ("mine", {})
