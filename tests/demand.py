"""Short ways to fit demand models on synthetic towns, to tell them what happened, and to ask them."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np

from bikecast.data.simulation import SYSTEM
from bikecast.live.observations.request import ObservationsRequest
from bikecast.model.demand.request import ForecastRequest
from bikecast.training.demand.fit import fit

at = SYSTEM.clock.iso


def fitted(data, seed=0):
    return fit(data, seed, 0.2, lambda done: None).load()


def editable(data):
    return replace(data, history=deepcopy(data.history))


def ask(forecaster, first, **fields):
    return forecaster.forecast(ForecastRequest.model_validate_json(json.dumps({"start": at(first), **fields})))


def steady_weather(first, hours=24, **values):
    return [{"time": at(hour), **values} for hour in range(first, first + hours)]


def true_weather(data, first, hours=24):
    """From a data set or a history."""
    rows = getattr(data, "history", data).between(first, first + hours).weather.tolist()
    return [
        {
            "time": at(hour),
            "temperature_c": row[0],
            "precipitation_mm": row[1],
            "humidity_pct": row[3],
            "wind_kmh": row[4],
        }
        for hour, row in enumerate(rows, first)
    ]


def count_rows(data, first, end):
    history = data.history.between(first, end)
    return [
        {
            "time": at(first + row),
            "station_id": history.station_ids[column],
            "departures": int(out),
            "arrivals": int(back),
        }
        for (row, column), (out, back) in zip(
            np.ndindex(history.counts.shape[:2]), history.counts.reshape(-1, 2), strict=True
        )
    ]


def tell(observations, model, **fields):
    observations.add(model, ObservationsRequest.model_validate_json(json.dumps(fields)))
