"""Short ways to send observations and to read them back."""

import json
from datetime import datetime
from types import SimpleNamespace

import numpy as np

from bikecast.data.system import Station, System
from bikecast.live.observations.request import ObservationsRequest

SYSTEM = System(timezone="America/New_York")
STATIONS = (Station(station_id="094", aliases=("old-094",)), Station(station_id="128"))
TOWN = SimpleNamespace(name="town", version="1", system=SYSTEM, stations=STATIONS)
CITY = SimpleNamespace(name="city", version="1", system=SYSTEM, stations=())
SEVEN = SYSTEM.clock.hour(datetime(2018, 10, 1, 7))


def at(hour):
    return SYSTEM.clock.iso(hour)


def count(hour=SEVEN, station_id="128", **fields):
    return {"time": at(hour), "station_id": station_id, **fields}


def send(observations, *counts, model=TOWN, **fields):
    request = ObservationsRequest.model_validate_json(json.dumps({"counts": counts, **fields}))
    return observations.add(model, request)


def everything(observations, name="town"):
    return observations.of(name).history(0, 10**7)


def cells(observations, array="counts", name="town"):
    """(hour, station) to its two flows, with None for unknown."""
    history = everything(observations, name)
    values = getattr(history, array)
    return {
        (history.first_hour + row, history.station_ids[column]): tuple(
            None if np.isnan(value) else round(float(value), 4) for value in values[row, column]
        )
        for row, column in np.argwhere(~np.isnan(values).all(axis=-1)).tolist()
    }
