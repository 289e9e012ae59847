"""What becomes of a request whose attempt has failed. A new retry rule goes in `_retry`.

The fault is the URL's only if exits that get other pages go on being refused it.
"""

from msgspec.structs import replace

from crawler.download.outcomes import Again, Fail, RetryState, SessionLost, backoff
from crawler.download.policy.exits import FALSE_CERTIFICATES
from crawler.download.policy.facts import BLAMELESS, NO_ANSWER, REFUSALS, Case
from crawler.download.policy.odds import passing_share, run_length

RETRIED = (408, 425, 500, 502, 503, 504, 507, 509, *range(520, 531))
"""Statuses that are no refusal, and are worth another try."""
_ERRORS_PER_TIER = 2
"""Retries that a request spends on failed connections before it moves up to its next tier."""
_SESSION_FAULTS = 2
"""Failures of a session's proxy before the session is lost."""
_FEWEST_REFUSALS, _CONFIRMATIONS, _MOST_FAILED_PROBES = 3, 2, 5
"""A URL is at fault after no fewer than three refusals, and once two more probes have passed than failed."""
_FREE_FAULTS = 10
"""Failures that cost a request no retry, because they were probably a proxy's."""
_MOST_OF_A_SAMPLE = 6
"""Refusals of one URL by a site that has served nothing. It then fails alone, and does not condemn the site."""
_MOST_REMEMBERED = 30


def remember(case: Case) -> RetryState:
    """The request's state after this attempt."""
    state = replace(case.state, failures=case.state.failures + 1)
    if case.health.paused or case.kind in ("error", "stale"):
        return state
    if case.exit and case.exit not in state.blamed:
        state.blamed = [*state.blamed[-_MOST_REMEMBERED:], case.exit]
    if case.kind == "ban" and case.warm and not state.refusals:
        state.pushback = case.sent
    # A gateway's IP gets no second request, so a refusal of one that had been working is taken for chance.
    if case.kind in REFUSALS and (case.route != "sticky" or case.bound or case.warm):
        state.struck = [*state.struck[-_MOST_REMEMBERED:], case.exit if case.route == "proxy" or case.bound else ""]
    if case.kind in (*REFUSALS, "vendor"):
        state.refusals += 1
        state.first_refused = state.first_refused or case.now
    return state


def needs_probe(case: Case) -> bool:
    """Whether the exit should now repeat a request that worked, to show if the fault is the URL's."""
    refusals = case.state.refusals
    if case.health.paused or case.leaves_tier or case.route == "direct" or refusals < 2:
        return False
    if case.kind not in REFUSALS or not case.can_probe:
        return case.kind == "vendor" and case.working
    if case.cooldown and case.cooldown.kind == "ban":
        return case.settings.proxies.strikes == 1 and refusals >= _FEWEST_REFUSALS
    # Where refusals come by chance, a second one is too common to be worth a request.
    return case.bound or not case.health.odds.chance or refusals + 1 >= _refusals_to_convict(case)


def _refusals_to_convict(case: Case) -> int:
    return max(_FEWEST_REFUSALS, run_length(passing_share(case.health.odds)))


def next_step(case: Case, probe_served: bool | None = None) -> tuple[RetryState, Again | Fail | SessionLost]:
    """The request's new state, and whether it is tried again. `probe_served` is None if no probe was sent."""
    kind, health, state = case.kind, case.health, replace(case.state)
    if kind == "login":
        return state, SessionLost(case.reason)
    if kind in BLAMELESS:
        return state, _spend_retry(case, state) if kind == "retry" else Fail(case.reason)
    if case.leaves_tier:
        return moved_up(state), Again(case.retry_after or 0, moved_up=True)
    if case.bound and (case.quarantined or case.ip_changed):
        return state, SessionLost(f"its exit {case.label} is {'banned' if kind in REFUSALS else 'dead'}: {case.reason}")
    step = _retry(case, state, probe_served)
    spent = isinstance(step, Fail)
    # Some sites refuse a tier by dropping its connections.
    dropped = case.tier and kind in (*NO_ANSWER, "proxy", "stale", "certificate")
    if dropped and (spent or state.tries >= (_ERRORS_PER_TIER if health.proven else 1)):
        return replace(moved_up(state), tries=0), Again(moved_up=True)
    # That a proxy cannot reach a site says nothing of the proxy, if nobody can.
    proxy_failed = kind == "proxy" or (kind in ("gateway", "vendor") and health.proven and not health.paused)
    if case.bound and proxy_failed and state.confirmed <= 0 and (spent or state.faults >= _SESSION_FAULTS):
        return state, SessionLost(f"its proxy {case.label} is dead: {case.reason}")
    return state, step


