"""Noisy worlds, and what a crawl must do in each. scripts/noisy runs them at full size, and the tests small.

A case builds a sandbox, crawls it, and states its claims. Claims about speed are made only at full size.
"""

import random
import re
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, product
from typing import NamedTuple

from crawler.sandbox import Fault, Sandbox, Shop, answers
from tests.noisy.mixed import mixed_world


def products(count):
    return [f"/product/{number}" for number in range(1, count + 1)]


def steps(sessions, count):
    return [f"/session/s{number}/{step}" for number in range(sessions) for step in range(1, count + 1)]


def pool(sandbox, gateway):
    return [f"{sandbox.rotating.url} rotating=true slots=50"] if gateway else sandbox.proxies


def good_rate(record):
    """Product pages served a second, from the first request for one to the last."""
    visits = record.visits_to("/product/")
    served = {visit.path for visit in visits if visit.verdict == "ok"}
    return len(served) / (visits[-1].ended - visits[0].arrived) if served else 0.0


def most_fetches(record, paths):
    hits = record.hits_by_path
    return max(hits[path] for path in paths)


def chance_refusals(trial, share, gateway=False, settings=()):
    paths, exits = products(trial.size(1000 if settings else 600, 100)), trial.size(50, 20)

    def crawl(*faults):
        with Sandbox(Shop(len(paths), faults=list(faults)), exits, tls=trial.tls) as sandbox:
            outcome = trial.crawl("Pages", sandbox, paths, proxies=pool(sandbox, gateway), settings=settings)
            return outcome, good_rate(sandbox.record)

    timed = trial.full and share <= 0.2
    clean_rate = crawl()[1] if timed else None
    outcome, rate = crawl(Fault([answers.DENIED, answers.CAPTCHA], share=share, seed=trial.seed))
    trial.must_store(outcome, paths)
    if share <= 0.2 and not gateway:
        trial.must("at most 5% of the exits are in long quarantine", outcome.quarantined <= exits * 0.05)
    if timed:
        trial.saw(rate=rate, clean_rate=clean_rate)
        trial.must("good pages come at 90% of (1 - share) x the clean rate", rate >= 0.9 * (1 - share) * clean_rate)


