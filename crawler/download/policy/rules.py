"""What a failed attempt means for its exit, and for its request.

One refusal proves nothing. The fault is the exit's if it goes on being refused while the site serves others, and the
URL's if exits that get other pages go on being refused it. A new retry rule goes in `next_step`.
"""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from crawler.download.outcomes import Again, Fail, RetryState, backoff
from crawler.download.policy.facts import NO_ANSWER, REFUSALS, Known, Setback
from crawler.download.policy.odds import chance_share, passing_share, run_length
from crawler.settings import Settings

RETRIED = (408, 425, 500, 502, 503, 504, 507, 509, *range(520, 531))
"""Statuses that are no refusal, and are worth another try."""
ERRORS_PER_TIER = 2
"""Retries that a request spends on failed connections before it moves up to its next tier."""
SESSION_FAULTS = 2
"""Failures of a session's proxy before the session is lost."""
COOLDOWN = 2.0
"""Seconds after a strike. Long enough for a blip to pass, and short enough to learn soon what it was."""
_COOLDOWN_BUDGET = 0.01
"""The part of an exit's time that each level of strikes may cost, at a site that refuses by chance."""
_OUTAGE_COOLDOWN = 60.0
"""For a bare 503, where `proxies.strikes` is 1."""
_FEWEST_REFUSALS, _CONFIRMATIONS = 3, 2
"""A URL is at fault after no fewer refusals than this, and once two more controls have passed than failed."""
_MOST_FAILED_CONTROLS = 5
_FREE_FAULTS = 10
"""Failures that cost a request no retry, because they were probably a proxy's."""
_MOST_OF_A_SAMPLE = 6
"""Refusals of one URL by a site that has served nothing. It then fails alone, and does not condemn the site."""
_FALSE_CERTIFICATES = 3
"""A bad certificate is the site's own once more exits than this have been shown one."""
_MOST_REMEMBERED = 30


class Penalty(NamedTuple):
    """What is done to the exit. The first three hold for one site, and the others for all."""

    action: Literal["strike", "quarantine", "wait", "new ip", "stumble", "rest"]
    """A proxy that stumbles three times in a row is rested."""
    seconds: float | None = None


def penalty(setback: Setback, state: RetryState, known: Known, settings: Settings) -> Penalty | None:
    """What to do to the exit, if anything. `state` is the request's, from before this attempt."""
    # A proxy that cannot be reached has been rested already: `Chain` does that, for robots.txt and controls too.
    kind, route = setback.kind, setback.route
    if route == "direct" or (route == "rotating" and kind in (*REFUSALS, "limit")):
        return None
    if kind == "limit":
        return Penalty("wait", None if setback.retry_after is None else max(1.0, setback.retry_after))
    if known.health.paused:
        return None
    if kind in REFUSALS:
        return Penalty("new ip") if route == "sticky" and not setback.bound else _strike(setback, known, settings)
    if known.usable <= 1:
        return None
    if kind == "certificate":
        return Penalty("rest") if state.forgeries < _FALSE_CERTIFICATES else None
    if kind in ("gateway", "vendor") and not known.working and known.health.proven:
        return Penalty("rest" if route == "proxy" else "new ip")
    # One URL that always fails must not rest a proxy by itself.
    return Penalty("stumble") if kind in NO_ANSWER and setback.exit not in state.blamed else None


def _strike(setback: Setback, known: Known, settings: Settings) -> Penalty | None:
    last, share = known.cooldown, chance_share(known.health.odds)
    if last and last.kind == "ban" and last.until > setback.at:
        return None
    if settings.proxies.strikes == 1:
        if setback.kind == "ban":
            return Penalty("quarantine")
        return Penalty("strike", COOLDOWN if setback.bound else _OUTAGE_COOLDOWN)
    if last and last.kind == "ban" and not share:
        return Penalty("quarantine")  # It has failed its trial after an earlier one.
    strikes = last.strikes + 1 if last and last.kind == "outage" else 1
    site_is_well = last and (last.doubts < last.strikes or known.last_success > last.since)
    # A session has only one exit to try, so nothing but a control can tell that the fault is not the URL's.
    url_is_well = setback.control or not (setback.bound and known.has_control)
    if site_is_well and url_is_well and strikes >= max(settings.proxies.strikes, run_length(share)):
        return Penalty("quarantine")
    likelihood = share**strikes
    seconds = known.cycle * (1 + _COOLDOWN_BUDGET / likelihood) if likelihood else COOLDOWN
    return Penalty("strike", min(seconds, COOLDOWN))


def slows_the_pace(setback: Setback, state: RetryState, known: Known) -> bool:
    """Whether to slow the site's pace: for a 429 or a Retry-After, unless this URL or exit has had one before."""
    if setback.kind != "limit" or state.tries or (known.cooldown and known.cooldown.kind == "limit"):
        return False
    # From an exit that has never been served it may be about the tier, and the next tier's pace is fine.
    return known.warm or not setback.left_tier