def moved_up(state: RetryState) -> RetryState:
    return replace(state, step=state.step + 1, pushback=0)


def _retry(case: Case, state: RetryState, probe_served: bool | None) -> Again | Fail:
    """The next step within one tier. Counts what it costs in `state`."""
    kind, engine = case.kind, case.settings.engine
    if kind == "proxy" or (kind == "stale" and state.stale < _FREE_FAULTS):
        state.faults += kind == "proxy"
        state.stale += kind == "stale"
        return Again()
    if kind == "certificate":
        state.forgeries += 1
        return Again() if case.usable > 1 and state.forgeries <= FALSE_CERTIFICATES else Fail(case.reason)
    if kind == "limit":
        return _spend_retry(case, state, at_least=max(1.0, case.retry_after or backoff(engine, state.tries + 1)))
    if case.health.paused and case.harmless:
        return Again(backoff(engine, 1), to_back=True)
    if probe_served is not None:
        state.confirmed = max(-_MOST_FAILED_PROBES, state.confirmed + (1 if probe_served else -1))
    if kind in REFUSALS or (kind == "vendor" and probe_served):
        return _after_refusal(case, state)
    if kind == "overdue" or (kind in NO_ANSWER and _is_probably_the_proxy(case)):
        state.faults += 1
        state.overdue |= kind == "overdue"
        return Again(to_back=not case.health.proven)
    return _spend_retry(case, state)


def _is_probably_the_proxy(case: Case) -> bool:
    if case.is_last_exit or not case.harmless or (case.kind == "network" and (case.working or not case.health.proven)):
        return False
    return case.state.faults < (1 if case.working else _FREE_FAULTS)


def _after_refusal(case: Case, state: RetryState) -> Again | Fail:
    engine, refusals, direct = case.settings.engine, state.refusals, case.route == "direct"
    if not case.health.proven:
        if direct or case.kind == "outage":
            return _spend_retry(case, state)
        if case.outlives and refusals >= _MOST_OF_A_SAMPLE:
            return Fail(f"{case.reason}; refused {refusals} times, by a site that has served nothing")
        return Again(to_back=True)
    beyond_chance = refusals >= _refusals_to_convict(case)
    if direct or not (case.can_probe or case.kind == "vendor"):
        # Nothing can clear the exits, so only its retries can end a bad URL.
        never_chance = direct and not (case.health.odds.recovered and engine.retries)
        return _spend_retry(case, state, may_fail=beyond_chance or never_chance)
    # A 503 may be the URL's and still pass, so it is given all its retries.
    if beyond_chance and state.confirmed >= _CONFIRMATIONS and (case.kind != "outage" or refusals > engine.retries):
        return Fail(f"{case.reason}; refused {refusals} times, by exits that get other pages")
    delay = backoff(engine, max(1, state.confirmed)) if case.kind == "outage" else 0
    return Again(delay, to_back=state.confirmed > 0 and not case.bound)


def _spend_retry(case: Case, state: RetryState, at_least: float = 0, may_fail: bool = True) -> Again | Fail:
    engine = case.settings.engine
    state.tries += 1
    if may_fail and state.tries > engine.retries:
        return Fail(f"{case.reason}; tried {state.tries} times" if state.tries > 1 else case.reason)
    # While the site itself is in doubt, other requests go first: this one may be the cause.
    return Again(max(at_least, backoff(engine, min(state.tries, engine.retries + 1))), to_back=not case.health.proven)
