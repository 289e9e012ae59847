"""A snapshot in Prometheus's text format.

Jobs are labelled `job_name`, since Prometheus keeps `job` for the scrape.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from crawler.monitor.jobs import NODE_STATES, JobView, NodeView
from crawler.monitor.pool_snapshot import EXIT_STATES
from crawler.monitor.pools import PoolView
from crawler.monitor.proxies import ProxyRow
from crawler.monitor.watcher import RECENT_JOBS, Snapshot, StoreView
from crawler.reports.findings import CODES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

HELP = {
    "store_up": "Whether the store answers.",
    "store_latency_seconds": "One round trip from the monitor to the store.",
    "store_memory_bytes": "Redis's memory in use, or the size of the SQLite file.",
    "requests_total": "Every attempt, with retries, redirects and robots.txt, by outcome.",
    "pages_total": "Requests that ended as done.",
    "items_total": "Items stored.",
    "retries_total": "Requests that were queued again.",
    "skipped_total": "Requests that were never sent, by cause.",
    "bans_total": "Refusals, by the detector's rule.",
    "traffic_bytes_total": "Bytes sent and received.",
    "cost_total": "The cost of the traffic, in the currency of proxies.price.",
    "recoveries_total": "Exits that served a site again after a cooldown or a quarantine.",
    "recovery_seconds_total": "The time for which those exits were out.",
    "failed_requests": "Requests that ended as failed and have not been queued again.",
    "abandoned_requests": "Requests that a job left undone when it ended.",
    "job_success_ratio": "The lower of good attempts and of requests that did not fail: lately, or in all once over.",
    "queued_requests": "Requests that wait.",
    "in_flight_requests": "Requests that are being fetched or are in their callbacks.",
    "undelivered_items": "Items that the output furthest behind has yet to write.",
    "job_state": "1 for the state that the job is in.",
    "job_remaining_seconds": "How long the known requests will take at the present pace.",
    "diagnosis": "1 for each finding that holds.",
    "nodes": "Processes, by state.",
    "node_silent_seconds": "Since a node that is lost or in fallback last reported.",
    "node_requests_total": "A node's attempts since it started.",
    "node_successes_total": "Those of them that the site answered and did not refuse.",
    "node_load_ratio": "The part of engine.concurrency in use.",
    "node_cpu_ratio": "The part of one core in use.",
    "node_memory_bytes": "The most memory that the process has held.",
    "exits": "Exits by state. Cooling and quarantined mean for at least one site.",
    "site_exits": "Exits that may serve a site, by their state for it.",
    "site_slowdown_ratio": "How many times slower than configured a site has taught the pool to go.",
    "pool_success_ratio": "Success over each exit's latest requests.",
    "pool_load_ratio": "The part of the exits that is leased.",
    "proxy_up": "0 from when the proxy fails until it carries a request again.",
    "proxy_quarantines": "How many sites the proxy is quarantined for.",
    "proxy_success_ratio": "Success over the proxy's latest requests.",
    "proxy_latency_seconds": "The median over the proxy's latest requests.",
}


class _Families(Collector):
    """Gathers samples into Prometheus's metric families. A name that ends in `_total` is a counter."""

    def __init__(self) -> None:
        self._families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}

    def add(self, name: str, value: float | None, **labels: str) -> None:
        if value is None:
            return
        if name not in self._families:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self._families[name] = kind(f"crawler_{name}", HELP[name], labels=list(labels))
        self._families[name].add_metric(list(labels.values()), value)

    def add_each(self, name: str, label: str, values: Mapping[str, float], **labels: str) -> None:
        for key, value in values.items():
            self.add(name, value, **labels, **{label: key})

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def render(snapshot: Snapshot, proxies: Mapping[str, list[ProxyRow]]) -> bytes:
    """`proxies` are the rows, by pool, that get series of their own."""
    families = _Families()
    _add_store(families, snapshot.store)
    over = [job for job in snapshot.jobs if job.over]
    for job in [job for job in snapshot.jobs if not job.over] + over[:RECENT_JOBS]:
        _add_traffic(families, job)
        _add_progress(families, job)
        for node in job.nodes:
            _add_node(families, job, node)
    for pool in snapshot.pools:
        _add_pool(families, pool)
        for row in proxies.get(pool.name, ()):
            _add_proxy(families, pool.name, row)
    registry = CollectorRegistry()
    registry.register(families)
    return generate_latest(registry)