def remember(setback: Setback, state: RetryState, known: Known) -> RetryState:
    """The request's state after this attempt."""
    state = replace(state, failures=state.failures + 1)
    if known.health.paused or setback.kind in ("error", "stale"):
        return state
    if setback.exit and setback.exit not in state.blamed:
        state.blamed = [*state.blamed[-_MOST_REMEMBERED:], setback.exit]
    if setback.kind in REFUSALS:
        if known.warm and setback.kind == "ban" and not state.refusals:
            state.pushback = setback.sent
        # A gateway's IP gets no second request, so a refusal of one that had been working is taken for chance.
        if setback.route == "proxy" or (setback.bound and setback.exit):
            state.struck = [*state.struck[-_MOST_REMEMBERED:], setback.exit]
        elif setback.route != "sticky" or known.warm:
            state.struck = [*state.struck[-_MOST_REMEMBERED:], ""]
    if setback.kind in (*REFUSALS, "vendor"):
        state.refusals += 1
        state.first_refused = state.first_refused or setback.at
    return state


def needs_control(setback: Setback, state: RetryState, known: Known, settings: Settings) -> bool:
    """Whether the exit should now repeat a request that worked, to show if the fault is the URL's."""
    if known.health.paused or setback.route == "direct" or state.refusals < 2:
        return False
    if setback.kind == "vendor":
        return known.working
    if setback.kind not in REFUSALS or not known.has_control:
        return False
    if known.cooldown and known.cooldown.kind == "ban":
        return settings.proxies.strikes == 1 and state.refusals >= _FEWEST_REFUSALS
    # Where refusals come by chance, a second one is too common to be worth a request.
    return setback.bound or not known.health.odds.chance or state.refusals + 1 >= _refusals_to_convict(known)


def _refusals_to_convict(known: Known) -> int:
    return max(_FEWEST_REFUSALS, run_length(passing_share(known.health.odds)))


def next_step(
    setback: Setback, state: RetryState, known: Known, settings: Settings, control: bool | None = None
) -> tuple[RetryState, Again | Fail]:
    """Whether to try again, and when. `control` is whether a control was served, if one was sent."""
    kind, health, state = setback.kind, known.health, replace(state)
    if kind == "proxy" or (kind == "stale" and state.stale < _FREE_FAULTS):
        state.faults += kind == "proxy"
        state.stale += kind == "stale"
        return state, Again()
    if kind == "certificate":
        state.forgeries += 1
        return state, Again() if known.usable > 1 and state.forgeries <= _FALSE_CERTIFICATES else Fail(setback.reason)
    if kind == "limit":
        wait = max(1.0, setback.retry_after or backoff(settings.engine, state.tries + 1))
        return _spend_retry(setback, state, known, settings, at_least=wait)
    if health.paused and (setback.harmless or kind not in NO_ANSWER):
        return state, Again(backoff(settings.engine, 1), to_back=True)
    if control is not None:
        state.confirmed = max(-_MOST_FAILED_CONTROLS, state.confirmed + (1 if control else -1))
    if kind in REFUSALS or (kind == "vendor" and control):
        return _after_refusal(setback, state, known, settings)
    if kind in NO_ANSWER and _is_probably_the_proxy(setback, state, known):
        state.faults += 1
        state.overdue |= kind == "overdue"
        return state, Again(to_back=not health.proven)
    return _spend_retry(setback, state, known, settings)


def _is_probably_the_proxy(setback: Setback, state: RetryState, known: Known) -> bool:
    if setback.kind == "overdue":
        return True
    if known.usable <= 1 or not setback.harmless:
        return False
    if setback.kind == "network":
        return known.health.proven and not known.working and state.faults < _FREE_FAULTS
    return state.faults < (1 if known.working else _FREE_FAULTS)


def _after_refusal(
    setback: Setback, state: RetryState, known: Known, settings: Settings
) -> tuple[RetryState, Again | Fail]:
    engine, reason, refusals, direct = settings.engine, setback.reason, state.refusals, setback.route == "direct"
    if not known.health.proven:
        if direct or setback.kind == "outage":
            return _spend_retry(setback, state, known, settings)
        if known.outlives and refusals >= _MOST_OF_A_SAMPLE:
            return state, Fail(f"{reason}; refused {refusals} times, by a site that has served nothing")
        return state, Again(to_back=True)
    if direct:
        odds = known.health.odds
        beyond_chance = not (odds.recovered and engine.retries) or refusals >= _refusals_to_convict(known)
        return _spend_retry(setback, state, known, settings, may_fail=beyond_chance)
    beyond_chance = refusals >= _refusals_to_convict(known)
    if not known.has_control and setback.kind != "vendor":
        # Nothing can clear the exits, so only its retries can end a bad URL.
        return _spend_retry(setback, state, known, settings, may_fail=beyond_chance)
    # A 503 may be the URL's and still pass, so it is given all its retries.
    if beyond_chance and state.confirmed >= _CONFIRMATIONS and (setback.kind != "outage" or refusals > engine.retries):
        return state, Fail(f"{reason}; refused {refusals} times, by exits that get other pages")
    delay = backoff(engine, max(1, state.confirmed)) if setback.kind == "outage" else 0
    return state, Again(delay, to_back=state.confirmed > 0 and not setback.bound)


def _spend_retry(
    setback: Setback, state: RetryState, known: Known, settings: Settings, at_least: float = 0, may_fail: bool = True
) -> tuple[RetryState, Again | Fail]:
    state.tries += 1
    if may_fail and state.tries > settings.engine.retries:
        return state, Fail(f"{setback.reason}; tried {state.tries} times" if state.tries > 1 else setback.reason)
    delay = backoff(settings.engine, min(state.tries, settings.engine.retries + 1))
    # While the site itself is in doubt, other requests go first: this one may be the cause.
    return state, Again(max(at_least, delay), to_back=not known.health.proven)
