"""A synthetic town with a match every Saturday evening, with closures, and with a new station."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from bikecast.data.events import Event
from bikecast.data.geography import km_between
from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.inspection.factors import explain
from bikecast.model.inspection.requests import OneSeriesRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.backtest import ObservedHistory, until
from tests.conftest import END
from tests.demand import ask, at, count_rows, editable, fitted, tell, true_weather

WEEK = 168
NEXT_MATCH = END + 5 * 24 + 18
STADIUM = ("101", "102")
# Riders come before the match and leave after it: hours x stations x (departures, arrivals).
CROWD = np.array([[2, 50], [2, 10], [5, 2], [55, 2]])[:, None] * np.array([[1], [0.5]])


def event(kind, first, hours, stations=None, extra_trips=None):
    return Event(f"{kind}-{first}", kind, round(first * 3600), round((first + hours) * 3600), stations, extra_trips)


def forecaster(model, *events, history=None):
    return Forecaster(model, ObservedHistory(history or model.metadata.recent, events))


def with_matches(data, starts, crowd=CROWD):
    data, random = editable(data), np.random.default_rng(0)
    for first in starts:
        data.history.between(first, first + 4).counts[:, :2] += random.poisson(crowd)
    return replace(data, events=tuple(event("match", first, 4, STADIUM) for first in starts))


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("town"))


@pytest.fixture(scope="module")
def later():
    """The town's stations over fourteen weeks, of which the last four follow END."""
    return simulate(stations=12, days=98, end=END + 4 * WEEK)


def true_rates(town, first, hours):
    return town.rates[first - town.data.history.first_hour :][:hours]


@pytest.fixture(scope="module")
def football(later):
    """Trained on ten weeks with matches. Station 103 was closed for the last two."""
    data = with_matches(later.data, range(NEXT_MATCH - 10 * WEEK, NEXT_MATCH, WEEK))
    data.history.between(END - 2 * WEEK, END).counts[:, 2] = 0
    data = until(replace(data, events=(*data.events, event("closure", END - 2 * WEEK, 2 * WEEK, ("103",)))), END)
    return fitted(data), data


def test_the_next_match_is_forecast_within_a_fifth_and_an_ordinary_saturday_has_no_crowd(football, later):
    model, data = football
    usual, weather = true_rates(later, NEXT_MATCH, 4)[:, :2], true_weather(later.data, NEXT_MATCH, 4)
    ordinary = ask(forecaster(model, *data.events), NEXT_MATCH, hours=4, weather=weather)
    match = ask(
        forecaster(model, *data.events, event("match", NEXT_MATCH, 4, STADIUM)), NEXT_MATCH, hours=4, weather=weather
    )
    assert match.mean[:, :2].sum(0) == pytest.approx((usual + CROWD).sum(0), rel=0.2)
    assert match.mean[[0, 3], :2, [1, 0]] == pytest.approx((usual + CROWD)[[0, 3], :2, [1, 0]], rel=0.2)
    assert ordinary.mean[:, :2].sum() == pytest.approx(usual.sum(), abs=0.05 * CROWD.sum())
    assert (match.mean[:, 2:] == ordinary.mean[:, 2:]).all()
    assert (match.dispersion[:, :2] > ordinary.dispersion[:, :2]).all()
    assert (match.system_dispersion > ordinary.system_dispersion).all()


def test_training_remembers_a_kind_that_recent_counts_no_longer_show(football, later):
    model, first = football[0], NEXT_MATCH + 20 * WEEK - 3 * 24 - 5  # a Wednesday's lunchtime
    history = replace(later.data.history, first_hour=END + 6 * WEEK)
    told = forecaster(model, event("match", first, 4, STADIUM), history=history)
    extra = ask(told, first, hours=4).mean - ask(forecaster(model, history=history), first, hours=4).mean
    assert extra[:, :2].sum((0, 2)) == pytest.approx(CROWD.sum((0, 2)), rel=0.2)


