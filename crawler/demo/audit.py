"""Comparing what the crawler says it did with what the shop saw."""

from pathlib import Path
from typing import NamedTuple

from msgspec import json

from crawler.demo.stage import LIMIT, Stage
from crawler.engine.jobs.summary import Summary

_CAPTCHAS_PER_IP = 3
"""One for the ban itself. robots.txt and a probe, which quarantine nothing, may each meet another."""


class Check(NamedTuple):
    """One row of the demo's table: a promise, what each side saw of it, and whether it was kept."""

    promise: str
    crawler: str
    shop: str
    kept: bool


def audit(stage: Stage, summary: Summary, quarantined: int) -> list[Check]:
    record, settings, path = stage.sandbox.record, stage.settings, Path(stage.plan.outputs[0])
    items = [json.decode(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    distinct, flagged = len({item["id"] for item in items}), len(stage.sandbox.shop.soft_banned)
    gap = f", gaps from {record.min_gap:.2f} s" if record.gaps else ""
    return [
        Check(
            "Each product stored once",
            f"{len(items):,} items, {len(items) - distinct} twice, {summary.failed} failed",
            f"{stage.expected:,} products",
            len(items) == distinct == stage.expected and not summary.failed,
        ),
        Check(
            "Every request counted",
            f"{summary.requests:,} requests",
            f"{record.requests:,} requests from {len(record.hits_by_ip)} IPs",
            summary.requests == record.requests,
        ),
        Check("One exit, one request", "a lease for each", f"{record.overlaps} overlaps", not record.overlaps),
        # Arrival times waver on a busy machine, so the judge of the pace is the shop's own limit.
        Check(
            "The pace holds",
            f"{settings.proxies.interval:g} s per exit, site.rate {settings.site.rate:g}",
            f"{record.bans} bans at {LIMIT[0]} per {LIMIT[1]} s{gap}, peak {record.peak_rate}/s",
            not record.bans,
        ),
        Check(
            "A ban is learnt once",
            f"{sum(summary.bans.values())} refused, {quarantined} quarantined",
            f"{record.captchas} captchas for {flagged} flagged IPs"
            if flagged
            else "no flagged IPs; its own block page",
            not flagged or (record.captchas <= _CAPTCHAS_PER_IP * flagged and quarantined <= flagged + record.bans),
        ),
        Check(
            "Nothing goes direct", "all through proxies", f"{record.direct_hits} direct hits", not record.direct_hits
        ),
    ]
