"""A world that has several kinds of noise at once, drawn from the seed."""

import random
from itertools import count

from crawler.sandbox import Fault, Reply, Sandbox, Shop, answers

REFUSALS = (answers.DENIED, answers.CAPTCHA)
VENDOR = answers.vendor_error(402, answers.VENDOR_HEADERS[3])


def queue_notice():
    """A block page with status 200 that is never twice the same."""
    places = count(100)
    return lambda visit: Reply(answers.notice("Odota", f"<p>Olet jonossa <b>{next(places)}</b></p>"), verdict="queue")


def spoil_exits(sandbox, dice):
    """Up to a third of the exits get one or two kinds of trouble. Returns how many, and the kinds."""
    troubles = {
        "banned": lambda proxy: Fault(dice.choice(REFUSALS), ips=[proxy.ip], after=dice.choice((0, 0, 3))),
        "blocked": lambda proxy: Fault(block, ips=[proxy.ip], paths="(?!/robots).*", after=dice.choice((0, 0, 3))),
        "flaky": lambda proxy: Fault([answers.SILENCE, answers.CUT], share=0.5, ips=[proxy.ip], seed=dice.random()),
        "unpaid": lambda proxy: Fault(VENDOR, ips=[proxy.ip]),
        "dead": lambda proxy: dice.choice((proxy.hang, proxy.kill))(),
    }
    block = dice.choice((*answers.UNKNOWN_BLOCKS, queue_notice()))
    kinds = dice.sample(sorted(troubles), dice.randint(1, 2))
    spoilt = dice.sample(sandbox.farm, len(sandbox.farm) // 3)
    sandbox.shop.faults += filter(None, [troubles[dice.choice(kinds)](proxy) for proxy in spoilt])
    return len(spoilt), kinds


def mixed_world(trial):
    dice = random.Random(trial.seed)
    paths = [f"/product/{number}" for number in range(1, trial.size(400, 80) + 1)]
    exits, share = dice.choice((3, 6, 12, 30)), dice.choice((0, 0, 0.02, 0.1, 0.2))
    spider, expect = dice.choice(("Pages", "Catalogue")), dice.choice(({}, {"expect": ".price"}))
    bad, answer = dice.sample(paths, dice.choice((0, 1, 5))), dice.choice((*REFUSALS, answers.SERVER_ERROR))
    outage = dice.choice((None, None, answers.DENIED, answers.RESET, answers.SERVER_ERROR))
    settings = {"proxies.interval": dice.choice((0.1, 1)), "site.rate": dice.choice((0, 10))}

    faults = [Fault(answer, paths="|".join(bad)), Fault(REFUSALS, share=share, seed=trial.seed)]
    faults += [Fault(outage, after=30, lasts=10)] if outage else []
    shop = Shop(len(paths), faults=faults, latency=lambda visit: dice.uniform(0.01, 0.2))
    with Sandbox(shop, exits, tls=trial.tls) as sandbox:
        spoilt, kinds = spoil_exits(sandbox, dice)
        trial.saw(world=[spider, *expect, f"{exits} exits", *kinds, share, len(bad), outage and outage.verdict])
        outcome = trial.crawl(spider, sandbox, paths, settings=settings, **expect)
    trial.must_store(outcome, paths, failing=bad)
    trial.must("no good exit is in long quarantine", outcome.quarantined <= spoilt)
