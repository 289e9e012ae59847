"""When a job counts as failing, and how its failures are grouped."""

from itertools import groupby

import pytest

from crawler.reports.diagnosis import diagnose
from crawler.reports.failure_kinds import by_kind
from crawler.reports.records import FailedRequest, Reading, Unanswered, Wait
from crawler.reports.steady import SteadyLimits
from crawler.reports.trend import recent_period
from crawler.store.job import JobState
from tests.support.figures import report

NOW = 10_000_000
RATE = Wait("rate", "shop.example", rate=10)


def crawl(*steps, state="running"):
    """A job, and its readings: one for each (done, failed) that ended within two seconds. Every attempt is served."""
    start, done, failed, readings = NOW - 2000 * len(steps), 0, 0, []
    for more, worse in steps:
        readings.append(
            Reading(start + 2000 * len(readings), done + failed, 0, done + failed, done + failed, 0, 1, failed)
        )
        done, failed = done + more, failed + worse
    fields = {"name": "shop", "state": state, "reason": "", "now": NOW, "created": start, "members": {"m1": NOW + 1}}
    fields |= {"done": done, "failed": failed, "counters": {"attempt:ok:direct:": done + failed}}
    fields |= {"finished": NOW} if state == "done" else {"pending": 9}
    return JobState(**dict.fromkeys(JobState._fields, 0) | fields), readings


def failure(reason, at=0, traceback=None):
    return FailedRequest(at, "https://shop.example/", "GET", reason, None, traceback)


@pytest.mark.parametrize(
    ("steps", "state", "text"),
    [
        ([(4, 14), *[(0, 20)] * 3], "running", "74 of 78 requests failed"),
        ([(4, 14), *[(0, 20)] * 3], "done", "74 of 78 requests failed"),
        ([*[(500, 0)] * 50, (0, 100), (0, 63)], "running", "163 of the last 163 requests failed"),
        ([*[(500, 0)] * 50, (0, 100), (0, 63)], "done", "163 of the last 163 requests failed"),
        ([*[(9, 0)] * 9, *[(0, 1), *[(0, 0)] * 29] * 20], "running", "20 of the last 20 requests failed"),
        ([(0, 1)], "done", "1 of 1 request failed"),
        ([(0, 1)], "running", None),
        ([(18, 2)] * 50, "running", None),
        ([*[(0, 20)] * 50, *[(20, 0)] * 15], "running", None),
        ([*[(100, 0)] * 10, (0, 28)], "done", None),
    ],
)
def test_a_job_is_failing_while_half_of_its_latest_requests_fail(steps, state, text):
    job, readings = crawl(*steps, state=state)
    findings = diagnose(job, [report(at=NOW, waits=[RATE], cpu=1)], readings=readings, failures=[failure("status 400")])
    if text:
        assert [(f.code, f.level, f.text) for f in findings] == [("failing", "stopped", f"{text}: status 400")]
    else:
        assert [f.code for f in findings] == ([] if state == "done" else ["rate", "cpu"])


def test_success_is_that_of_the_last_half_minute_and_counts_failed_callbacks():
    recent = recent_period(*crawl(*[(20, 0)] * 500, *[(5, 15)] * 15))
    assert (recent.seconds, recent.ended, recent.failed, recent.good, recent.success) == (30, 300, 225, 300, 0.25)


def test_failures_that_were_queued_again_no_longer_count():
    job, readings = crawl(*[(1, 20)] * 30)
    assert diagnose(job._replace(failed=1, done=60), [report(at=NOW)], readings=readings) == []


def test_a_site_that_hangs_is_named_and_nobody_is_told_to_go_faster_there():
    hung = [Unanswered("shop.example", 25, NOW - 4000)]
    reports = [report(at=NOW, waits=[RATE, Wait("rate", "other.example", rate=1)], unanswered=hung)]
    findings = diagnose(crawl()[0], [*reports, report(at=NOW, active=50, unanswered=hung)])
    assert [(f.code, f.site) for f in findings] == [("no_answer", "shop.example"), ("rate", "other.example")]
    assert findings[0].text == "no answer from shop.example for 4 s: 50 requests waiting"


def test_a_rate_and_a_pool_that_both_bind_get_one_remedy():
    pool = Wait("pool", "shop.example", usable=10, total=10, interval=1)
    one, other = (diagnose(crawl()[0], [report(at=NOW, waits=waits)]) for waits in ([RATE, pool], [pool, RATE]))
    assert one == other
    assert ["both raise site.rate and add proxies" in finding.remedy for finding in one] == [True]


def test_failures_are_grouped_by_cause_whatever_they_quote():
    def raised(line, message):
        frames = [("/app/crawler/engine.py", 5), ("/app/shop.py", line), ("/env/lib/python3.12/decimal.py", 9)]
        trace = "".join(f'  File "{file}", line {number}, in f\n    f()\n' for file, number in frames)
        return failure(f"ValueError: {message}", traceback=trace)

    failures = [raised(23, f"no price for {'x' * n}") for n in range(74)] + [raised(40, "bad date")] * 5
    failures += [failure(f"status 500; tried {n} times") for n in range(2, 6)] + [failure("status 400")] * 3
    failures += [failure(f"no answer from https://a.example/{n} in {n}.5 s") for n in range(2)]
    assert [(kind.name, len(kind.requests)) for kind in by_kind(failures)] == [
        ("ValueError at shop.py:23", 74),
        ("ValueError: bad date", 5),
        ("status 500", 4),
        ("status 400", 3),
        ("no answer from … in … s", 2),
    ]


def test_limits_that_take_turns_are_both_named_and_stay_so():
    steady = SteadyLimits()
    named = [steady.observe(obstacle) for obstacle in ["rate", "pool", "", "pool", "rate"] * 8 + ["pool"] * 10]
    assert [limits for limits, _ in groupby(named)] == [["rate"], ["rate", "pool"], ["pool"]]


def test_a_tie_that_comes_and_goes_with_an_exits_cooldown_stays_named():
    steady = SteadyLimits()
    named = [steady.observe(*obstacles) for obstacles in ([("rate", "pool")] * 4 + [("rate",)] * 5) * 3]
    assert named == [["rate", "pool"]] * 27


def test_dead_proxies_are_no_reason_to_raise_the_rate():
    job, dead = crawl()[0], Wait("pool", "shop.example", "connection refused", usable=0, total=20)
    assert [(f.code, f.level) for f in diagnose(job, [report(at=NOW, waits=[RATE, dead])])] == [("pool", "stopped")]
    assert diagnose(job._replace(counters={"attempt:proxy_error:datacenter:": 9}), [report(at=NOW, waits=[RATE])]) == []
