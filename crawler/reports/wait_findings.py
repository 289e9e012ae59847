"""What the nodes' requests wait for, site by site, put into findings."""

from collections.abc import Iterator

from msgspec.structs import replace

from crawler.base.words import counted, span
from crawler.reports.advice import Advice
from crawler.reports.findings import Code, Finding
from crawler.reports.records import NodeReport, Wait

_NOTABLE_SLOWDOWN = 1.2
_SLOW_PAGES = 3
"""So few requests without an answer may only be slow pages."""


def of_waits(live: list[NodeReport], now: int, advice: Advice) -> Iterator[Finding]:
    """At most one finding for each code and site."""
    found: dict[tuple[Code, str], Finding] = {}
    for report in live:
        for wait in report.waits:
            for finding in _of_wait(wait, now, advice):
                found.setdefault((finding.code, finding.site), finding)
    for site in [site for code, site in found if code == "rate" and ("pool", site) in found]:
        if not found["pool", site].urges_speed:
            del found["rate", site]  # With most exits out, the rate is the lesser matter.
        elif found["rate", site].urges_speed:
            found["rate", site] = _of_tie(found["rate", site], found.pop(("pool", site)))
    yield from found.values()


def of_unanswered(live: list[NodeReport], now: int) -> Iterator[Finding]:
    hung = [each for report in live for each in report.unanswered]
    for site in sorted({each.site for each in hung}):
        count = sum(each.requests for each in hung if each.site == site)
        since = max(each.since for each in hung if each.site == site)
        yield Finding(
            "no_answer",
            f"no answer from {site} for {span((now - since) / 1000)}: {counted(count, 'request')} waiting",
            "The site or the proxies hang, or are very slow. Requests are given up after engine.timeout, and retried.",
            site,
            standstill=count > _SLOW_PAGES,
        )


def _of_tie(rate: Finding, pool: Finding) -> Finding:
    """Each remedy alone would say that the other does not help."""
    text = f"{rate.text}, and as much {pool.text.removeprefix('limited ')}"
    return replace(
        rate, text=text, remedy="To go faster, both raise site.rate and add proxies, if the site can bear it."
    )


def _of_wait(wait: Wait, now: int, advice: Advice) -> Iterator[Finding]:
    site = wait.site
    left = span(max(1, (wait.until - now) / 1000)) if wait.until > now else ""
    if wait.kind == "pool" and not wait.total:
        wait = Wait("no_exit", site, "the pool has none for it")
    if wait.slowdown >= _NOTABLE_SLOWDOWN and wait.kind in ("rate", "pool"):
        yield Finding(
            "slowdown",
            f"going {wait.slowdown:.1f} times slower than configured: {site} pushed back",
            "The pace recovers by itself. To stay under the site's limit, raise proxies.interval or lower site.rate.",
            site,
        )
        # The remedy for a plain limit is to go faster.
        if wait.usable == wait.total:
            return
    match wait.kind:
        case "rate" if wait.reason:
            text = f"limited by {wait.reason} ({wait.rate:.3g}/s) on {site}"
            yield Finding("rate", text, "The site asks for this pace; more processes or proxies will not help.", site)
        case "rate":
            remedy = "Raise site.rate if the site can bear it; more processes or proxies will not help."
            limit = f"site.rate ({wait.rate:g}/s)" if wait.rate else "the site.rate of another job"
            yield Finding("rate", f"limited by {limit} on {site}", remedy, site, urges_speed=True)
        case "pool":
            yield _of_pool(wait, left, advice)
        case "paused":
            cause, _, detail = (wait.reason or "errors").partition(": ")
            text = f"site paused: {cause} for all exits on {site}" + (f": {detail}" if detail else "")
            remedy = "The crawl goes on by itself when the site answers. If it lasts, try a URL with the fetch command."
            yield Finding("site_paused", text + (f", next try in {left}" if left else ""), remedy, site)
        case "robots":
            text = f"waiting for robots.txt of {site}" + (f": {wait.reason}" if wait.reason else "")
            remedy = "Nothing is fetched from a site until its robots.txt is known; robots.obey=false skips it."
            yield Finding("robots", text + (f", next try in {left}" if left else ""), remedy, site)
        case "fenced":
            text = f"waiting for a silent node's share of the exits and the rate on {site}"
            text += f" ({wait.reason})" if wait.reason else ""
            remedy = "It may be in fallback. Restart it to free its share at once, or lower cluster.fallback_window."
            yield Finding("fenced", text + (f", free in {left}" if left else ""), remedy, site)
        case "no_exit":
            text = f"no exit can serve {site or 'some requests'}" + (f": {wait.reason}" if wait.reason else "")
            yield Finding(
                "no_exit",
                text,
                f"Put suitable proxies in proxies.txt, and run `{advice.proxies('add', 'proxies.txt')}`.",
                site,
            )


def _of_pool(wait: Wait, left: str, advice: Advice) -> Finding:
    text = f"limited by the pool: {wait.usable} of {wait.total} exits usable"
    some_out = wait.usable < wait.total
    if some_out and left:
        text += f", next back in {left}"
    details = [wait.site]
    if wait.bound:
        details.append(f"{wait.bound} held by sessions")
    if wait.usable * 2 <= wait.total and wait.reason:
        details.append(wait.reason)
    if wait.bound and wait.bound >= wait.usable:
        remedy = "Add proxies, use fewer sessions at once, or lower proxies.session_ttl."
    elif wait.usable * 2 <= wait.total:
        remedy = "Add proxies, or wait: exits come back by themselves. "
        remedy += f"`{advice.proxies('list')}` says why each is out."
    elif wait.interval:
        remedy = f"Add proxies, or lower proxies.interval ({wait.interval:g} s) if the site allows it."
    else:
        remedy = "Add proxies: each exit carries one request at a time."
    text += f" ({'; '.join(details)})"
    return Finding(
        "pool", text, remedy, wait.site, standstill=not wait.usable, urges_speed=wait.usable * 2 > wait.total
    )
