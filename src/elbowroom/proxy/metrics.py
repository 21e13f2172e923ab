"""Prometheus metrics. No label names a tenant, a session or a model, so any token may read them."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4 as CONTENT_TYPE

__all__ = ["CONTENT_TYPE", "Metrics"]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_UPSTREAM_ERRORS = ("4xx", "5xx", "stream", "unreachable", "cut_off", "malformed")


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests from clients", "api", "handling")
        self.tokens_before = self._counter("tokens_before", "Estimated tokens in requests as they came")
        self.tokens_after = self._counter("tokens_after", "Estimated tokens sent, recall rounds included")
        self.folds = self._counter("folds", "Requests at which old turns became a digest")
        self.notes = self._counter("notes", "Calls for notes ahead of a fold")
        self.repairs = self._counter("repairs", "Calls and results that had to be paired up")
        self.recalls = self._counter("recalls", "Recall and search calls that the proxy answered")
        self.recall_hits = self._counter("recall_hits", "Those of them that found something")
        self.retries = self._counter("retries", "Requests mended and sent again after a refusal")
        self.faults = self._counter("faults", "Internal faults that a request was carried past")
        self.upstream_errors = self._counter("upstream_errors", "Failures of upstream", "kind")
        self.fit_seconds = self._histogram("fit_seconds", "Time to fit one request")
        self.recall_seconds = self._histogram("recall_seconds", "Time to answer one recall or search")
        self.open = self._gauge("open_requests", "Requests being served")
        self.store_up = self._gauge(
            "store_up", "1, or 0 during an outage and until the archive has caught up"
        )
        self.backlog_bytes = self._gauge("backlog_bytes", "Writes that wait in memory for the archive")
        self.cache_bytes = self._gauge("cache_bytes", "Estimated memory of all caches")
        self.after_fold: Callable[[int], None] | None = None  # is given the number of folds so far
        for kind in _UPSTREAM_ERRORS:
            self.upstream_errors.labels(kind)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"elbowroom_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"elbowroom_{name}", meaning, registry=self._registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"elbowroom_{name}", meaning, buckets=_SECONDS, registry=self._registry)

    def count_fold(self) -> None:
        self.folds.inc()
        if self.after_fold:
            self.after_fold(self.total("folds"))

    def count_status(self, status: int) -> None:
        if status >= 400:
            self.upstream_errors.labels("4xx" if status < 500 else "5xx").inc()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def total(self, name: str) -> int:
        wanted = f"elbowroom_{name}_total"
        samples = (sample for family in self._registry.collect() for sample in family.samples)
        return int(sum(sample.value for sample in samples if sample.name == wanted))
