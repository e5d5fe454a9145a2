"""Prometheus counters. With several workers each writes its own to a shared folder, and a scrape adds them up."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from bikecast.api.workers import SHARED_FOLDER

LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    """What a worker counts as it goes. `gauges.py` has the figures that are worked out at each scrape."""

    def __init__(self) -> None:
        self._own = CollectorRegistry()
        self._requests = Counter("bikecast_requests", "Requests answered.", ("route", "status"), registry=self._own)
        self._latency = Histogram(
            "bikecast_request_duration_seconds",
            "Time from a request's headers to its answer.",
            ("route",),
            buckets=LATENCY_BUCKETS,
            registry=self._own,
        )
        self._failures = Counter(
            "bikecast_provider_failures", "Fetches that failed or took too long.", ("provider",), registry=self._own
        )
        self._failing = Gauge(
            "bikecast_provider_failing",
            "1 while the latest fetch failed.",
            ("provider",),
            multiprocess_mode="mostrecent",
            registry=self._own,
        )
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}  # `labels` costs more than counting

    def record(self, route: str, status: int, seconds: float) -> None:
        """Counts an answered request under its route's template."""
        if (route, status) not in self._series:
            self._series[route, status] = self._requests.labels(route, status), self._latency.labels(route)
        requests, latency = self._series[route, status]
        requests.inc()
        latency.observe(seconds)

    def provider_failures(self, provider: str) -> Counter:
        """Returns the counter of a provider's failed fetches."""
        return self._failures.labels(provider)

    def provider_failing(self, provider: str) -> Gauge:
        """Returns the gauge that is set after each fetch. Of several workers, the one that set it last is shown."""
        return self._failing.labels(provider)

    def exposition(self, gauges: Iterable[Metric]) -> bytes:
        """Returns the text of /metrics: all workers' counters, then `gauges`."""
        counters = MultiProcessCollector(None) if SHARED_FOLDER in os.environ else self._own  # type: ignore[no-untyped-call]
        return generate_latest(_Collected([*counters.collect(), *gauges]))


class _Collected:
    """A collector of metrics that are already at hand."""

    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics
