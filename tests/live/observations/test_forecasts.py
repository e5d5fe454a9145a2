"""From the database to the next forecast of a real model."""

import random
from datetime import datetime

import numpy as np
import pytest

from bikecast.data.history import FLOWS
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.demand.observed import with_observations
from tests.live.observations.reports import send


@pytest.fixture(scope="module")
def model(trained_store):
    return load(Store(trained_store).read("town"))


@pytest.fixture
def end(town):
    """The hour after the observed ones: 9:00 on the second day after training."""
    return town.data.history.end_hour + 33


@pytest.fixture
def rows(town, end):
    """The counts of a week before, as if they had happened again."""
    history, clock = town.data.history, town.data.system.clock
    return [
        {"time": clock.iso(hour), "station_id": station_id, **dict(zip(FLOWS, counts.tolist(), strict=True))}
        for hour in range(history.end_hour, end)
        for station_id, counts in zip(history.station_ids, history.counts[hour - 168 - history.first_hour], strict=True)
    ]


@pytest.fixture
def forecast_after(model, end, connect, tmp_path_factory):
    """The next six hours' trips in the system, after these requests to a new database and a restart."""

    def forecast(*requests):
        url = f"sqlite:///{tmp_path_factory.mktemp('database')}/observations.sqlite"
        for request in requests:
            send(connect(url), model=model, **request)
        asked = ForecastRequest(start=datetime.fromisoformat(model.system.clock.iso(end)), hours=6)
        return Forecaster(model, connect(url).of(model)).forecast(asked).system_mean.sum()

    return forecast


def scaled(rows, factor, **fields):
    return [row | {flow: round(row[flow] * factor) for flow in FLOWS} | fields for row in rows]


def test_counts_move_the_forecast(forecast_after, rows):
    assert forecast_after({"counts": scaled(rows, 2)}) > 1.2 * forecast_after({"counts": rows})


def test_late_repeated_and_corrected_rows_give_the_forecast_of_clean_ones(forecast_after, rows):
    shuffled = random.Random(0).sample(rows, len(rows))
    parts = scaled(rows[50:150], 9), shuffled[200:], shuffled[:250], shuffled[:10]
    assert forecast_after(*({"counts": part} for part in parts)) == forecast_after({"counts": rows})


def test_complete_hours_stand_for_the_zeros_that_are_left_out(forecast_after, rows):
    busy = [row for row in rows if row["departures"] or row["arrivals"]]
    hours = sorted({row["time"] for row in rows})
    assert forecast_after({"counts": busy, "complete_hours": hours}) == forecast_after({"counts": rows})
    assert forecast_after({"counts": busy}) != forecast_after({"counts": rows})


def test_a_half_finished_hour_does_not_drag_the_forecast_down(forecast_after, rows):
    counts = [*rows[:-12], *scaled(rows[-12:], 0.5)]
    clean, as_of = forecast_after({"counts": rows}), rows[-1]["time"].replace(":00:00", ":30:00")
    error = abs(forecast_after({"counts": counts, "as_of": as_of}) / clean - 1)
    assert error < min(0.04, 1 - forecast_after({"counts": counts}) / clean)


def test_a_closure_is_the_same_as_no_counts(forecast_after, rows):
    closed = scaled(rows[-120:], 0, renting_share=0, returning_share=0)
    without = pytest.approx(forecast_after({"counts": rows[:-120]}), rel=0.01)
    assert forecast_after({"counts": rows[:-120] + closed}) == without


def test_a_gap_or_an_absurd_count_moves_the_forecast_little(forecast_after, rows):
    clean = pytest.approx(forecast_after({"counts": rows}), rel=0.15)
    assert forecast_after({"counts": rows[:100] + rows[300:]}) == clean
    assert forecast_after({"counts": [*rows[:-1], rows[-1] | {"departures": 10**9}]}) == clean


def test_training_takes_in_later_hours_and_shares_but_keeps_its_own_counts(town, model, rows, end, connect, sqlite_url):
    imported, observations = town.data.history, connect(sqlite_url)
    overlap = rows[0] | {"time": model.system.clock.iso(imported.end_hour - 1), "departures": 99, "renting_share": 0.5}
    send(observations, overlap, *rows, model=model)
    history, trained = with_observations(town.data, observations, "town").history, len(imported.counts)
    assert history.end_hour == end
    np.testing.assert_equal(history.counts[:trained], imported.counts)
    np.testing.assert_equal(history.counts[trained:], imported.counts[-168:][:33])
    assert history.shares[trained - 1, 0, 0] == 0.5
