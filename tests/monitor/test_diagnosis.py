import subprocess
import sys
from functools import partial

import pytest

from crawler.reports.diagnosis import diagnose
from crawler.reports.records import Event, Reading, Wait
from crawler.store.job import JobState
from tests.support import figures

NOW = 10_000_000
SITE = "shop.example"
SLOWED = "going 2.2 times slower than configured: shop.example pushed back"
report = partial(figures.report, at=NOW)


def job(**fields):
    zeros = dict.fromkeys(JobState._fields, 0)
    usual = {"name": "shop", "state": "running", "reason": "", "now": NOW, "pending": 9, "counters": {}}
    return JobState(**zeros | usual | {"members": {"m1": NOW + 1, "m2": NOW + 1}} | fields)


def texts(*arguments, **options):
    findings = diagnose(*arguments, **options)
    assert all(finding.remedy for finding in findings)
    return [finding.text for finding in findings]


def test_a_job_that_nothing_holds_back_has_no_findings():
    assert texts(job(), [report(active=10, cpu=0.4), report("m2")]) == []


@pytest.mark.parametrize(
    ("wait", "text"),
    [
        (Wait("rate", SITE, rate=10), "limited by site.rate (10/s) on shop.example"),
        (Wait("rate", SITE, "Crawl-delay", rate=0.5), "limited by Crawl-delay (0.5/s) on shop.example"),
        (Wait("rate", SITE), "limited by the site.rate of another job on shop.example"),
        (Wait("rate", SITE, rate=10, slowdown=2.2), SLOWED),
        (Wait("pool", SITE, usable=5, total=5, slowdown=2.2), SLOWED),
        (Wait("pool", SITE), "no exit can serve shop.example: the pool has none for it"),
        (Wait("paused", SITE, "429: too many"), "site paused: 429 for all exits on shop.example: too many"),
        (
            Wait("pool", SITE, until=NOW + 240_000, usable=12, total=60),
            "limited by the pool: 12 of 60 exits usable, next back in 4 min (shop.example)",
        ),
        (
            Wait("pool", SITE, usable=3, total=3, bound=3),
            "limited by the pool: 3 of 3 exits usable (shop.example; 3 held by sessions)",
        ),
        (Wait("paused", SITE, "503", NOW + 8000), "site paused: 503 for all exits on shop.example, next try in 8 s"),
        (Wait("robots", SITE, "500"), "waiting for robots.txt of shop.example: 500"),
        (Wait("no_exit", SITE, "none is mobile"), "no exit can serve shop.example: none is mobile"),
        (
            Wait("fenced", SITE, "web-1"),
            "waiting for a silent node's share of the exits and the rate on shop.example (web-1)",
        ),
    ],
)
def test_each_wait_is_put_in_words_once_however_many_nodes_report_it(wait, text):
    assert texts(job(), [report(waits=[wait]), report("m2", waits=[wait])]) == [text]


def test_the_remedy_for_a_pool_depends_on_why_it_is_short():
    def remedy(**fields):
        return diagnose(job(), [report(waits=[Wait("pool", SITE, total=60, **fields)])])[0].remedy

    assert "come back" in remedy(usable=2, interval=1)
    assert "proxies.interval (1 s)" in remedy(usable=60, interval=1)
    assert "sessions" in remedy(usable=60, bound=60)


def test_what_stops_work_comes_before_what_slows_it():
    waits = [Wait("rate", "a.example", rate=10), Wait("paused", SITE, "503")]
    findings = diagnose(job(), [report(waits=waits), report("m2", trouble="the disk is full")])
    assert [(f.code, f.level) for f in findings] == [
        ("trouble", "stopped"),
        ("site_paused", "stopped"),
        ("rate", "limit"),
    ]
    assert "the disk is full" in findings[0].text


