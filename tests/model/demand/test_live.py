"""What observations do to the next forecast, through a real database."""

import random
from contextlib import ExitStack, closing
from itertools import count

import numpy as np
import pytest

from bikecast.data.simulation import simulate
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.training.backtest import until
from bikecast.training.demand.observed import with_observations
from tests.conftest import END
from tests.demand import ask, at, count_rows, fitted, tell, true_weather

NOW = END - 5 * 24 + 9  # a Wednesday morning
TRAINED_UNTIL = NOW - 10 * 24


@pytest.fixture(scope="module")
def data():
    return simulate(8, 70, seed=1, end=END).data


@pytest.fixture(scope="module")
def model(data):
    return fitted(until(data, TRAINED_UNTIL))


@pytest.fixture
def rows(data):
    return count_rows(data, TRAINED_UNTIL, NOW)


@pytest.fixture
def told(model, data, tmp_path):
    """Gives a new database that was sent the true weather, and then each request."""
    numbers = count()

    def told(*requests):
        observations = stack.enter_context(closing(Observations(f"sqlite:///{tmp_path}/{next(numbers)}.sqlite")))
        for request in ({"weather": true_weather(data, TRAINED_UNTIL, NOW - TRAINED_UNTIL)}, *requests):
            tell(observations, model, **request)
        return observations

    with ExitStack() as stack:
        yield told


@pytest.fixture
def after(told, model, data):
    return lambda *requests: ask(Forecaster(model, told(*requests).of(model)), NOW, weather=true_weather(data, NOW))


@pytest.fixture
def clean(after, rows):
    return after({"counts": rows})


def scaled(rows, factor, which=lambda row: True):
    return [
        row | {flow: round(row[flow] * factor) for flow in ("departures", "arrivals")} if which(row) else row
        for row in rows
    ]


def gain(forecast, clean, station=slice(None)):
    return forecast.mean[:, station].sum() / clean.mean[:, station].sum()


def test_busier_days_raise_the_forecast(after, rows, clean):
    assert gain(after({"counts": scaled(rows, 2)}), clean) == pytest.approx(2, rel=0.1)
    assert clean.observed_until == at(NOW)


def test_a_model_grows_less_sure_as_it_outlives_its_history(model):
    ageing = [
        Forecaster(model).run(ForecastRequest(start=at(hour))).window.features.ageing[0]
        for hour in (TRAINED_UNTIL, END + 10**5)
    ]
    assert ageing == [1, 1.75]


def test_a_busier_station_raises_its_own_forecast_alone(after, rows, clean):
    forecast = after({"counts": scaled(rows, 3, lambda row: row["station_id"] == "101")})
    assert gain(forecast, clean, 0) > 1.7
    assert gain(forecast, clean, slice(1, None)) == pytest.approx(1, abs=0.15)


def test_late_repeated_corrected_and_shuffled_rows_give_the_same_forecast(after, rows, clean):
    shuffled = random.Random(0).sample(rows, len(rows))
    parts = scaled(shuffled[:300], 9), shuffled[500:], shuffled[:700], shuffled[:50]
    assert np.array_equal(after(*({"counts": part} for part in parts)).mean, clean.mean)


def test_omitted_zeros_give_the_same_forecast_once_their_hours_are_called_complete(after, rows, clean):
    listed = [row for row in rows if row["departures"] or row["arrivals"]]
    assert len(listed) < 0.9 * len(rows)
    hours = [at(hour) for hour in range(TRAINED_UNTIL, NOW)]
    assert after({"counts": listed, "complete_hours": hours}).mean == pytest.approx(clean.mean, rel=1e-4)


def test_half_an_hour_of_counts_does_not_drag_the_forecast_down(after, rows, clean):
    thinning = np.random.default_rng(0)
    half = [
        row | {flow: int(thinning.binomial(row[flow], 0.5)) for flow in ("departures", "arrivals")} for row in rows[-8:]
    ]
    forecast = after({"counts": rows[:-8]}, {"counts": half, "as_of": at(NOW - 1).replace(":00:00", ":30:00")})
    assert forecast.mean[:3].sum() == pytest.approx(clean.mean[:3].sum(), rel=0.05)


