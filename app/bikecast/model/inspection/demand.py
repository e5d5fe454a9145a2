"""Looking inside a demand model."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS
from bikecast.model.inspection.anatomy import Anatomy, Layer, slopes, swings
from bikecast.model.inspection.dissection import Residuals, check_actual, check_size, dissect
from bikecast.model.inspection.labels import label_neurons
from bikecast.model.inspection.requests import DemandActivationsRequest
from bikecast.model.inspection.sample_year import sample_year
from bikecast.model.inspection.trace import ensembles, named_layers, output_weights, trace

_surveyed: WeakKeyDictionary[DemandModel, list[Layer]] = WeakKeyDictionary()


def anatomy(forecaster: Forecaster, station: str | None = None) -> Anatomy:
    """Returns the model's neurons, with the log rate of a station, or of the system, as their output."""
    model, stations = forecaster.model, forecaster.forecast_stations()
    if model not in _surveyed:
        _surveyed[model] = _survey(model)
    mixture = None if station is None else stations.mixture(stations.find([station], "station")[0])
    inputs = [*model.network.calendar.names, *model.network.weather.names]
    return Anatomy(inputs, _surveyed[model], model.flows, *output_weights(model, mixture))


def activations(
    forecaster: Forecaster, request: DemandActivationsRequest, provided: Sequence[WeatherRow] = ()
) -> dict[str, Any]:
    """Returns a forecast with its hidden layers, and what each neuron of the last one added."""
    model = forecaster.model
    check_size(request.hours, model.manifest["layers"], len(model.flows), "hours")
    traced = trace(forecaster, request, request.scales(model.manifest["layers"]), provided)
    unscaled = trace(forecaster, request, None, provided) if request.scale_neurons else traced
    miss = None if request.actual is None else _miss(model, request.actual, traced.mean)
    terms = {"sharing": traced.sharing, "recent_counts": traced.recent}
    own = anatomy(forecaster, request.stations[0] if request.stations else None)
    dissection = dissect(own, traced.layers, terms, unscaled.layers[LAYERS[-1]], request.top, miss)
    return {"forecast": traced.forecast.document()} | dissection


def _miss(model: DemandModel, given: Mapping[str, Sequence[float | None]], mean: Floats) -> Residuals:
    actual = np.full(mean.shape, np.nan)
    for flow, counts in given.items():
        if flow not in model.flows:
            raise InvalidInputError(f"no flow {flow!r:.60}; this model has {', '.join(model.flows)}", "actual")
        check_actual(len(counts), len(mean), "hours")
        actual[:, model.flows.index(flow)] = counts
    return Residuals(actual, lambda change: mean * np.exp(change.clip(-20, 20)))


def _survey(model: DemandModel) -> list[Layer]:
    """Reads the weights of all members as those of one wide network, and watches its neurons over a year."""
    calendar, weather, facets = sample_year(model)
    with torchscript.running():
        none_added = torch.zeros(0, len(model.stations))
        first, second = named_layers(model.network.expectation(calendar, weather[None], none_added)).values()
    inputs = torch.cat([calendar, weather], 1).numpy()
    parts = ensembles(model)

    into_first = torch.cat([_from_inputs(part, inputs.shape[1]) for part in parts]).numpy()
    blocks = [member.T for part in parts for member in part.second]
    connected = torch.block_diag(*map(torch.ones_like, blocks)).bool()
    into_second = torch.block_diag(*blocks).where(connected, torch.nan).numpy()
    biases = [
        torch.cat([getattr(part, name).flatten() for part in parts]).numpy() for name in ("first_bias", "second_bias")
    ]
    labels, bypass = label_neurons(second, facets), np.zeros((second.shape[1], inputs.shape[1]), np.float32)
    second_slopes = _slopes(second, first, into_second)
    system = parts[0]
    for member, gate in np.ndindex(system.second.size(0), system.second.size(2) - system.plain_neurons):
        neuron = member * system.second.size(2) + system.plain_neurons + gate
        source = calendar.size(1) + system.plain_inputs + gate
        bypass[neuron, source] = slopes(second[:, neuron], inputs[:, source] - inputs[:, source].mean())
        cause = model.network.weather.names[system.plain_inputs + gate]
        labels[neuron] = f"fewer trips from {cause.replace('_', ' ')}"
    return [
        Layer(
            LAYERS[0],
            into_first,
            biases[0],
            label_neurons(first, facets),
            _slopes(first, inputs, into_first),
            swings(first),
        ),
        Layer(LAYERS[1], into_second, biases[1], labels, second_slopes, swings(second), bypass),
    ]


def _from_inputs(part: Any, inputs: int) -> Tensor:
    weights = torch.cat([part.from_calendar, part.from_weather], 1).transpose(1, 2).flatten(0, 1)
    return torch.nn.functional.pad(weights, (0, inputs - weights.size(1)), value=torch.nan)


def _slopes(values: Floats, feeding: Floats, weights: Floats) -> NDArray[Any]:
    return slopes(values, feeding @ np.nan_to_num(weights).T)
