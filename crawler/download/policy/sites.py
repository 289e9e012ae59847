"""What an attempt means for its site: when to slow down, when to pause, and when it has given its answer.

A site is paused when more attempts fail in a row than chance explains. From then on one request at a time may try it,
at growing intervals, and the first success ends the pause.
"""

from math import ceil, inf

from msgspec.structs import replace

from crawler.base.words import span
from crawler.broker import Health, Misses
from crawler.download.policy.facts import NO_ANSWER, REFUSALS, Case
from crawler.download.policy.odds import passing_share, run_length

SAMPLE, _SMALLEST_SAMPLE = 20, 6
"""How many refusals a site that has served nothing is shown. A job with few exits and requests gets the second."""
FIRST_CONTACT = 120_000
"""For how long a job waits for its only site, if that has never answered."""
MISSES = 15
"""So many pages in a row without their `expect` are more than a few sold-out products."""
_STREAK, _HASTY_STREAK = 8, 4
"""The fewest failures in a row that pause a site. The second is for `proxies.strikes` = 1, where each costs an exit."""
_MOSTLY = 0.55
_FIRST_WAIT, _LONGEST_WAIT = 2000, 60_000
"""Between tries of a paused site. The wait is a quarter of the pause so far, within these limits."""
_BLIND_HASTE = 4
"""A site with no probe may be paused for a mere run of bad URLs, so it is tried this many times as often."""
_LIMITED_EXITS, _SHORT_HOLD = 3, 5000
_LIMIT_GRACE = 8000
"""A site that says 429 from the start is given this long before that counts as its answer."""
_LAYOUT_GRACE = 30_000
"""Pages that have stopped matching may be a maintenance notice, which passes."""
_NEXT_TIER = 10_000
"""How long the next tier has to show whether the site is well."""


def allowance(health: Health, tier: str | None, now: int, direct: bool, processes: int) -> float:
    """How many requests to the site one process may have under way."""
    if health.verdict or now < health.hold:
        return 0
    if health.paused:
        return 1
    if awaits_next_tier(health, tier, now):
        return SAMPLE - health.left
    # Until the site has served one page, it sees no more than a sample of the pool.
    return inf if health.proven or direct else ceil(max(1, SAMPLE - health.sampled) / processes)


def awaits_next_tier(health: Health, tier: str | None, now: int) -> bool:
    """Whether requests have moved up from this tier, and the next has yet to show that the site is well."""
    return health.left_tier == tier and now < health.last + _NEXT_TIER


def slows_the_pace(case: Case) -> bool:
    """True for a 429 or a Retry-After, unless this URL or this exit has had one before."""
    if case.kind != "limit" or case.state.tries or (case.cooldown and case.cooldown.kind == "limit"):
        return False
    # From an exit that has never been served it may be about the tier, and the next tier's pace is fine.
    return case.warm or not case.leaves_tier


def after_success(health: Health, now: int, expect: str | None) -> Health:
    """The site's health once it has served a page at `now`, which had its `expect`."""
    if health.proven and health.last > now:
        return health  # It came before the latest failure, and has only been judged since.
    misses = {selector: run for selector, run in health.misses.items() if selector != expect}
    if any(run.pages >= MISSES for run in misses.values()) and health.paused:
        return replace(health, proven=True, misses=misses)
    resumed = now if health.paused else health.resumed
    return Health(proven=True, canary=health.canary, resumed=resumed, misses=misses, odds=health.odds)


def after_setback(health: Health, case: Case) -> Health:
    """The site's health after a failed attempt."""
    kind, now = case.kind, case.now
    sampled = not health.proven and kind in ("ban", "limit")
    if not (sampled or case.leaves_tier or kind == "limit" or _speaks_of_the_site(health, case)):
        return health
    health = replace(health, reason=case.reason, since=health.since or now, last=now)
    if case.leaves_tier:
        # A site may refuse one whole tier and be well. The next tier will tell.
        return replace(health, left_tier=case.tier, left=health.left + 1)
    if kind == "limit":
        health = _limited(health, case)
        return _sampled(health, case) if sampled and now > health.since + _LIMIT_GRACE else health
    health = _sampled(health, case) if sampled else replace(health, streak=health.streak + 1)
    if not health.paused:
        return _held(health, now, case.can_probe) if _must_pause(health, case) else health
    if not (health.proven or health.sampled or health.verdict) and now > health.paused + FIRST_CONTACT:
        return replace(health, verdict=f"has not answered for {span((now - health.since) / 1000)} ({health.reason})")
    return _held(health, now, case.can_probe) if now >= health.hold else health


def _speaks_of_the_site(health: Health, case: Case) -> bool:
    """Whether a failure has no other explanation yet: not a broken proxy, a banned exit or a bad URL."""
    kind, strikes, state = case.kind, case.cooldown, case.state
    if kind not in (*REFUSALS, *NO_ANSWER, "error"):
        return False
    if health.paused:
        return True
    if not health.proven:
        # Errors at a site that has never worked are no outage: their retries simply run out.
        return kind != "error" and not (case.outlives or state.failures)
    if kind in NO_ANSWER and not case.working and case.route != "direct":
        return False
    if kind in REFUSALS and strikes and strikes.kind == "outage" and strikes.doubts < strikes.strikes:
        return False
    return case.can_probe or not (state.tries or state.refusals)


def _must_pause(health: Health, case: Case) -> bool:
    share, settings = passing_share(health.odds), case.settings
    if share > _MOSTLY and health.odds.answers >= 2 * SAMPLE:
        longest = _STREAK
    else:
        longest = max(_HASTY_STREAK if settings.proxies.strikes == 1 else _STREAK, run_length(min(share, 0.5)))
    # No request is given up during a run of failures before a probe has shown that the site is up.
    if case.can_probe and case.state.tries >= settings.engine.retries and case.kind != "ban":
        longest = 2
    return health.streak >= longest or (case.route != "direct" and not case.usable)


def _held(health: Health, now: int, can_probe: bool = True) -> Health:
    paused = health.paused or now
    wait = min(max(_FIRST_WAIT, (now - paused) // 4), _LONGEST_WAIT) // (1 if can_probe else _BLIND_HASTE)
    return replace(health, paused=paused, hold=max(health.hold, now + wait))


def _limited(health: Health, case: Case) -> Health:
    now, wait = case.now, int(max(1.0, case.retry_after or 0) * 1000)
    if case.route != "direct":
        # The limit may be each exit's own, so the site as a whole waits long only if it goes on refusing.
        wait = min(wait, max(_SHORT_HOLD, 2 * (now - health.since))) if health.limited + 1 >= _LIMITED_EXITS else 0
    return replace(health, limited=health.limited + 1, hold=max(health.hold, wait and now + wait))


def _sampled(health: Health, case: Case) -> Health:
    health = replace(health, sampled=health.sampled + 1)
    whole = case.route == "direct" or case.outlives
    if health.sampled < (SAMPLE if whole else min(SAMPLE, max(_SMALLEST_SAMPLE, case.usable + case.queued))):
        return health
    verdict = f"refused every one of a first sample of {health.sampled} and served nothing ({health.reason})"
    return replace(health, verdict=verdict, paused=health.paused or case.now)


def after_miss(health: Health, expect: str, now: int) -> Health:
    """The site's health once one more URL's page has lacked its `expect`."""
    run = health.misses.get(expect) or Misses(0, now, now)
    return replace(health, misses=health.misses | {expect: Misses(run.pages + 1, run.since, now)})


def after_many_misses(health: Health, expect: str, now: int, matched_before: bool) -> Health:
    """The site's health once no page has its `expect` any more."""
    if not (run := health.misses.get(expect)):
        return health
    reason = f"{run.pages} pages in a row lack the expected {expect!r}, so its layout may have changed"
    health = _held(replace(health, reason=reason, last=now), now)
    final = not matched_before or now > run.since + _LAYOUT_GRACE
    return replace(health, verdict=f"no longer fits the spider: {reason}") if final else health
