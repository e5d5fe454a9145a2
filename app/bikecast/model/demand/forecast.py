"""A finished forecast, and its JSON form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.model.demand.doubts import DoubtedHour


@dataclass(frozen=True)
class ForecastBatch:
    """What the forecasts of one batch have in common. A series is the system, then each of `station_ids`."""

    model: str
    version: str
    first_hour: int
    times: list[str]
    observed_until: str | None
    doubted_hours: list[DoubtedHour]
    flows: tuple[str, ...]
    station_ids: Sequence[str]
    statuses: Sequence[str]
    levels: tuple[str, ...]
    means: Floats
    """batch x series x flows x hours, like `dispersions` and `rounded_means`."""
    rounded_means: Floats
    dispersions: Floats
    quantiles: NDArray[np.int32]
    """batch x series x flows x levels x hours."""


@dataclass(slots=True)
class Forecast:
    """One request's part of a batch. A count's variance is `mean + dispersion * mean**2`."""

    batch: ForecastBatch
    position: int
    weather: list[str]
    """For each hour: given, provider or typical."""
    typical_inputs: list[str]
    """The weather fields for which typical values stood in, in at least one hour."""
    doubted_inputs: list[str]
    """The request's weather fields that cannot be in their unit, at this place and season. They are used as given."""
    unfamiliar_inputs: list[str]
    """The weather fields with a value, in these hours, outside what training and pretraining saw."""

    @property
    def first_hour(self) -> int:
        return self.batch.first_hour

    @property
    def observed_until(self) -> str | None:
        return self.batch.observed_until

    @property
    def station_ids(self) -> Sequence[str]:
        return self.batch.station_ids

    @property
    def statuses(self) -> Sequence[str]:
        return self.batch.statuses

    @property
    def doubted_hours(self) -> list[DoubtedHour]:
        return self.batch.doubted_hours

    @property
    def mean(self) -> Floats:
        """The stations' expected trips: hours x stations x flows, like `dispersion`."""
        return self.batch.means[self.position, 1:].transpose(2, 0, 1)

    @property
    def dispersion(self) -> Floats:
        return self.batch.dispersions[self.position, 1:].transpose(2, 0, 1)

    @property
    def system_mean(self) -> Floats:
        """The system's expected trips: hours x flows, like `system_dispersion`."""
        return self.batch.means[self.position, :1].squeeze(0).T

    @property
    def system_dispersion(self) -> Floats:
        return self.batch.dispersions[self.position, :1].squeeze(0).T

    @property
    def series(self) -> tuple[Floats, Floats]:
        """The means and dispersions of the system and then each station: hours x series x flows."""
        means, dispersions = self.batch.means[self.position], self.batch.dispersions[self.position]
        return means.transpose(2, 0, 1), dispersions.transpose(2, 0, 1)

    def document(self) -> dict[str, Any]:
        """The answer of the forecast route. It holds numpy arrays: dump it with orjson's OPT_SERIALIZE_NUMPY."""
        batch = self.batch
        flows, levels, hours = batch.flows, batch.levels, len(batch.times)
        # Each zip below draws the next few rows from one pass over the arrays, which is what makes a city quick.
        means = iter(batch.rounded_means[self.position].reshape(-1, hours))
        quantiles = iter(batch.quantiles[self.position].reshape(-1, hours))
        per_flow = ({"mean": mean, "quantiles": dict(zip(levels, quantiles, strict=False))} for mean in means)
        return {
            "model": batch.model,
            "version": batch.version,
            "observed_until": batch.observed_until,
            "doubted_hours": batch.doubted_hours,
            "times": batch.times,
            "weather": self.weather,
            "typical_inputs": self.typical_inputs,
            "doubted_inputs": self.doubted_inputs,
            "unfamiliar_inputs": self.unfamiliar_inputs,
            "system": dict(zip(flows, per_flow, strict=False)),
            "stations": [
                dict(zip(flows, per_flow, strict=False), station_id=station_id, status=status)
                for station_id, status in zip(batch.station_ids, batch.statuses, strict=True)
            ],
        }
