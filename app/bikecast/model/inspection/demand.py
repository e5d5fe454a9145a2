"""Looking inside a demand model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS
from bikecast.model.inspection.anatomy import Anatomy, Layer
from bikecast.model.inspection.demand_survey import input_names, survey
from bikecast.model.inspection.dissection import Residuals, check_actual, check_size, dissect
from bikecast.model.inspection.effects import measure_effects
from bikecast.model.inspection.requests import DemandActivationsRequest, DemandEffectsRequest
from bikecast.model.inspection.trace import output_weights, scaled_mean, trace

_surveyed: WeakKeyDictionary[DemandModel, list[Layer]] = WeakKeyDictionary()


def anatomy(forecaster: Forecaster, station: str | None = None) -> Anatomy:
    """Returns the model's neurons, with the log rate of a station, or of the system, as their output."""
    model, stations = forecaster.model, forecaster.forecast_stations()
    if model not in _surveyed:
        _surveyed[model] = survey(model)
    mixture = None if station is None else stations.mixture(stations.find([station], "station")[0])
    return Anatomy(input_names(model), _surveyed[model], model.flows, *output_weights(model, mixture))


def activations(
    forecaster: Forecaster, request: DemandActivationsRequest, provided: Sequence[WeatherRow] = ()
) -> dict[str, Any]:
    """Returns a forecast with its hidden layers, and what each neuron of the last one added."""
    model = forecaster.model
    check_size(request.hours, model.manifest["layers"], len(model.flows), "hours")
    traced = trace(forecaster, request, request.scales(model.manifest["layers"]), provided)
    unscaled = trace(forecaster, request, None, provided) if request.scale_neurons else traced
    miss = None if request.actual is None else _miss(model, request.actual, traced.mean)
    terms = {"sharing": traced.sharing, "recent_counts": traced.recent, "events": traced.events}
    own = anatomy(forecaster, request.stations[0] if request.stations else None)
    dissection = dissect(own, traced.layers, terms, unscaled.layers[LAYERS[-1]], request.top, miss)
    return {"forecast": traced.forecast.document()} | dissection


def effects(
    forecaster: Forecaster, request: DemandEffectsRequest, provided: Sequence[WeatherRow] = ()
) -> dict[str, Any]:
    """Returns the trips that each group of neurons adds in each hour, at the request's station or in the system."""
    request = request.model_copy(update={"stations": request.stations or (), "quantiles": ()})
    traced = trace(forecaster, request, None, provided)
    own = anatomy(forecaster, request.stations[0] if request.stations else None)
    predict = partial(scaled_mean, forecaster, request, provided=provided)
    measured = measure_effects(own, request, traced.layers, predict, series=1 + len(traced.stations.ids))
    return {"times": traced.forecast.document()["times"]} | measured


def _miss(model: DemandModel, given: Mapping[str, Sequence[float | None]], mean: Floats) -> Residuals:
    actual = np.full(mean.shape, np.nan)
    for flow, counts in given.items():
        if flow not in model.flows:
            raise InvalidInputError(f"no flow {flow!r:.60}; this model has {', '.join(model.flows)}", "actual")
        check_actual(len(counts), len(mean), "hours")
        actual[:, model.flows.index(flow)] = counts
    return Residuals(actual, lambda change: mean * np.exp(change.clip(-20, 20)))
