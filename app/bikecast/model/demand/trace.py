"""A forecast together with the hidden layers, and the terms, that the same pass of the network made it from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.batch import Batch
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel, Pass
from bikecast.model.demand.network import LAYERS
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.demand.roster import Roster

_MOST_TRIPS = 1e9


@dataclass(frozen=True)
class Trace:
    """For the request's first station, or the system if it names none. Before closures,

    log mean = layers["hidden2"] @ weights + bias + sharing + recent
    """

    forecast: Forecast
    batch: Batch
    series: int
    """0 for the system, else the station's place in the roster plus 1."""
    layers: dict[str, Floats]
    """hours x neurons."""
    weights: Floats
    """neurons x flows."""
    bias: Floats
    expected: Floats
    """hours x flows, like all below: the network's own rate."""
    before_closures: Floats

    @property
    def mean(self) -> Floats:
        return self.forecast.mean[:, 0] if self.series else self.forecast.system_mean

    @property
    def sharing(self) -> Floats:
        """What it takes for the stations' shares to sum to 1."""
        return _log(self.expected) - self.layers[LAYERS[-1]] @ self.weights - self.bias

    @property
    def recent(self) -> Floats:
        """The correction from recent counts, which includes a station's having gone quiet."""
        return _log(self.before_closures) - _log(self.expected)


def trace(
    forecaster: Forecaster,
    request: ForecastRequest,
    scales: Mapping[str, Floats] | None = None,
    provided: Sequence[WeatherRow] = (),
) -> Trace:
    """`scales` holds a factor for every neuron of the layers that it names."""
    model = forecaster.model
    with torchscript.running():
        batch, from_provider = forecaster.batch(request, provided, _by_member(model, scales) if scales else None)
        forecast, roster = batch.forecasts(request, from_provider)[0], batch.outlook.roster
        series = 1 + roster.find(request.stations[:1], "stations")[0] if request.stations else 0
        weights = output_weights(model, roster.mixture(series - 1) if series else None)
        rates = expected(batch.run, roster)[:, series], batch.rates().mean[0, :, series].numpy()
        traced = Trace(forecast, batch, series, side_by_side(batch.run.layers), *weights, *rates)
    if scales and not all((rate < _MOST_TRIPS).all() for rate in (*rates, forecast.mean, forecast.system_mean)):
        raise InvalidInputError(
            "these factors drive the forecast beyond any real count; use smaller ones", "scale_neurons"
        )
    return traced


def expected(run: Pass, roster: Roster) -> Floats:
    """hours x series x flows for a batch of one, before the correction from recent counts."""
    total = run.log_total[0, :, None].exp()
    return (torch.cat([total, total * roster.shares(run.logits[0])], 1) if roster.stations else total).numpy()


def side_by_side(layers: list[Tensor]) -> dict[str, Floats]:
    """From `Pass.layers` to rows x neurons: each member of the system's network, then each of the stations'."""
    return {
        name: torch.cat([layer.transpose(0, 1).flatten(1) for layer in layers[depth :: len(LAYERS)]], 1).numpy()
        for depth, name in enumerate(LAYERS)
    }


def output_weights(model: DemandModel, mixture: Tensor | None = None) -> tuple[Floats, Floats]:
    """The last layer's weights (neurons x flows) and bias, for the system or for a station's `Roster.mixture`."""
    system, flows = model.network.system, len(model.flows)
    members = system.output.size(0)
    damping = -torch.ones(members, system.second.size(2) - system.width, flows)
    weights, bias = [torch.cat([system.output, damping], 1)], system.output_bias.mean((0, 1))
    if model.stations:
        mixture = torch.zeros(len(model.stations)) if mixture is None else mixture
        weights.append(mixture @ model.network.stations.output.unflatten(-1, (-1, flows)))
        bias = bias + mixture @ model.network.stations.output_bias.mean((0, 1)).view(-1, flows)
    return (torch.cat([part.flatten(0, 1) for part in weights]) / members).numpy(), bias.numpy()


def _by_member(model: DemandModel, scales: Mapping[str, Floats]) -> list[Tensor]:
    parts = [model.network.system, *([model.network.stations] if model.stations else [])]
    by_layer = []
    for depth, name in enumerate(LAYERS, 1):
        sizes = [part.second.size(0) * part.second.size(depth) for part in parts]
        by_layer.append(torch.tensor(np.asarray(scales.get(name, np.ones(sum(sizes))), np.float32)).split(sizes))
    return [layer[number].view(part.second.size(0), 1, -1) for number, part in enumerate(parts) for layer in by_layer]


def _log(rates: Floats) -> Floats:
    logs: Floats = np.log(np.maximum(rates, np.finfo(np.float32).tiny))
    return logs
