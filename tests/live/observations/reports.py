"""Short ways to send observations and to read them back."""

import json
from datetime import datetime

import numpy as np

from bikecast.data.identity import Identity
from bikecast.data.system import Station, System
from bikecast.live.gbfs_samples import Sample
from bikecast.live.inference import StationStock
from bikecast.live.observations.request import ObservationsRequest

SYSTEM = System(timezone="America/New_York")
STATIONS = (Station(station_id="094", aliases=("old-094",)), Station(station_id="128"))


class Version:
    """As much of a demand model as observations need."""

    def __init__(self, name, stations=(), system=SYSTEM, counts=None):
        self.name, self.version, self.system, self.stations = name, "1", system, tuple(stations)
        self.identity = Identity(system, self.stations, counts)

    def check_weather(self, rows):
        pass


TOWN, CITY = Version("town", STATIONS), Version("city")
SEVEN = SYSTEM.clock.hour(datetime(2018, 10, 1, 7))


def at(hour):
    return SYSTEM.clock.iso(hour)


def count(hour=SEVEN, station_id="128", **fields):
    return {"time": at(hour), "station_id": station_id, **fields}


def minute(minutes):
    """The local time, without an offset, so many minutes after SEVEN."""
    moment = datetime.fromtimestamp(SYSTEM.clock.start(SEVEN) + 60 * minutes, SYSTEM.clock.zone)
    return moment.replace(tzinfo=None).isoformat()


def trip(trip_id, start, end=None, origin="128", destination="094"):
    row = {"trip_id": trip_id, "start_time": minute(start), "start_station_id": origin}
    return row if end is None else row | {"end_time": minute(end), "end_station_id": destination}


def send(observations, *counts, model=TOWN, **fields):
    request = ObservationsRequest.model_validate_json(json.dumps({"counts": counts, **fields}))
    return observations.add(model, request)


def everything(observations, model=TOWN):
    return observations.of(model).history(0, 10**7)


def cells(observations, array="counts", model=TOWN):
    """(hour, station) to its two flows, with None for unknown."""
    history = everything(observations, model)
    values = getattr(history, array)
    return {
        (history.first_hour + row, history.station_ids[column]): tuple(
            None if np.isnan(value) else round(float(value), 4) for value in values[row, column]
        )
        for row, column in np.argwhere(~np.isnan(values).all(axis=-1)).tolist()
    }


def sample(observations, hour, minute, available):
    observations.add_sample(TOWN, Sample(SYSTEM.clock.start(hour) + 60 * minute, available))


def stock(observations, minutes, bikes, station_id="128"):
    """Samples a station's bikes so many minutes after SEVEN."""
    sampled = Sample(
        SYSTEM.clock.start(SEVEN) + 60 * minutes, {station_id: (True, True)}, {station_id: StationStock(bikes)}
    )
    observations.add_sample(TOWN, sampled)