@pytest.mark.parametrize("shares", [{}, {"renting_share": 0, "returning_share": 0}])
def test_two_shut_days_do_not_drag_it_down_whether_or_not_they_are_marked(after, rows, clean, shares):
    shut = [row | shares for row in scaled(rows[-48 * 8 :], 0)]
    assert gain(after({"counts": rows[: -48 * 8] + shut}), clean) == pytest.approx(1, abs=0.08)


def test_a_stalled_feed_or_a_gap_changes_little(after, rows, clean):
    stalled = after({"counts": rows[: -72 * 8]})
    assert gain(stalled, clean) == pytest.approx(1, abs=0.08)
    assert stalled.observed_until == at(NOW - 72)
    assert gain(after({"counts": rows[:200] + rows[-200:]}), clean) == pytest.approx(1, abs=0.08)


def test_one_absurd_count_changes_little(after, rows, clean):
    forecast = after({"counts": [*rows[:-1], rows[-1] | {"departures": 90_000}]})
    assert gain(forecast, clean) == pytest.approx(1, abs=0.05)
    assert gain(forecast, clean, -1) == pytest.approx(1, abs=0.1)


def test_counts_from_the_start_on_are_not_read(after, data, clean):
    rows = count_rows(data, TRAINED_UNTIL, NOW) + scaled(count_rows(data, NOW, NOW + 48), 7)
    assert np.array_equal(after({"counts": rows}).mean, clean.mean)


def test_a_silent_station_is_marked_and_comes_back_with_its_trips(after, rows, clean):
    silent = scaled(rows, 0, lambda row: row["station_id"] == "103")
    quiet, back = after({"counts": silent}), after({"counts": silent[: -30 * 8] + rows[-30 * 8 :]})
    assert [forecast.statuses[2] for forecast in (clean, quiet, back)] == ["active", "quiet", "active"]
    assert gain(quiet, clean, 2) < 0.01
    assert gain(back, clean, 2) == pytest.approx(1, abs=0.25)


def test_an_announced_station_is_forecast_like_the_one_next_to_it(after, rows, data):
    for position, neighbour in enumerate(data.stations[:3]):
        station = {"station_id": "new", "latitude": neighbour.latitude, "longitude": neighbour.longitude}
        forecast = after({"counts": rows, "stations": [station]})
        assert (forecast.station_ids[-1], forecast.statuses[-1]) == ("new", "new")
        assert np.corrcoef(forecast.mean[:, -1].ravel(), forecast.mean[:, position].ravel())[0, 1] > 0.9


def test_a_station_known_only_by_its_counts_is_forecast_at_their_level(after, rows):
    twin = [row | {"station_id": "twin"} for row in scaled(rows, 3) if row["station_id"] == "101"]
    forecast = after({"counts": rows + twin})
    assert forecast.mean[:, -1].sum() == pytest.approx(3 * forecast.mean[:, 0].sum(), rel=0.25)


def test_training_takes_observed_hours_and_shares_but_keeps_imported_counts(told, data, rows):
    overlap = count_rows(data, TRAINED_UNTIL - 1, TRAINED_UNTIL)[0] | {"departures": 777, "renting_share": 0.5}
    added = [row | {"station_id": "new"} for row in rows[-48 * 8 :: 8]]
    observations = told({"counts": [overlap, *rows, *added]})
    merged = with_observations(until(data, TRAINED_UNTIL), observations, "unsaved")
    assert merged.history.station_ids == (*data.history.station_ids, "new")
    assert np.array_equal(merged.history.counts[:, :-1], until(data, NOW).history.counts)
    assert merged.history.between(TRAINED_UNTIL - 1, NOW).shares[0, 0, 0] == 0.5
    assert np.isnan(merged.history.counts[:-48, -1]).all()
