"""Advice for made-up requests in the layouts of real feeds."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest

from bikecast.data.history import DataSet
from bikecast.data.simulation import simulate
from bikecast.data.system import Station, System
from bikecast.dispatch.advice import advise
from bikecast.dispatch.request import RebalanceRequest
from bikecast.model.demand.forecaster import Forecaster
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.demand.train import train

SYSTEM = System(timezone="Asia/Kolkata", synthetic=True)
STATIONS = (
    Station(station_id="1", aliases=("101",)),
    Station(station_id="2", aliases=("102",)),
    *(Station(station_id=name) for name in "345"),
)


@pytest.fixture(scope="module")
def advice(tmp_path_factory):
    """Asks a synthetic town, whose stations each have three departures and three arrivals an hour."""
    history = simulate(len(STATIONS), 14, end=SYSTEM.clock.hour(datetime(2024, 8, 26))).data.history
    history.counts[:] = 3
    history = replace(history, station_ids=tuple(station.station_id for station in STATIONS))
    store = Store(tmp_path_factory.mktemp("feeds"))
    train(DataSet(SYSTEM, STATIONS, history), "town", store, effort=0.05, promote=True)
    forecaster = Forecaster(load(store.read("town")))

    def ask(name):
        request = json.loads((Path(__file__).with_name("requests") / f"{name}.json").read_bytes())
        return advise(forecaster, RebalanceRequest.model_validate({"start": "2024-08-26T02:00"} | request))

    return ask


def moves(answer):
    return [(move["from"], move["to"]) for move in answer["moves"]]


def test_bikes_are_moved_before_a_shut_system_opens(advice):
    answer = advice("closed-at-night")
    assert (moves(answer), answer["system_shut"]) == ([("102", "101")], True)


def test_a_station_that_has_been_empty_and_quiet_for_three_days_gets_bikes(advice):
    assert moves(advice("event-driven-feed")) == [("2", "1")]


def test_virtual_stations_without_a_capacity_have_no_limit(advice):
    answer = advice("virtual-no-capacity")
    stations = {station["station_id"]: station for station in answer["stations"]}
    assert {name: station["usable_docks"] for name, station in stations.items()} == {"1": 12, "5": None, "4": None}
    for name in "45":
        assert (stations[name]["failures_now"]["returns"], max(stations[name]["chance_full"])) == (0, 0)
    assert [(row["station_id"], row["reason"]) for row in answer["skipped"]] == [("2", "missing"), ("3", "missing")]
