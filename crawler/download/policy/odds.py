"""How often a site refuses by chance, and whether a slower pace would cure it.

A refusal was by chance if both its exit and its URL were served afterwards.
"""

from math import ceil, log

from msgspec.structs import replace

from crawler.broker import Odds, PaceTrial

RISK = 1e-6
"""A run of refusals that chance would give less often than this is taken to have a cause."""
_MEMORY = 2000
"""Answers. At this many all counts are halved, so that the shares follow a site that changes."""
_WORTH_A_TRIAL = 0.08
"""Below this share, finding out would cost more than the refusals do."""
_PATIENCE = 2000
"""Divided by the share squared, the milliseconds of refusals before a trial: 8 s at a half, and 50 s at a fifth."""
_SETTLING = 3000
"""A limit that counts over a window takes a while to notice a slower pace."""
_TO_DISPROVE, _EXPECTED = 3, 8
"""The slower pace has helped if it gets fewer than three refusals where eight were to be expected."""
_SLOWEST_TRIAL, _RENEWAL = 8.0, 1.3


def run_length(share: float) -> int:
    """How many refusals in a row chance cannot explain, if it causes this share of them."""
    return ceil(log(RISK) / log(min(share, 0.9))) if share else 0


def chance_share(odds: Odds) -> float:
    """A refusal is shown to be chance only some time later, so up to twice as many again are presumed to be."""
    refusals = min(max(odds.recovered, odds.chance), 3 * odds.chance)
    return refusals / max(odds.answers, refusals, 1)


def passing_share(odds: Odds) -> float:
    """The share of answers that are refusals which a retry gets past. With no answers yet, it is taken for a half."""
    return (odds.recovered + 2) / (odds.answers + 4)


def counted(odds: Odds, now: int, *, served: int = 0, refused: int = 0, recovered: int = 0, chance: int = 0) -> Odds:
    """The odds with these events added, and with a trial of a slower pace begun or ended if it is time."""
    new = replace(
        odds,
        answers=odds.answers + served + refused,
        recovered=odds.recovered + recovered,
        chance=odds.chance + chance,
        since=odds.since or (now if chance else 0),
    )
    if new.answers > _MEMORY:
        new = replace(new, answers=new.answers // 2, recovered=new.recovered // 2, chance=new.chance // 2)
    return _with_trial(new, now, served, refused)


def _with_trial(odds: Odds, now: int, served: int, refused: int) -> Odds:
    if not (trial := odds.trial):
        if odds.cured and odds.chance:  # The slowdown that cured it has worn off.
            return replace(odds, trial=PaceTrial(now, odds.cured, _RENEWAL))
        if (share := chance_share(odds)) < _WORTH_A_TRIAL or now < odds.since + _PATIENCE * 4**odds.trials / share**2:
            return odds
        # A site that limits the rate serves just the share that it allows. Each further trial goes slower.
        slower = (1.15 / (1 - min(share, 0.8))) ** min(odds.trials + 1, 3)
        return replace(odds, trial=PaceTrial(now, share, min(slower, _SLOWEST_TRIAL)))
    if now < trial.since + _SETTLING:
        return odds
    trial = replace(trial, answers=trial.answers + served + refused, refused=trial.refused + refused)
    if trial.refused >= _TO_DISPROVE:
        return replace(odds, trial=None, trials=odds.trials + 1, since=now, cured=0)
    if trial.answers * trial.share >= _EXPECTED:
        return Odds(odds.answers, odds.recovered, cured=trial.share)  # They were the pace's, and none was by chance.
    return replace(odds, trial=trial)