def test_a_station_that_was_closed_when_training_ended_comes_back(football, later):
    model, data = football
    forecast = ask(forecaster(model, *data.events), END, weather=true_weather(later.data, END))
    assert forecast.statuses[2] == "active"
    assert forecast.mean[:, 2].sum() == pytest.approx(true_rates(later, END, 24)[:, 2].sum(), rel=0.2)


@pytest.mark.parametrize("size", [1, 10])
def test_matches_since_training_teach_their_crowd_and_leave_no_other_trace(model, later, size):
    first = NEXT_MATCH + 2 * WEEK
    data = with_matches(later.data, [NEXT_MATCH, NEXT_MATCH + WEEK], size * CROWD)
    told = forecaster(model, *data.events, event("match", first, 4, STADIUM, extra_trips=1), history=data.history)
    undisturbed = forecaster(model, history=later.data.history)
    extra = ask(told, first, hours=4).mean - ask(undisturbed, first, hours=4).mean
    assert extra[:, :2].sum(0) == pytest.approx(size * CROWD.sum(0), rel=0.2)
    after = ask(told, NEXT_MATCH + WEEK + 4, hours=48)
    assert after.doubted_hours == []
    assert after.mean.sum(0) == pytest.approx(ask(undisturbed, NEXT_MATCH + WEEK + 4, hours=48).mean.sum(0), rel=0.06)


@pytest.mark.parametrize(("hours", "stations"), [(2.5, STADIUM), (60, None)])
def test_a_first_event_brings_its_extra_trips_however_the_hours_are_asked_for(model, hours, stations):
    told = forecaster(model, event("fair", END + 9.5, hours, stations, extra_trips=300))
    extra = np.concatenate(
        [
            ask(told, first, hours=n).system_mean - ask(Forecaster(model), first, hours=n).system_mean
            for first, n in [(END, 11), (END + 11, 72)]
        ]
    )
    assert extra.sum(0) == pytest.approx([300, 300], rel=1e-3)
    assert (extra[:9] == 0).all()
    assert extra[27, 0] <= extra[10, 0] / 9  # at three in the morning


def test_a_crowds_hours_are_not_doubted_though_it_came_from_everywhere_but_a_feeds_fault_is(model, later):
    data = with_matches(later.data, [NEXT_MATCH, NEXT_MATCH + WEEK], 10 * CROWD)
    data.history.between(NEXT_MATCH, NEXT_MATCH + 1).counts[:, 2:, 0] += 70
    data.history.between(NEXT_MATCH + WEEK, NEXT_MATCH + WEEK + 1).counts[:, 2:] += 200
    doubts = forecaster(model, *data.events, history=data.history).doubted_hours(NEXT_MATCH + WEEK + 4)
    assert doubts == ((NEXT_MATCH + WEEK, "too_many"),)


def test_explain_shows_an_event(model):
    told = forecaster(model, event("fair", END + 9, 1, ("101",), extra_trips=30))
    departures = explain(told, OneSeriesRequest(start=at(END + 8), hours=2, stations=("101",)))["flows"]["departures"]
    usual = ask(Forecaster(model), END + 8, hours=2).mean[1, 0, 0]
    assert departures["factors"]["events"] == pytest.approx([1, 1 + 30 / usual], rel=1e-3)
    assert np.prod(list(departures["factors"].values()), axis=0) == pytest.approx(departures["mean"], rel=1e-3)
    assert "events +" in departures["reasons"][1]


def test_a_closed_stations_riders_go_to_its_neighbours_by_distance(model):
    usual = ask(Forecaster(model), END)
    stored = ask(forecaster(model, event("closure", END, 24, ("101",))), END)
    asked = ask(Forecaster(model), END, closures=[{"from": at(END), "until": at(END + 24), "stations": ["101"]}])
    assert (stored.mean == asked.mean).all()
    assert (stored.mean[:, 0] == 0).all()
    positions = np.array([(station.latitude, station.longitude) for station in model.stations])
    gained = (stored.mean - usual.mean).sum((0, 2))[1:][km_between(positions[0], positions[1:]).argsort()]
    assert (np.diff(gained) <= 1e-4).all()
    assert 0.2 < gained.sum() / usual.mean[:, 0].sum() < 1
    assert stored.system_mean == pytest.approx(stored.mean.sum(1), rel=1e-5)