def unknown_blocks(trial):
    paths = products(trial.size(1500, 120))
    with Sandbox(Shop(len(paths)), trial.size(48, 12), tls=trial.tls) as sandbox:
        blocked = random.Random(trial.seed).sample(sandbox.exits, len(sandbox.exits) // 3)
        sandbox.shop.faults += [Fault(page, ips=[ip]) for ip, page in zip(blocked, cycle(answers.UNKNOWN_BLOCKS))]
        trial.must_store(trial.crawl("Catalogue", sandbox), paths)


def no_blocks(trial):
    paths = products(1000)
    with Sandbox(Shop(len(paths)), 50, tls=trial.tls) as sandbox:
        trial.must_store(trial.crawl("Catalogue", sandbox), paths)
    trial.must("under 3% more requests than pages", sandbox.record.requests < len(sandbox.record.hits_by_path) * 1.03)


def odd_pages(trial):
    odd = [f"/about/{number}" for number in range(trial.size(140, 30))]
    paths = products(len(odd) * 2) + odd
    random.Random(trial.seed).shuffle(paths)
    shop = Shop(len(paths), faults=[Fault(answers.odd_page, paths="/about/.*")])
    with Sandbox(shop, trial.size(50, 12), tls=trial.tls) as sandbox:
        outcome = trial.crawl("Pages", sandbox, paths)
    trial.must_store(outcome, paths)
    trial.saw(most_fetches=most_fetches(sandbox.record, odd))
    trial.must("two fetches each at most", most_fetches(sandbox.record, odd) <= 2)
    trial.must("no exit is lost", not outcome.blamed)


def without_price(visit, body):
    return body.replace(b'class="price"', b'class="cost"')


def redesign(trial, spider):
    paths = products(trial.size(500, 200))
    with Sandbox(Shop(len(paths), rewrite=without_price), 50, tls=trial.tls) as sandbox:
        crawl = partial(trial.crawl, spider, sandbox, paths, expect=".price")
        outcome, requests = crawl(), sandbox.record.requests
        stopped = outcome.status == 1
        trial.must("the run ends within 150 requests, with the job unfinished", stopped and requests <= 150)
        trial.must("it says that the layout may have changed", "layout" in outcome.log.lower())
        trial.must("no exit is blamed", not outcome.blamed)
        if stopped:
            sandbox.shop.rewrite = None
            trial.must_store(crawl(resume=True), paths, failing=outcome.failed)
        trial.saw(requests_before_the_end=requests)


def some_lack_expect(trial, gateway=False):
    paths = products(trial.size(400, 100))
    lacking = set(random.Random(trial.seed).sample(paths, len(paths) // 10))
    shop = Shop(len(paths), rewrite=lambda visit, body: without_price(visit, body) if visit.path in lacking else body)
    with Sandbox(shop, trial.size(50, 12), tls=trial.tls) as sandbox:
        outcome = trial.crawl("Pages", sandbox, paths, proxies=pool(sandbox, gateway), expect=".price")
    trial.must_store(outcome, paths, failing=lacking)
    trial.saw(most_fetches=most_fetches(sandbox.record, lacking))
    trial.must("two fetches each at most", most_fetches(sandbox.record, lacking) <= 2)
    trial.must("no exit is blamed", not outcome.blamed)


def break_proxies(sandbox, seed):
    """Of every ten proxies, three are dead and three lose half of their answers. Returns the other four."""
    farm = random.Random(seed).sample(sandbox.farm, len(sandbox.farm))
    part = len(farm) * 3 // 10
    for number, proxy in enumerate(farm[:part]):
        proxy.hang() if number % 2 else proxy.kill()
    flaky = [proxy.ip for proxy in farm[part : 2 * part]]
    sandbox.shop.faults.append(Fault([answers.SILENCE, answers.CUT], share=0.5, ips=flaky, seed=seed))
    return [proxy.url for proxy in farm[2 * part :]]


def broken_pool(trial, settings=()):
    paths = products(trial.size(600, 80))
    with Sandbox(Shop(len(paths)), trial.size(100, 20), tls=trial.tls) as sandbox:
        good = break_proxies(sandbox, trial.seed)
        alone = trial.crawl("Pages", sandbox, paths, proxies=good, settings=settings) if trial.full else None
        before = sandbox.record.requests
        outcome = trial.crawl("Pages", sandbox, paths, settings=settings)
    trial.must_store(outcome, paths)
    trial.saw(requests=sandbox.record.requests - before, first_item=outcome.first_item)
    if alone:
        trial.saw(seconds_on_the_good_alone=alone.seconds)
        trial.must("the first item comes within 10 s", outcome.first_item and outcome.first_item <= 10)
        trial.must("it takes at most 1.4 times what the good proxies need", outcome.seconds <= 1.4 * alone.seconds)


def broken_links(trial, *kinds):
    sessions, count = trial.size((10, 19), (6, 6))
    broken = [f"/broken/s{number}" for number in range(sessions)]
    shop = Shop(session_steps=count, faults=[Fault(kind, paths=path) for path, kind in zip(broken, cycle(kinds))])
    with Sandbox(shop, sessions * 2, tls=trial.tls) as sandbox:
        outcome = trial.crawl("Sessions", sandbox, count=sessions, broken_at=trial.size(5, 3))
    trial.must_store(outcome, steps(sessions, count), failing=broken)
    trial.must("each session keeps its exit and cookies", sandbox.record.sessions_finished >= sessions)
    trial.must("no exit is in long quarantine", not outcome.quarantined)


def bad_ids(trial, answer):
    paths = products(trial.size(200, 80))
    bad = paths[30:50]
    with Sandbox(Shop(len(paths), faults=[Fault(answer, paths="|".join(bad))]), 50, tls=trial.tls) as sandbox:
        outcome = trial.crawl("Posts", sandbox, count=len(paths))
    trial.must_store(outcome, paths, failing=bad)
    trial.must("no exit is in long quarantine", not outcome.quarantined)


def everyone_refused(trial):
    sessions, count = trial.size((10, 20), (6, 8))
    refusal = Fault(answers.DENIED, after=sessions * count // 4, lasts=trial.size(20, 2))
    with Sandbox(Shop(session_steps=count, faults=[refusal]), sessions * 2, tls=trial.tls) as sandbox:
        outcome = trial.crawl("Sessions", sandbox, count=sessions)
    trial.must_store(outcome, steps(sessions, count))
    trial.must("each session keeps its exit and cookies", sandbox.record.sessions_finished >= sessions)
    trial.must("no exit is in long quarantine", not outcome.quarantined)


def wrong_password(trial):
    with Sandbox(Shop(), 10, tls=trial.tls) as sandbox:
        outcome = trial.crawl("Account", sandbox)
    trial.saw(told=[row.get("reason") or row["path"] for row in outcome.rows])
    trial.must("the job finishes", outcome.status in (0, 3))
    trial.must("the spider is told", outcome.failed or "/login" in outcome.stored)
    trial.must("the pool is untouched", not outcome.blamed)


def resets_at_first(trial):
    paths = products(trial.size(1000, 60))
    shop = Shop(len(paths), faults=[Fault(answers.RESET, lasts=trial.size(30, 3))])
    with Sandbox(shop, trial.size(50, 12), tls=trial.tls) as sandbox:
        trial.must_store(trial.crawl("Pages", sandbox, paths), paths)


def unpaid_at_first(trial):
    paths, paid_at = products(trial.size(1000, 60)), None

    def pay_in_time():
        nonlocal paid_at
        if paid_at is None and any(proxy.connections for proxy in sandbox.farm):
            paid_at = time.monotonic() + trial.size(30, 3)
        if paid_at and time.monotonic() > paid_at:
            for proxy in sandbox.farm:
                if proxy.refusal:
                    proxy.revive()

    with Sandbox(Shop(len(paths)), trial.size(50, 12), tls=True) as sandbox:
        for proxy in sandbox.farm:
            proxy.refuse(402, headers={})
        trial.must_store(trial.crawl("Pages", sandbox, paths, meanwhile=pay_in_time), paths)


def vendor_answers(trial, tls):
    errors = [answers.vendor_error(*kind) for kind in product((400, 402, 403, 404), answers.VENDOR_HEADERS)]
    errors += [] if tls else [answers.vendor_error(402)]
    paths, private = products(trial.size(400, 120)), [f"/private/{number}" for number in range(5)]
    # Whichever exit asks first for robots.txt is told by the vendor that there is none.
    no_rules = Fault(answers.vendor_error(404, answers.VENDOR_HEADERS[2]), paths="/robots.txt", lasts=0.001)
    shop = Shop(len(paths), robots="User-agent: *\nDisallow: /private/\n", faults=[no_rules])
    with Sandbox(shop, len(errors) * 3, tls=tls) as sandbox:
        bad = random.Random(trial.seed).sample(sandbox.exits, len(errors))
        shop.faults += [Fault(error, ips=[ip]) for ip, error in zip(bad, errors, strict=True)]
        outcome = trial.crawl("Pages", sandbox, private + paths)
    trial.must_store(outcome, paths)
    trial.saw(forbidden_fetches=len(sandbox.record.visits_to("/private/")))
    trial.must("robots.txt is asked for again, and obeyed", not sandbox.record.visits_to("/private/"))
    trial.must("the site is not blamed", not outcome.summary.get("bans") and not outcome.quarantined)
    said = [*outcome.log.splitlines(), *(proxy["reason"] for proxy in outcome.proxies)]
    named = any(re.search(r"\b(proxy|vendor)\b", line) and re.search(r"\b40[0234]\b", line) for line in said)
    trial.must("the proxy is named as the cause", named)


def cdn_answers(trial):
    paths, exits = products(trial.size(400, 100)), trial.size(50, 20)
    gone = random.Random(trial.seed).sample(paths, len(paths) // 10)
    kinds = dict(zip(gone, cycle(product((404, 400, 403), answers.VENDOR_HEADERS))))
    faults = [Fault(answers.vendor_error(*kind, verdict="cdn"), paths=path) for path, kind in kinds.items()]
    with Sandbox(Shop(len(paths), faults=faults), exits, tls=trial.tls) as sandbox:
        outcome = trial.crawl("Pages", sandbox, paths)
    trial.must_store(outcome, paths, failing=gone)
    statuses = {path: row["status"] for path, row in outcome.failed.items()}
    trial.must("the answer is the URL's", statuses == {path: status for path, (status, _) in kinds.items()})
    trial.must("the pool stays in use", outcome.blamed <= exits // 10 and not outcome.quarantined)


class Case(NamedTuple):
    row: int
    name: str
    run: Callable
    tested: bool = True
    """Whether the test suite runs it, besides scripts/noisy."""


NO_RATE = {"site.rate": 0}
"""The exits are then the limit, so every second of cooldown counts."""

CASES = [
    Case(1, "1% are refused by chance", partial(chance_refusals, share=0.01), tested=False),
    Case(1, "5% are refused by chance", partial(chance_refusals, share=0.05), tested=False),
    Case(1, "20% are refused by chance", partial(chance_refusals, share=0.2)),
    Case(1, "20% are refused, with no site.rate", partial(chance_refusals, share=0.2, settings=NO_RATE), tested=False),
    Case(1, "40% are refused by chance", partial(chance_refusals, share=0.4), tested=False),
    Case(1, "20% are refused, on a gateway", partial(chance_refusals, share=0.2, gateway=True), tested=False),
    Case(2, "a third of the exits get unknown block pages", unknown_blocks),
    Case(2, "no exit does, and second opinions cost little", no_blocks, tested=False),
    Case(3, "ordinary pages are unlike the rest", odd_pages),
    Case(4, "expect matches no product, and the listings work", partial(redesign, spider="Catalogue")),
    Case(4, "expect matches no page at all", partial(redesign, spider="Pages"), tested=False),
    Case(5, "a tenth of the pages lack their expect", some_lack_expect),
    Case(5, "a tenth lack it, on a gateway", partial(some_lack_expect, gateway=True), tested=False),
    Case(6, "most proxies are dead or lose answers", broken_pool),
    Case(6, "the same, with no site.rate", partial(broken_pool, settings=NO_RATE), tested=False),
    Case(
        7,
        "session links fail in all ways",
        lambda t: broken_links(t, answers.SERVER_ERROR, answers.DENIED, answers.RESET),
    ),
    Case(7, "session links answer 500", lambda t: broken_links(t, answers.SERVER_ERROR), tested=False),
    Case(7, "session links answer 403", lambda t: broken_links(t, answers.DENIED), tested=False),
    Case(7, "session links are reset", lambda t: broken_links(t, answers.RESET), tested=False),
    Case(7, "20 POSTs in a row answer 500", partial(bad_ids, answer=answers.SERVER_ERROR)),
    Case(7, "20 POSTs in a row answer 403", partial(bad_ids, answer=answers.DENIED), tested=False),
    Case(8, "everyone is refused for a while, during sessions", everyone_refused),
    Case(9, "a wrong password leads to the login page", wrong_password),
    Case(10, "the site resets connections at first", resets_at_first),
    Case(10, "the vendor answers CONNECT with 402 at first", unpaid_at_first, tested=False),
    Case(11, "the vendor answers for the site, on http", partial(vendor_answers, tls=False)),
    Case(11, "the vendor answers inside the tunnel", partial(vendor_answers, tls=True), tested=False),
    Case(11, "a CDN sends a vendor's headers", cdn_answers),
    Case(12, "several kinds of noise at once", mixed_world),
]