def _add_store(families: _Families, store: StoreView) -> None:
    families.add("store_up", store.up)
    families.add("store_latency_seconds", store.latency_ms and store.latency_ms / 1000)
    families.add("store_memory_bytes", store.memory)


def _add_traffic(families: _Families, job: JobView) -> None:
    of = {"job_name": job.name, "spider": job.spider}
    for group in job.traffic:
        families.add_each("requests_total", "outcome", group.outcomes, **of, tier=group.tier, country=group.country)
    families.add_each("bans_total", "rule", job.bans, **of)
    families.add_each("skipped_total", "cause", job.skipped, **of)
    families.add_each("traffic_bytes_total", "tier", job.bytes, **of)
    families.add_each("cost_total", "tier", job.cost, **of)
    families.add("retries_total", job.retries, **of)
    families.add("recoveries_total", job.recovered, **of)
    families.add("recovery_seconds_total", job.recovered * (job.mean_recovery_seconds or 0), **of)


def _add_progress(families: _Families, job: JobView) -> None:
    of = {"job_name": job.name, "spider": job.spider}
    families.add("pages_total", job.done, **of)
    families.add("items_total", job.items, **of)
    families.add("failed_requests", job.failed, **of)
    families.add("abandoned_requests", job.abandoned, **of)
    families.add("job_success_ratio", job.recent.success, **of)
    families.add("queued_requests", job.queued, **of)
    families.add("in_flight_requests", job.in_flight, **of)
    families.add("undelivered_items", max(job.undelivered.values(), default=0), **of)
    families.add("job_remaining_seconds", job.seconds_left, **of)
    states = {state: state == job.state for state in ("running", "paused", "done", "cancelled")}
    families.add_each("job_state", "state", states, **of)
    found = {finding.code for finding in job.diagnosis}
    families.add_each("diagnosis", "code", {code: code in found for code in CODES}, **of)
    nodes = Counter(node.state for node in job.nodes)
    families.add_each("nodes", "state", {state: nodes[state] for state in NODE_STATES}, **of)


def _add_node(families: _Families, job: JobView, node: NodeView) -> None:
    of = {"job_name": job.name, "node": node.name}
    families.add("node_requests_total", node.attempts, **of)
    families.add("node_successes_total", node.good, **of)
    families.add("node_load_ratio", node.active / node.concurrency, **of)
    families.add("node_cpu_ratio", node.cpu, **of)
    families.add("node_memory_bytes", node.memory, **of)
    if node.state in ("lost", "fallback") and not job.over:
        families.add("node_silent_seconds", node.silent_for, **of)


def _add_pool(families: _Families, pool: PoolView) -> None:
    for group in pool.groups:
        states: dict[str, int] = {state: getattr(group.exits, state) for state in EXIT_STATES}
        families.add_each("exits", "state", states, pool=pool.name, tier=group.tier, country=group.country)
    for site in pool.sites:
        states = {state: getattr(site.exits, state) for state in EXIT_STATES}
        families.add_each("site_exits", "state", states, pool=pool.name, site=site.site)
        families.add("site_slowdown_ratio", site.slowdown, pool=pool.name, site=site.site)
    families.add("pool_success_ratio", pool.success, pool=pool.name)
    families.add("pool_load_ratio", pool.load, pool=pool.name)


def _add_proxy(families: _Families, pool: str, row: ProxyRow) -> None:
    of = {"pool": pool, "proxy": row.label, "tier": row.tier, "country": row.country or ""}
    families.add("proxy_up", row.state != "dead", **of)
    families.add("proxy_quarantines", len(row.quarantined), **of)
    families.add("proxy_success_ratio", row.success, **of)
    families.add("proxy_latency_seconds", row.latency_ms and row.latency_ms / 1000, **of)
