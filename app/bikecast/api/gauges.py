"""Figures that are worked out at each scrape from the store and the database, which all workers share."""

import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily

from bikecast.api.service import Service
from bikecast.live.monitoring import Miss, last_observed_hour, recent_miss
from bikecast.model.demand.forecaster import Forecaster

_MEANINGS = {
    "model_version": "The version that answers.",
    "model_refused": "1 while the store's current version cannot be served.",
    "observation_age_seconds": "Time since the end of the latest hour with observed counts.",
    "forecast_error_ratio": "Absolute error over the last observed day, as a share of its trips.",
    "forecast_bias_ratio": "Trips forecast less trips observed over the last observed day, as a share of the latter.",
}


class Gauges:
    def __init__(self, service: Service) -> None:
        self._registry = service.registry
        self._misses: dict[str, tuple[tuple[str, int], Miss | None]] = {}

    def collect(self) -> list[GaugeMetricFamily]:
        gauges = {
            name: GaugeMetricFamily(f"bikecast_{name}", text, labels=["model"]) for name, text in _MEANINGS.items()
        }
        for name, model, value in self._values():
            gauges[name].add_metric([model], value)
        return list(gauges.values())

    def _values(self) -> Iterator[tuple[str, str, float]]:
        current, refused = self._registry.current, self._registry.refused
        for name in sorted({*current, *refused}):
            yield "model_refused", name, name in refused
        for name, served in current.items():
            yield "model_version", name, int(served.model.version)
        for name, forecaster in self._registry.forecasters().items():
            if (last := last_observed_hour(forecaster)) is not None:
                age = time.time() - forecaster.model.system.clock.start(last + 1)
                yield "observation_age_seconds", name, max(age, 0)
                if miss := self._miss(forecaster):
                    yield "forecast_error_ratio", name, miss.error
                    yield "forecast_bias_ratio", name, miss.bias

    def _miss(self, forecaster: Forecaster) -> Miss | None:
        model = forecaster.model
        state = model.version, forecaster.observed.revision if forecaster.observed else 0
        if self._misses.get(model.name, (None, None))[0] != state:
            self._misses[model.name] = state, recent_miss(forecaster)
        return self._misses[model.name][1]
