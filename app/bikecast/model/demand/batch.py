"""One pass of the network for requests that differ only in their weather."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.history import Floats
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import InvalidInputError
from bikecast.model.demand import distribution, drift
from bikecast.model.demand.forecast import Forecast, Frame
from bikecast.model.demand.model import DemandModel, Pass
from bikecast.model.demand.outages import Mask
from bikecast.model.demand.outlook import Outlook
from bikecast.model.demand.request import Closure, ForecastRequest
from bikecast.model.demand.weather import CHANNELS, HOURS_AFTER, HOURS_BEFORE, channel_values

_SOURCES = np.array(["typical", "given", "provider"], object)
_MOST_DRIFT = 4.0


class Rates(NamedTuple):
    """batch x hours x series x flows, before closures: the system first, then every station."""

    mean: Tensor
    dispersion: Tensor


@dataclass(frozen=True)
class Batch:
    model: DemandModel
    outlook: Outlook
    inputs: Tensor
    """The scaled weather, batch x hours x inputs."""
    unknown: Mask
    run: Pass

    @classmethod
    def of(cls, model: DemandModel, outlook: Outlook, weather: Floats, scales: list[Tensor] | None = None) -> "Batch":
        inputs, unknown = model.scaled_weather(weather, outlook.typical)
        return cls(model, outlook, inputs, unknown, model.run(outlook.calendar, inputs, scales))

    def rates(self) -> Rates:
        model, outlook, run = self.model, self.outlook, self.run
        by_weather = drift.weather_features(run.damped, self.inputs, model.climate.has_temperature)
        correction = outlook.drift_by_hour + (by_weather * outlook.drift_by_weather).sum(-1, keepdim=True)
        log_total = run.log_total + correction.clamp(-_MOST_DRIFT, _MOST_DRIFT)
        unknown = torch.from_numpy(self.unknown.astype(np.float32))
        dispersion = model.network.spread(outlook.spread_by_hour, log_total[..., 0], run.damped, unknown)
        total = log_total.exp()[:, :, None]
        dispersion = torch.addcmul(outlook.staleness, dispersion, outlook.ageing)[..., None, None].expand_as(total)
        if not model.stations:
            return Rates(total, dispersion)
        # Stations' corrections only move trips between them: the total has its own, and a better one.
        shares = outlook.roster.shares(run.logits) * outlook.presence
        corrected = shares * outlook.factors
        total = total * shares.sum(2, keepdim=True)
        stations = corrected * (total / corrected.sum(2, keepdim=True))
        if outlook.net_flow:
            stations = outlook.net_flow.steadied(stations)
            total = stations.sum(2, keepdim=True)
        own = (1 + dispersion) * (1 + outlook.dispersion) - 1
        return Rates(torch.cat([total, stations], 2), torch.cat([dispersion, own], 2))

    def forecasts(self, request: ForecastRequest, provided: Mask | None = None) -> list[Forecast]:
        """`provided` marks the hours whose weather came from the provider."""
        model, outlook, roster = self.model, self.outlook, self.outlook.roster
        mean, dispersion = self.rates()
        if request.closures:
            mean = _with_closures(mean, request.closures, outlook, model.system.clock)
        ids, statuses = roster.ids, outlook.statuses[: len(roster.ids)]
        if request.stations is not None:
            ids, positions = request.stations, roster.find(request.stations, "stations")
            statuses, series = [statuses[p] for p in positions], torch.tensor([-1, *positions]) + 1
            mean, dispersion = mean[:, :, series], dispersion[:, :, series]
        mean, dispersion = (values.permute(0, 2, 3, 1).contiguous() for values in (mean, dispersion))
        levels = sorted(set(request.quantiles))
        frame = Frame(
            model=model.name,
            version=model.version,
            first_hour=outlook.first_hour,
            times=outlook.times,
            observed_until=outlook.observed_until,
            flows=model.flows,
            station_ids=ids,
            statuses=statuses,
            levels=tuple(map(str, levels)),
            means=mean.numpy(),
            rounded_means=mean.numpy().round(4),
            dispersions=dispersion.numpy(),
            quantiles=distribution.quantiles(mean, dispersion, levels).numpy(),
        )
        sources = ~self.unknown.all(axis=1) * (1 if provided is None else 1 + provided)
        fields = [CHANNELS[channel][0] for channel in model.climate.channels]
        gaps = np.asarray(self.unknown.any(axis=2)).tolist()
        return [
            Forecast(frame, position, labels, list(dict.fromkeys(compress(fields, gaps[position]))))
            for position, labels in enumerate(_SOURCES[sources].tolist())
        ]


def add_provided(model: DemandModel, weather: Floats, provided: Floats) -> Mask:
    """Fills what `weather` (1 x window x columns) leaves out. Returns the hours that told the model nothing before."""
    left_out = np.isnan(channel_values(weather[0]))
    fillable = np.isnan(weather[0])
    for channel, columns in enumerate(CHANNELS.values()):
        # A provider's millimetres must not overrule the caller's condition, nor the other way round.
        fillable[:, np.isin(WEATHER_COLUMNS, columns)] &= left_out[channel, :, None]
    np.copyto(weather[0], provided[0], where=fillable)
    return np.asarray(left_out[model.climate.known, HOURS_BEFORE:-HOURS_AFTER].all(axis=0))


def _with_closures(mean: Tensor, closures: Sequence[Closure], outlook: Outlook, clock: Clock) -> Tensor:
    hours, series = mean.shape[1:3]
    start, shut = clock.start(outlook.first_hour), np.zeros((hours, series), np.uint64)
    for closure in closures:
        span = [clock.seconds(closure.from_, "closures.from"), clock.seconds(closure.until, "closures.until")]
        if span[1] <= span[0]:
            raise InvalidInputError(f"a closure ends at {closure.until.isoformat()}, before it begins", "closures")
        # One bit a minute, so that closures that overlap are not counted twice.
        minutes = (np.array(span)[:, None] - start - HOUR_SECONDS * np.arange(hours)) / 60
        begun, ended = np.uint64(1) << minutes.round().clip(0, 60).astype(np.uint64)
        named = closure.stations
        columns = (
            slice(None) if named is None else np.add(outlook.roster.find(named, "closures.stations"), 1).astype(int)
        )
        shut[:, columns] |= (ended - begun)[:, None]
    mean = mean * torch.from_numpy(1 - np.bitwise_count(shut).astype(np.float32) / 60)[..., None]
    if series > 1:
        mean[:, :, 0] = mean[:, :, 1:].sum(2)
    return mean