def test_a_live_node_that_has_stopped_reporting_is_held_up_whatever_it_last_said():
    stale = report(at=NOW - 20_000, cpu=1, waits=[Wait("rate", SITE, rate=10)])
    assert texts(job(), [stale, report("m2")]) == ["1 node held up: no report for 20 s"]


def test_a_job_that_was_just_created_is_not_yet_unattended():
    assert texts(job(members={}, pending=0, created=NOW - 500), []) == []


def test_a_full_node_is_bound_by_cpu_or_else_by_concurrency_unless_it_waits():
    assert texts(job(), [report(cpu=0.97, active=50)]) == ["CPU-bound: add a process"]
    assert texts(job(), [report(cpu=0.5, starved=0.5)]) == ["CPU-bound: a host has no core to spare"]
    assert texts(job(), [report(cpu=0.2, active=50)]) == ["limited by engine.concurrency (50)"]
    assert [f.code for f in diagnose(job(), [report(active=50, waits=[Wait("rate", SITE, rate=1)])])] == ["rate"]


def test_a_job_may_be_paused_unattended_or_only_retrying():
    assert texts(job(state="paused", reason="over budget"), [report(cpu=1)]) == ["job paused: over budget"]
    assert texts(job(members={"m1": NOW}), []) == ["no process is working on the job; 9 requests left"]
    assert texts(job(delayed=9), [report()]) == ["waiting to retry 9 requests"]
    assert texts(job(state="done", members={}), [report(at=NOW)]) == []


@pytest.mark.parametrize(
    ("one", "other", "disagree"),
    [
        ({"listing": "a"}, {"listing": "b"}, True),
        ({"listing": "a"}, {"listing": ""}, False),
        ({"strategy": "ring"}, {"strategy": "broker"}, True),
        ({"shard": "0/2"}, {"shard": "1/3"}, True),
        ({"shard": "0/2"}, {"shard": None}, True),
        ({"shard": "0/2"}, {"shard": "1/2"}, False),
        ({"listing": "a"}, {"listing": "b", "state": "left"}, False),
    ],
)
def test_live_nodes_that_disagree_are_noticed(one, other, disagree):
    found = texts(job(), [report(**one), report("m2", **other)])
    assert [text.partition(" (")[0] for text in found] == ["nodes disagree about the proxy list or strategy"] * disagree


def test_a_lost_node_is_news_until_it_is_replaced_and_its_waits_are_ignored():
    reports = [report(), report("gone", at=NOW - 40_000, waits=[Wait("rate", SITE, rate=1)])]
    assert texts(job(), reports) == ["1 node lost or cut off, last heard 40 s ago"]
    assert texts(job(), reports, [Event(NOW - 1000, "other", "joined")]) == []


def readings(*stretches):
    """Ten readings of 100 attempts for each (nodes, bans in each 100), in the order of a ring that has wrapped."""
    made, attempts, banned = [], 0, 0
    for nodes, bans in stretches:
        for _ in range(10):
            attempts, banned = attempts + 100, banned + bans
            made.append(Reading(NOW - 100_000 + 2000 * len(made), 0, 0, attempts, attempts - banned, banned, nodes))
    return made[7:] + made[:7]


def test_bans_that_rise_after_a_scale_out_are_blamed_on_it():
    assert texts(job(), [report()], readings=readings((1, 1), (3, 20))) == [
        "bans rose after nodes joined: from 1% of requests with 1 node to 20% with 3"
    ]


@pytest.mark.parametrize(
    "stretches", [[(1, 1), (1, 20)], [(1, 20), (3, 25)], [(1, 0), (3, 1)], [(1, 1), (3, 20), (1, 1)]]
)
def test_other_bans_are_not(stretches):
    assert texts(job(), [report()], readings=readings(*stretches)) == []


def test_the_engine_can_diagnose_without_loading_a_web_server():
    code = "import sys, crawler.reports.diagnosis; sys.exit(bool({'aiohttp', 'prometheus_client'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
