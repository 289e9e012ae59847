"""The failure policy's pure functions."""

import random

import pytest
from msgspec.structs import replace

from crawler.broker import Cooldown, Health, Odds
from crawler.download import Again, Fail, RetryState, SessionLost
from crawler.download.policy import exits, odds, requests, sites
from crawler.download.policy.facts import Case
from crawler.settings import load_settings

SETTINGS = load_settings()
CLEAN = Health(proven=True, odds=Odds(1000))
PAUSED = replace(CLEAN, paused=1)


def noisy(share):
    return Health(proven=True, odds=Odds(1000, int(share * 1000), int(share * 1000)))


def case(kind="ban", **facts):
    """A failure through one of ten exits, at a site that has been serving the others."""
    usual = {"now": 10_000, "settings": SETTINGS, "state": RetryState(), "health": CLEAN, "exit": "a", "usable": 10}
    return Case(kind, "the reason", **usual | {"last_success": 9000, "can_probe": True, "cycle": 1} | facts)


def strikes_to_quarantine(**facts):
    cooldown = None
    for strike in range(1, 100):
        if exits.penalty(case(cooldown=cooldown, **facts)).action == "quarantine":
            return strike
        cooldown = Cooldown("outage", "", 5000, 7000, strike, doubts=strike)
    return None


def steps(kind="ban", probe_served=True, **facts):
    """The state and the step after each of up to 50 such failures of one request."""
    state, step, history = RetryState(), Again(), []
    while isinstance(step, Again) and not step.moved_up and len(history) < 50:
        failed = case(kind, state=requests.remember(case(kind, state=state, **facts)), **facts)
        state, step = requests.next_step(failed, probe_served if requests.needs_probe(failed) else None)
        history.append((state, step))
    return history


@pytest.mark.parametrize(("share", "strikes"), [(0, 3), (0.01, 3), (0.05, 5), (0.2, 9), (0.4, 16)])
def test_a_quarantine_takes_as_many_strikes_as_chance_cannot_explain(share, strikes):
    assert strikes_to_quarantine(health=noisy(share)) == strikes


def test_one_strike_is_enough_if_the_setting_says_so():
    assert strikes_to_quarantine(health=noisy(0.2), settings=load_settings(overrides={"proxies.strikes": 1})) == 1


def test_no_exit_is_quarantined_while_the_site_serves_nobody():
    assert strikes_to_quarantine(last_success=4000) is None
    assert exits.penalty(case(health=PAUSED)) is None


def test_only_a_probe_can_quarantine_a_sessions_exit():
    assert strikes_to_quarantine(bound=True) is None
    assert strikes_to_quarantine(bound=True, probe=True) == 3


def test_a_cooldown_is_seconds_at_a_clean_site_and_hardly_more_than_the_interval_at_a_noisy_one():
    assert [exits.penalty(case(health=site)).seconds for site in (CLEAN, noisy(0.2))] == [2, pytest.approx(1.05)]


@pytest.mark.parametrize(("share", "refusals"), [(0, 3), (0.2, 9)])
def test_a_url_fails_when_exits_that_pass_their_probes_keep_being_refused_it(share, refusals):
    state, step = steps(health=noisy(share))[-1]
    assert (type(step), state.refusals, state.confirmed, state.tries) == (Fail, refusals, 2, 0)


def test_a_url_never_fails_while_probes_do():
    assert [type(step) for _, step in steps(probe_served=False)] == [Again] * 50


@pytest.mark.parametrize("site", [CLEAN, PAUSED])
def test_a_post_that_may_have_arrived_always_costs_a_retry(site):
    settings = load_settings(overrides={"engine.retries": 0})
    assert requests.next_step(case("network", harmless=False, health=site, settings=settings))[1] == Fail("the reason")


@pytest.mark.parametrize(("kind", "failures"), [("ban", 1), ("limit", 1), ("network", 2)])
def test_a_request_moves_up_a_tier_when_it_is_refused_or_keeps_being_dropped(kind, failures):
    history = steps(kind, tier="datacenter", working=True)
    state, step = history[-1]
    assert (len(history), step.moved_up, state.step, state.tries) == (failures, True, 1, 0)


@pytest.mark.parametrize("working", [True, False])
def test_the_last_exit_is_blamed_for_no_answer_only_if_it_has_never_worked(working):
    state, _ = steps("network", usable=1, working=working)[0]
    assert state.tries == working
    assert (exits.penalty(case("network", usable=1, working=working)) is None) == working


def test_a_site_that_refuses_everyone_moves_no_request_up():
    assert not any(step.moved_up for _, step in steps(tier="datacenter", health=PAUSED))


def test_a_session_is_lost_with_its_exit_and_not_with_the_site():
    quarantine = Cooldown("ban", "", 9000, 3_600_000, 1)
    assert [type(step) for _, step in steps(bound=True, cooldown=quarantine)] == [SessionLost]
    assert [type(step) for _, step in steps("proxy", bound=True)] == [Again, SessionLost]
    assert [type(step) for _, step in steps("gateway", bound=True, health=PAUSED)] == [Again] * 50


@pytest.mark.parametrize(("share", "failures"), [(0, 8), (0.4, 16), (0.8, 8)])
def test_a_site_is_paused_by_a_run_of_failures(share, failures):
    site, count = noisy(share), 0
    while not site.paused:
        site = sites.after_setback(site, case(health=site))
        count += 1
    assert count == failures
    assert [sites.allowance(site, None, now, False, 1) for now in (10_001, site.hold)] == [0, 1]
    assert sites.after_success(site, 9999, None).paused, "a page from before the run ends no pause"
    assert not sites.after_success(site, 10_001, None).paused


def test_broken_proxies_pause_no_site():
    assert sites.after_setback(CLEAN, case("gateway")) is CLEAN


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