def test_nobody_goes_to_a_station_that_is_closed_in_the_same_minutes(model):
    everyone = tuple(station.station_id for station in model.stations)
    closures = event("closure", END + 8, 0.5, everyone[:5]), event("closure", END + 7.75, 0.75, everyone[5:])
    means = [ask(forecaster(model, *events), END + 8, hours=1).mean for events in (closures, ())]
    assert means[0] == pytest.approx(means[1] / 2, rel=1e-5)


@pytest.mark.parametrize("stations", [("101",), None])
def test_a_closures_zeros_leave_no_trace(model, later, stations):
    data, end = editable(later.data), END + 10 * 24
    closure = event("closure", END, 10 * 24, stations)
    moved = ask(forecaster(model, closure), END, hours=240).mean - ask(Forecaster(model), END, hours=240).mean
    counts = data.history.between(END, end).counts
    counts += np.random.default_rng(0).poisson(moved.clip(min=0))
    counts[:, slice(1) if stations else slice(None)] = 0
    after = ask(forecaster(model, closure, history=data.history), end, hours=72)
    undisturbed = ask(forecaster(model, history=later.data.history), end, hours=72)
    assert (after.doubted_hours, set(after.statuses)) == ([], {"active"})
    assert after.mean.sum((0, 2)) == pytest.approx(undisturbed.mean.sum((0, 2)), rel=0.15)


@pytest.fixture
def observations(tmp_path):
    with closing(Observations(f"sqlite:///{tmp_path / 'observations.sqlite'}")) as opened:
        yield opened


def twin_of(station, **fields):
    """Ten metres away."""
    return {"station_id": "twin", "latitude": station.latitude + 0.00009, "longitude": station.longitude, **fields}


def test_a_new_station_shares_its_neighbours_trips_from_its_opening_date(model, observations):
    tell(observations, model, stations=[twin_of(model.stations[0], opens=at(END + 24))])
    usual, told = (ask(Forecaster(model, seen), END, hours=48) for seen in (None, observations.of(model)))
    assert (told.mean[:24, -1] == 0).all()
    assert told.mean[:24, :-1] == pytest.approx(usual.mean[:24], rel=1e-4)
    assert told.mean[24:].sum((0, 2))[[0, -1]] / usual.mean[24:, 0].sum() == pytest.approx([0.5, 0.5], abs=0.12)
    assert told.system_mean == pytest.approx(told.mean.sum(1), rel=1e-5)
    assert told.system_mean.sum() == pytest.approx(usual.system_mean.sum(), rel=0.01)


def test_a_neighbour_loses_its_trips_once_and_a_station_is_not_waited_for_before_its_date(model, later, observations):
    opens, undisturbed = END + WEEK, forecaster(model, history=later.data.history)
    tell(observations, model, stations=[twin_of(model.stations[0], opens=at(opens))])
    tell(observations, model, counts=count_rows(later.data, END, opens))
    told = Forecaster(model, observations.of(model))
    assert ask(told, opens).statuses[-1] == "new"

    data = editable(later.data)
    counts = data.history.between(opens, opens + WEEK).counts
    counts[:, 0] = np.random.default_rng(0).binomial(counts[:, 0].astype(int), 0.5)
    own, before = (count_rows(one, opens, opens + WEEK) for one in (data, later.data))
    taken = [
        {"time": row["time"], "station_id": "twin"} | {flow: whole[flow] - row[flow] for flow in model.flows}
        for row, whole in zip(own[::12], before[::12], strict=True)
    ]
    tell(observations, model, counts=own + taken)
    after, usual = (ask(one, opens + WEEK, hours=48).mean.sum((0, 2)) for one in (told, undisturbed))
    assert after[[0, -1]] / usual[0] == pytest.approx([0.5, 0.5], abs=0.07)
