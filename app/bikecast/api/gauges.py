"""Figures that are worked out at each scrape from the store and the database, which all workers share."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily

from bikecast.api.service import Service
from bikecast.live.monitoring import recent_error
from bikecast.live.scores.days import observed_until
from bikecast.model.demand.forecaster import Forecaster

DOUBT_HOURS = 24

_MEANINGS = {
    "model_version": "The version that answers.",
    "model_refused": "1 while the store's current version cannot be served.",
    "observation_age_seconds": "Time since the end of the latest hour with observed counts.",
    "forecast_error_ratio": "Absolute error over the last observed day, as a share of its trips.",
    "forecast_bias_ratio": "Trips forecast less trips observed over the last observed day, as a share of the latter.",
    "doubted_hours": "How many of the latest 24 hours of observed counts are doubted, and left out of forecasts.",
    "last_doubted_hour_timestamp_seconds": "The start of the latest doubted hour, in Unix seconds.",
}


class _Sample(NamedTuple):
    gauge: str
    model: str
    value: float


class Gauges:
    """Collects the gauges of every model. Each has the one label `model`."""

    def __init__(self, service: Service) -> None:
        self._registry = service.registry
        # For each model: the version, revision and end of the counts that its samples were worked out for.
        self._from_counts: dict[str, tuple[tuple[str, int, int], list[_Sample]]] = {}

    def collect(self) -> list[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"bikecast_{name}", text, labels=["model"]) for name, text in _MEANINGS.items()
        }
        for sample in self._samples():
            gauges[sample.gauge].add_metric([sample.model], sample.value)
        return list(gauges.values())

    def _samples(self) -> Iterator[_Sample]:
        current, refused = self._registry.current, self._registry.refused
        for name in sorted({*current, *refused}):
            yield _Sample("model_refused", name, name in refused)
        for name, served in current.items():
            yield _Sample("model_version", name, int(served.model.version))
        for name, forecaster in self._registry.forecasters().items():
            clock = forecaster.model.system.clock
            end = observed_until(forecaster, clock.current_hour() + 1)
            if end is None or forecaster.observed is None:
                continue
            yield _Sample("observation_age_seconds", name, max(time.time() - clock.start(end), 0))
            state = forecaster.model.version, forecaster.observed.revision, end
            if name not in self._from_counts or self._from_counts[name][0] != state:
                self._from_counts[name] = state, list(_samples_from_counts(forecaster, end))
            yield from self._from_counts[name][1]


def _samples_from_counts(forecaster: Forecaster, end: int) -> Iterator[_Sample]:
    """Yields the gauges that take a forecast to work out. `end` is that of the latest observed counts."""
    name, clock = forecaster.model.name, forecaster.model.system.clock
    if recent := recent_error(forecaster):
        yield _Sample("forecast_error_ratio", name, recent.error)
        yield _Sample("forecast_bias_ratio", name, recent.bias)
    doubted = [doubt.hour for doubt in forecaster.doubted_hours()]
    yield _Sample("doubted_hours", name, sum(hour >= end - DOUBT_HOURS for hour in doubted))
    if doubted:
        yield _Sample("last_doubted_hour_timestamp_seconds", name, clock.start(max(doubted)))
