"""What a failed attempt costs its exit. It is banned only if it goes on being refused while the site serves others."""

from typing import Literal, NamedTuple

from crawler.download.policy.facts import NO_ANSWER, REFUSALS, Case
from crawler.download.policy.odds import chance_share, run_length

FALSE_CERTIFICATES = 3
"""A bad certificate is the site's own once more exits than this have been shown one."""
_COOLDOWN = 2.0
"""Seconds after a strike. Long enough for a blip to pass, and short enough to learn soon what it was."""
_COOLDOWN_BUDGET = 0.01
"""The part of an exit's time that each level of strikes may cost, at a site that refuses by chance."""
_OUTAGE_COOLDOWN = 60.0
"""For a bare 503, where `proxies.strikes` is 1."""


class Penalty(NamedTuple):
    """What is done to the exit. The first three hold for one site, and the others for all."""

    action: Literal["strike", "quarantine", "wait", "new ip", "stumble", "rest"]
    """A proxy that stumbles three times in a row is rested."""
    seconds: float | None = None


def penalty(case: Case) -> Penalty | None:
    """What to do to the exit, if anything. A proxy that cannot be reached has been rested already, by `Chain`."""
    kind, route = case.kind, case.route
    if route == "direct" or (route == "rotating" and kind in (*REFUSALS, "limit")):
        return None
    if kind == "limit":
        return Penalty("wait", None if case.retry_after is None else max(1.0, case.retry_after))
    if case.health.paused:
        return None
    if kind in REFUSALS:
        return Penalty("new ip") if route == "sticky" and not case.bound else _strike(case)
    if kind == "certificate":
        return Penalty("rest") if case.usable > 1 and case.state.forgeries < FALSE_CERTIFICATES else None
    if case.is_last_exit:
        return None
    if kind in ("gateway", "vendor") and not case.working and case.health.proven:
        return Penalty("rest" if route == "proxy" else "new ip")
    # One URL that always fails must not rest a proxy by itself.
    return Penalty("stumble") if kind in NO_ANSWER and case.exit not in case.state.blamed else None


def _strike(case: Case) -> Penalty | None:
    last, share, fewest = case.cooldown, chance_share(case.health.odds), case.settings.proxies.strikes
    if case.quarantined:
        return None
    if fewest == 1 and case.kind == "outage":
        return Penalty("strike", _COOLDOWN if case.bound else _OUTAGE_COOLDOWN)
    failed_its_trial = last and last.kind == "ban" and not share
    strikes = last.strikes + 1 if last and last.kind == "outage" else 1
    site_is_well = last and (last.doubts < last.strikes or case.last_success > last.since)
    # A session has only one exit to try, so nothing but a probe can tell that the fault is not the URL's.
    url_is_well = case.probe or not (case.bound and case.can_probe)
    if fewest == 1 or failed_its_trial or (site_is_well and url_is_well and strikes >= max(fewest, run_length(share))):
        return Penalty("quarantine")
    likelihood = share**strikes
    seconds = case.cycle * (1 + _COOLDOWN_BUDGET / likelihood) if likelihood else _COOLDOWN
    return Penalty("strike", min(seconds, _COOLDOWN))
