"""One pass of the network for requests that differ only in their weather."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.model.demand import distribution
from bikecast.model.demand.forecast import Forecast, ForecastBatch
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.expectation import NetworkOutput
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE, ForecastRequest, WindowRequest
from bikecast.model.demand.serving.weather_rows import add_provided, place, weather_table
from bikecast.model.demand.serving.weather_units import wrong_units_by_request
from bikecast.model.demand.serving.window import PreparedWindow

_SOURCES = np.array(["typical", "given", "provider"], object)


@dataclass(frozen=True)
class BatchWeather:
    """The weather of requests for one window."""

    values: Floats
    """batch x hours x WEATHER_COLUMNS, with the window's margins."""
    doubted_inputs: list[list[str]]
    left_to_provider: NDArray[np.bool_] | int = 0
    """Marks the hours of which the request said nothing, if a provider was asked."""

    @classmethod
    def of(
        cls, model: DemandModel, window: PreparedWindow, row_hours: Sequence[int], requests: Sequence[WindowRequest]
    ) -> BatchWeather:
        """Writes each request's rows, which are all for `row_hours`, over the window's own weather."""
        hours, tables = np.array(row_hours, np.int64), weather_table([row for one in requests for row in one.weather])
        tables = tables.reshape(len(requests), len(hours), tables.shape[-1])
        values = window.weather.repeat(len(requests), axis=0)
        place(values, tables, hours - (window.first_hour - HOURS_BEFORE))
        return cls(values, wrong_units_by_request(model.system, hours, tables))

    def completed(
        self, model: DemandModel, window: PreparedWindow, row_hours: Sequence[int], provided: Sequence[WeatherRow]
    ) -> BatchWeather:
        """Returns a batch of one, with a provider's rows for what it leaves out."""
        values, offered = self.values.copy(), np.full_like(self.values, np.nan)
        place(offered, weather_table(provided)[None], np.array(row_hours) - (window.first_hour - HOURS_BEFORE))
        left_out = add_provided(values[0], offered[0], model.weather_channels.values())
        return BatchWeather(values, self.doubted_inputs, left_out[HOURS_BEFORE:-HOURS_AFTER])


@dataclass(frozen=True)
class BatchResult:
    """What `DemandNetwork.predict` returned. It is before events and closures, and covers every station."""

    model: DemandModel
    window: PreparedWindow
    weather: BatchWeather
    mean: Tensor
    """batch x hours x series x flows, like `dispersion`."""
    dispersion: Tensor
    unknown: Tensor
    """batch x channels x hours."""
    output: NetworkOutput

    @classmethod
    def of(
        cls, model: DemandModel, window: PreparedWindow, weather: BatchWeather, scales: list[Tensor] | None = None
    ) -> BatchResult:
        """Runs the network on a batch of weather. Needs `torchscript.running()`."""
        outputs = model.network.predict(window.features, model.weather_tensor(weather.values), scales)
        return cls(model, window, weather, *outputs)

    def with_events(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the means with the new stations, those with the crowds too, and the dispersions."""
        schedule, means = self.window.schedule, (self.mean, self.mean, self.dispersion)
        if schedule.newcomers is not None or schedule.crowd is not None:
            means = self.model.network.add_events(schedule, self.mean, self.dispersion, self.output)
        return means

    def forecasts(self, request: ForecastRequest) -> list[Forecast]:
        """Returns each request's answer. `request` is any of them."""
        batch, unknown = self._as_asked(request), self.unknown.numpy()
        sources = _SOURCES[~unknown.all(axis=1) * (1 + self.weather.left_to_provider)].tolist()
        fields = [fields[0] for fields in self.model.weather_channels.values()]
        typical = [list(dict.fromkeys(compress(fields, gaps))) for gaps in np.asarray(unknown.any(axis=2)).tolist()]
        unfamiliar = self.model.unfamiliar_weather(self.weather.values[:, HOURS_BEFORE:-HOURS_AFTER])
        answers = zip(sources, typical, self.weather.doubted_inputs, unfamiliar, strict=True)
        return [Forecast(batch, position, *about_weather) for position, about_weather in enumerate(answers)]

    def _as_asked(self, request: ForecastRequest) -> ForecastBatch:
        """Returns the batch with its events, and the request's closures, stations and quantiles."""
        model, window, (_, mean, dispersion) = self.model, self.window, self.with_events()
        if closing := window.closing_with(model, request.closures):
            mean = model.network.close(window.schedule, closing, mean)
        ids = window.stations.ids
        statuses = window.statuses[: len(ids)]
        if request.stations is not None:
            ids, columns = request.stations, window.stations.find(request.stations, "stations")
            statuses, series = [statuses[column] for column in columns], torch.tensor([-1, *columns]) + 1
            mean, dispersion = mean[:, :, series], dispersion[:, :, series]
        mean, dispersion = (values.permute(0, 2, 3, 1).contiguous() for values in (mean, dispersion))
        levels = sorted(set(request.quantiles))
        return ForecastBatch(
            model=model.name,
            version=model.version,
            first_hour=window.first_hour,
            times=window.times,
            observed_until=window.observed_until,
            doubted_hours=window.doubted_hours,
            flows=model.flows,
            station_ids=ids,
            statuses=statuses,
            levels=tuple(map(str, levels)),
            means=mean.numpy(),
            rounded_means=mean.numpy().round(4),
            dispersions=dispersion.numpy(),
            quantiles=distribution.quantiles(mean, dispersion, levels).numpy(),
        )
