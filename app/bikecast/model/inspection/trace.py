"""A forecast together with the hidden layers, and the terms, that the same pass of the network made it from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS, side_by_side
from bikecast.model.demand.network.expectation import NetworkOutput
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.demand.serving.stations import ForecastStations

_MOST_TRIPS = 1e9


@dataclass(frozen=True)
class Trace:
    """For the request's first station, or the system if it names none. Before events and closures,

    log mean = layers["hidden2"] @ weights + bias + sharing + recent
    """

    forecast: Forecast
    stations: ForecastStations
    series: int
    """0 for the system, else the station's column plus 1."""
    layers: dict[str, Floats]
    """hours x neurons."""
    weights: Floats
    """neurons x flows."""
    bias: Floats
    expected: Floats
    """hours x flows, like all below: the network's own rate."""
    before_events: Floats
    with_new_stations: Floats
    with_events: Floats
    weather: Floats
    """What was known of it: a batch of one for the hours and their margins."""

    @property
    def mean(self) -> Floats:
        return _series_mean(self.forecast, of_station=self.series > 0)

    @property
    def sharing(self) -> Floats:
        """What it takes for the stations' shares to sum to 1."""
        return _log(self.expected) - self.layers[LAYERS[-1]] @ self.weights - self.bias

    @property
    def recent(self) -> Floats:
        """The correction from recent counts, which includes a station's having gone quiet."""
        return _log(self.before_events) - _log(self.expected)

    @property
    def events(self) -> Floats:
        """What events add, and what new stations and their neighbours take from each other."""
        return _log(self.with_events) - _log(self.before_events)


def trace(
    forecaster: Forecaster,
    request: ForecastRequest,
    scales: Mapping[str, Floats] | None = None,
    provided: Sequence[WeatherRow] = (),
) -> Trace:
    """Makes a forecast and keeps its pass. `scales` holds a factor for every neuron of the layers that it names."""
    model = forecaster.model
    with torchscript.running():
        result = forecaster.run(request, provided, _by_member(model, scales) if scales else None)
        forecast, stations = result.forecasts(request)[0], result.window.stations
        series = 1 + stations.find(request.stations[:1], "stations")[0] if request.stations else 0
        weights = output_weights(model, stations.mixture(series - 1) if series else None)
        ordinary, shared, crowded = (mean[0, :, series].numpy() for mean in (result.mean, *result.with_events()[:2]))
        rates = expected(result.output, stations)[:, series], ordinary, shared, crowded
        traced = Trace(forecast, stations, series, named_layers(result.output), *weights, *rates, result.weather.values)
    if scales and not all((rate < _MOST_TRIPS).all() for rate in (*rates, forecast.mean, forecast.system_mean)):
        raise InvalidInputError(
            "these factors drive the forecast beyond any real count; use smaller ones", "scale_neurons"
        )
    return traced


def scaled_mean(
    forecaster: Forecaster, request: ForecastRequest, scales: Mapping[str, Floats], provided: Sequence[WeatherRow]
) -> Floats:
    """Returns `trace(...).mean` alone, for less work."""
    with torchscript.running():
        forecast = forecaster.run(request, provided, _by_member(forecaster.model, scales)).forecasts(request)[0]
    return _series_mean(forecast, of_station=bool(request.stations))


def ensembles(model: DemandModel) -> list[Any]:
    """Returns the system's scripted `Ensemble`, and then the stations' if the model has any."""
    expectation = model.network.expectation
    return [expectation.system, expectation.stations] if model.stations else [expectation.system]


def expected(output: NetworkOutput, stations: ForecastStations) -> Floats:
    """Returns hours x series x flows for a batch of one, before the correction from recent counts."""
    log_total, _, shares, _ = output
    total = log_total[0, :, None].exp()
    return (torch.cat([total, total * shares[0]], 1) if stations.ids else total).numpy()


def named_layers(output: NetworkOutput) -> dict[str, Floats]:
    """Returns each hidden layer as rows x neurons: every member of the system's ensemble, then of the stations'."""
    *_, layers = output
    return {
        name: torch.cat([side_by_side(layer) for layer in layers[depth :: len(LAYERS)]], 1).numpy()
        for depth, name in enumerate(LAYERS)
    }


def output_weights(model: DemandModel, mixture: Tensor | None = None) -> tuple[Floats, Floats]:
    """Returns the last layer's weights (neurons x flows) and bias, for the system or for a station's `mixture`."""
    weights, bias = model.network.expectation.system.mean_output_layer()
    if model.stations:
        mixture = torch.zeros(len(model.stations)) if mixture is None else mixture
        by_station = model.network.expectation.stations.mean_output_layer()
        own_weights, own_bias = (mixture @ values.unflatten(-1, (len(mixture), -1)) for values in by_station)
        weights, bias = torch.cat([weights, own_weights]), bias + own_bias
    return weights.numpy(), bias.numpy()


def _series_mean(forecast: Forecast, of_station: bool) -> Floats:
    return forecast.mean[:, 0] if of_station else forecast.system_mean


def _by_member(model: DemandModel, scales: Mapping[str, Floats]) -> list[Tensor]:
    """Returns the scales as `Expectation.forward` takes them."""
    parts, by_layer = ensembles(model), []
    for depth, name in enumerate(LAYERS, 1):
        sizes = [part.second.size(0) * part.second.size(depth) for part in parts]
        by_layer.append(torch.tensor(np.asarray(scales.get(name, np.ones(sum(sizes))), np.float32)).split(sizes))
    return [layer[number].view(part.second.size(0), 1, -1) for number, part in enumerate(parts) for layer in by_layer]


def _log(rates: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(rates, np.finfo(np.float32).tiny))
    return logs
