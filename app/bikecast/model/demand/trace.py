"""A forecast together with the hidden layers, and the terms, that the same pass of the network made it from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.model import torchscript
from bikecast.model.demand.batch import Batch
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network import LAYERS
from bikecast.model.demand.request import ForecastRequest


@dataclass(frozen=True)
class Trace:
    """For the request's first station, or the system if it names none. Before closures,

    log mean = layers["hidden2"] @ weights + bias + sharing + recent
    """

    forecast: Forecast
    batch: Batch
    layers: dict[str, Floats]
    """hours x neurons."""
    weights: Floats
    """neurons x flows."""
    bias: Floats
    sharing: Floats
    """hours x flows, like `recent`: what it takes for the stations' shares to sum to 1."""
    recent: Floats
    """The correction from recent counts, which includes a station's having gone quiet."""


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
        station = roster.find(request.stations[:1], "stations")[0] if request.stations else None
        layers = side_by_side(batch.run.layers)
        weights, bias = output_weights(model, None if station is None else roster.mixture(station))
        expected = batch.run.log_total[0]
        if station is not None:
            expected = expected + roster.shares(batch.run.logits[0])[:, station].log()
        sharing = expected.numpy() - layers[LAYERS[-1]] @ weights - bias
        recent = batch.rates().mean[0, :, 0 if station is None else station + 1].log() - expected
    return Trace(forecast, batch, layers, weights, bias, sharing, recent.numpy())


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
