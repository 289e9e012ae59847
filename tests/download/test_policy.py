"""The failure policy's pure functions."""

import random

import pytest
from msgspec.structs import replace

from crawler.broker import Cooldown, Health, Odds
from crawler.download import Again, Fail, RetryState
from crawler.download.policy import health, odds, rules
from crawler.download.policy.facts import Known, Setback
from crawler.settings import load_settings

SETTINGS = load_settings()
CLEAN = Health(proven=True, odds=Odds(1000))
REFUSAL = Setback("ban", "status 403", 10_000, exit="a")


def noisy(share):
    return Health(proven=True, odds=Odds(1000, int(share * 1000), int(share * 1000)))


def strikes_to_quarantine(site, setback=REFUSAL, settings=SETTINGS, last_success=9000):
    cooldown = None
    for strike in range(1, 100):
        known = Known(site, cooldown, usable=10, last_success=last_success, has_control=True, cycle=1)
        if rules.penalty(setback, RetryState(), known, settings).action == "quarantine":
            return strike
        cooldown = Cooldown("outage", "", 5000, 7000, strike, doubts=strike)
    return None


@pytest.mark.parametrize(("share", "strikes"), [(0, 3), (0.01, 3), (0.05, 5), (0.2, 9), (0.4, 16)])
def test_a_quarantine_takes_as_many_strikes_as_chance_cannot_explain(share, strikes):
    assert strikes_to_quarantine(noisy(share)) == strikes


def test_one_strike_is_enough_if_the_setting_says_so():
    assert strikes_to_quarantine(noisy(0.2), settings=load_settings(overrides={"proxies.strikes": 1})) == 1


def test_no_exit_is_quarantined_while_the_site_serves_nobody():
    assert strikes_to_quarantine(CLEAN, last_success=4000) is None
    assert rules.penalty(REFUSAL, RetryState(), Known(replace(CLEAN, paused=1)), SETTINGS) is None


def test_only_a_control_can_quarantine_a_sessions_exit():
    assert strikes_to_quarantine(CLEAN, REFUSAL._replace(bound=True)) is None
    assert strikes_to_quarantine(CLEAN, REFUSAL._replace(bound=True, control=True)) == 3


def test_a_cooldown_is_seconds_at_a_clean_site_and_hardly_more_than_the_interval_at_a_noisy_one():
    clean, often = (
        rules.penalty(REFUSAL, RetryState(), Known(site, cycle=1), SETTINGS) for site in (CLEAN, noisy(0.2))
    )
    assert (clean.seconds, often.seconds) == (2, pytest.approx(1.05))


@pytest.mark.parametrize(("share", "refusals"), [(0, 3), (0.2, 9)])
def test_a_url_fails_when_exits_that_pass_their_controls_keep_being_refused_it(share, refusals):
    known, state, step = Known(noisy(share), usable=10, has_control=True), RetryState(), Again()
    while isinstance(step, Again):
        state = rules.remember(REFUSAL, state, known)
        control = True if rules.needs_control(REFUSAL, state, known, SETTINGS) else None
        state, step = rules.next_step(REFUSAL, state, known, SETTINGS, control)
    assert (state.refusals, state.confirmed, state.tries) == (refusals, 2, 0)


def test_a_url_never_fails_while_controls_do():
    known, state = Known(CLEAN, usable=10, has_control=True), RetryState()
    for _ in range(50):
        state, step = rules.next_step(REFUSAL, rules.remember(REFUSAL, state, known), known, SETTINGS, False)
        assert isinstance(step, Again)


@pytest.mark.parametrize("site", [CLEAN, replace(CLEAN, paused=1)])
def test_a_post_that_may_have_arrived_always_costs_a_retry(site):
    dropped = Setback("network", "reset", 10_000, exit="a", harmless=False)
    settings = load_settings(overrides={"engine.retries": 0})
    assert rules.next_step(dropped, RetryState(), Known(site, usable=10), settings)[1] == Fail("reset")


@pytest.mark.parametrize(("share", "failures"), [(0, 8), (0.4, 16), (0.8, 8)])
def test_a_site_is_paused_by_a_run_of_failures(share, failures):
    site, count = noisy(share), 0
    while not site.paused:
        site = health.after_setback(site, REFUSAL, RetryState(), Known(site, usable=10, has_control=True), SETTINGS)
        count += 1
    assert count == failures
    assert health.after_success(site, REFUSAL.at - 1, None).paused, "a page from before the run ends no pause"
    assert not health.after_success(site, REFUSAL.at + 1, None).paused


def test_broken_proxies_pause_no_site():
    cannot_reach = Setback("gateway", "status 502", 10_000, exit="a")
    assert health.after_setback(CLEAN, cannot_reach, RetryState(), Known(CLEAN, usable=10), SETTINGS) is CLEAN


def outcome_of_a_trial(seed, share_when_slower):
    """Ten answers a second, a fifth of them refused until the pace is slowed."""
    dice, counts, tried = random.Random(seed), Odds(), False
    for now in range(0, 200_000, 100):
        refused = dice.random() < (share_when_slower if counts.trial else 0.2)
        counts = odds.counted(counts, now, served=not refused, refused=refused, recovered=refused, chance=refused)
        if tried and not counts.trial:
            return "chance" if counts.chance else "pace"
        tried = tried or bool(counts.trial)
    return None


def test_a_trial_of_a_slower_pace_tells_chance_from_a_limit():
    assert {outcome_of_a_trial(seed, 0) for seed in range(100)} == {"pace"}
    assert sum(outcome_of_a_trial(seed, 0.2) == "chance" for seed in range(100)) >= 95
