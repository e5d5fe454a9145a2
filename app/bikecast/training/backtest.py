"""Replays the last days of a data set as a dispatch system would have met them, through the serving code."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from bikecast.data.history import DataSet, Floats, History
from bikecast.data.system import Station
from bikecast.data.weather_files import Weather
from bikecast.model.demand import distribution, outages
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest

DECILES = tuple(level / 10 for level in range(1, 10))
_WEEKLY_MEAN_DISPERSION = 0.2


@dataclass(frozen=True)
class Replayed:
    """Arrays are origins x hours x series x flows. The first series is the system, the rest are the stations."""

    origins: NDArray[np.int64]
    actual: Floats
    """NaN where unknown, or where the system was shut."""
    mean: Floats
    dispersion: Floats
    weekly_mean: Floats

    def deciles(self, baseline: bool = False) -> Floats:
        """Adds a first axis."""
        mean = torch.from_numpy(self.weekly_mean if baseline else self.mean)
        dispersion = torch.full_like(mean, _WEEKLY_MEAN_DISPERSION) if baseline else torch.from_numpy(self.dispersion)
        deciles: Floats = distribution.quantiles(mean.flatten(), dispersion.flatten(), DECILES).float().numpy()
        return deciles.reshape(-1, *mean.shape)


class _Feed:
    """A data set as observations. It holds the future too: the forecaster must not ask for it."""

    revision = 0

    def __init__(self, history: History) -> None:
        self._history = history
        self._counted = np.flatnonzero(~np.isnan(history.counts).all(axis=(1, 2))) + history.first_hour

    def stations(self) -> tuple[Station, ...]:
        return ()

    def latest_hour(self, before: int) -> int | None:
        earlier = self._counted[self._counted < before]
        return int(earlier[-1]) if len(earlier) else None

    def history(self, first: int, end: int) -> History:
        return self._history.between(first, end)


def until(data: DataSet, hour: int) -> DataSet:
    return replace(data, history=data.history.between(data.history.first_hour, hour))


def replay(
    model: DemandModel,
    data: DataSet,
    origins: range,
    hours: int = 24,
    with_weather: bool = True,
    progress: Callable[[float], None] = lambda done: None,
) -> Replayed:
    """`model` was trained on `until(data, origins[0])`. Each forecast is given the weather that then happened."""
    history, clock = data.history, data.system.clock
    forecaster, windows = Forecaster(model, _Feed(history)), []
    for number, origin in enumerate(origins):
        ahead = _padded_to(history, origin, hours)
        happened = Weather.of(np.arange(origin, origin + hours), ahead.weather)
        weather = tuple(happened.rows(clock, origin, origin + hours)) if with_weather else ()
        forecast = forecaster.forecast(
            ForecastRequest(start=clock.time(origin), hours=hours, weather=weather, quantiles=())
        )
        mean, dispersion = (
            values[0].transpose(2, 0, 1) for values in (forecast.frame.means, forecast.frame.dispersions)
        )
        counts, exposure = outages.counts_and_exposure(ahead, model.flow_positions)
        usual = _weekly_mean(history, origin, hours, model.flow_positions)
        own = mean[:, -counts.shape[1] :] * exposure
        exposure[outages.shut_hours(counts.sum(axis=(1, 2)), own.sum(axis=(1, 2)))] = 0
        # A count is judged against the part of the hour, and of the system, that it covers.
        series = [np.where(exposure > 0, counts, np.nan), own, usual * exposure]
        if model.stations:
            totals = [np.where(exposure.any(axis=1), np.nansum(values, axis=1), np.nan) for values in series]
            series = [np.concatenate([total[:, None], values], 1) for total, values in zip(totals, series, strict=True)]
        windows.append((series[0], np.nan_to_num(series[1]), dispersion, np.nan_to_num(series[2])))
        progress((number + 1) / len(origins))
    return Replayed(np.array(origins), *(np.array(arrays, np.float32) for arrays in zip(*windows, strict=True)))


def _padded_to(history: History, first: int, hours: int) -> History:
    part, whole = history.between(first, first + hours), History.unknown(first, hours, history.station_ids)
    into = whole.between(part.first_hour, part.end_hour)
    if len(into.counts):
        into.counts[:], into.shares[:], into.weather[:] = part.counts, part.shares, part.weather
    return whole


def _weekly_mean(history: History, origin: int, hours: int, flows: list[int]) -> Floats:
    """The same hour's mean over the four weeks before the origin."""
    counts, exposure = outages.counts_and_exposure(_padded_to(history, origin - 4 * 168, 4 * 168), flows)
    counts, exposure = (values.reshape(4, 168, *values.shape[1:]).sum(axis=0) for values in (counts, exposure))
    usual: Floats = (counts / np.maximum(exposure, 0.1))[np.arange(hours) % 168]
    return usual
