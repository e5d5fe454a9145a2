"""Short ways to ask the simulated town for advice."""

from collections import Counter

from bikecast.dispatch.advice import advise
from bikecast.dispatch.request import RebalanceRequest
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.model.demand.forecaster import Forecaster

MONDAY = "2025-06-02"


def ask(forecaster, at="06:00", **fields):
    return advise(forecaster, RebalanceRequest.model_validate({"start": f"{MONDAY}T{at}"} | fields))


def told_of(forecaster, stations, folder):
    """The same version, after these stations were announced to it."""
    observations = Observations(f"sqlite:///{folder}/observations.sqlite")
    observed = observations.of(forecaster.model)
    observations.add(forecaster.model, ObservationsRequest.model_validate({"stations": stations}))
    observations.close()
    return Forecaster(forecaster.model, observed)


def given_and_taken(moves):
    given, taken = Counter(), Counter()
    for move in moves:
        given[move.get("from")] += move["bikes"]
        taken[move.get("to")] += move["bikes"]
    return given, taken


def assert_moves_fit(advice):
    given, taken = given_and_taken(advice["moves"])
    for station in advice["stations"]:
        assert given[station["station_id"]] <= station["bikes"]
        assert taken[station["station_id"]] <= station["usable_docks"] - station["bikes"]
