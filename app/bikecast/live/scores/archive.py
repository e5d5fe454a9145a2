"""The kept forecasts, in the observations database: one row for each model and day, which is never changed."""

import io
from dataclasses import dataclass
from datetime import date

import numpy as np
from sqlalchemy import JSON, Column, Date, Double, LargeBinary, MetaData, Table, Text, select

from bikecast.data.history import Floats
from bikecast.live.observations import Observations
from bikecast.model.demand.model import DemandModel

KEPT_DAYS = 92

FORECASTS = Table(
    "bikecast_forecasts",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("version", Text, nullable=False),
    Column("recorded_at", Double, nullable=False),
    Column("weather", JSON, nullable=False),
    Column("arrays", LargeBinary, nullable=False),  # a compressed .npz file
)


@dataclass(frozen=True)
class KeptForecast:
    """One day's forecast and its baseline, as they stood when the day began."""

    day: date
    version: str
    recorded_at: float
    """In Unix seconds."""
    weather: dict[str, int]
    """How many hours took their weather from each source: given, provider or typical."""
    flows: tuple[str, ...]
    station_ids: tuple[str, ...]
    """Empty for a model of a whole system."""
    mean: Floats
    """hours x series x flows, like `dispersion`: the system, then each station."""
    dispersion: Floats
    weekly_mean: Floats
    """hours x stations x flows. A whole system is one station here."""


class Archive:
    """One model's latest KEPT_DAYS forecasts."""

    def __init__(self, observations: Observations, model: DemandModel) -> None:
        self._observations, self._model = observations, model

    def days(self) -> list[date]:
        """Returns the days that have a forecast, in order."""
        with self._observations.reading(self._model, FORECASTS) as scope:
            if scope is None:
                return []
            return sorted(scope.connection.scalars(select(FORECASTS.c.day).filter_by(model=scope.key)))

    def read(self, day: date) -> KeptForecast | None:
        with self._observations.reading(self._model, FORECASTS) as scope:
            row = scope and scope.connection.execute(select(FORECASTS).filter_by(model=scope.key, day=day)).first()
        if not row:
            return None
        with np.load(io.BytesIO(row.arrays), allow_pickle=False) as arrays:
            return KeptForecast(
                day=day,
                version=row.version,
                recorded_at=row.recorded_at,
                weather=row.weather,
                flows=tuple(arrays["flows"].tolist()),
                station_ids=tuple(arrays["station_ids"].tolist()),
                mean=arrays["mean"],
                dispersion=arrays["dispersion"],
                weekly_mean=arrays["weekly_mean"],
            )

    def add(self, forecast: KeptForecast) -> None:
        """Keeps a forecast unless its day has one, and drops the days that are then too old."""
        row = {
            "day": forecast.day,
            "version": forecast.version,
            "recorded_at": forecast.recorded_at,
            "weather": forecast.weather,
            "arrays": _packed_arrays(forecast),
        }
        # Writers take turns, so of several workers and replicas the first wins.
        with self._observations.writing(self._model, FORECASTS) as scope:
            days = list(scope.connection.scalars(select(FORECASTS.c.day).filter_by(model=scope.key)))
            if forecast.day not in days:
                scope.replace(FORECASTS, "day", [row])
                scope.delete(FORECASTS, "day", sorted([*days, forecast.day])[:-KEPT_DAYS])


def _packed_arrays(forecast: KeptForecast) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(
        content,
        flows=np.array(forecast.flows),
        station_ids=np.array(forecast.station_ids, str),
        mean=forecast.mean,
        dispersion=forecast.dispersion,
        weekly_mean=forecast.weekly_mean,
    )
    return content.getvalue()
