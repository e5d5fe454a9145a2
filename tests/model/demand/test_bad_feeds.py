"""What a feed's bad day does to the next forecast: on a synthetic town, and on real counts where they are present."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from bikecast.data.folder import read_data_set
from bikecast.data.history import DataSet
from bikecast.data.hourly_weather import Weather
from bikecast.data.simulation import simulate
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest
from bikecast.training.backtest import ObservedHistory, until
from bikecast.training.demand.observed import with_observations
from tests.demand import editable, fitted, tell

MANHATTAN = Path(__file__).parents[4] / "shared/bench/sets/manhattan"
FLOWS = ("departures", "arrivals")


@dataclass
class City:
    """A model trained until 2018-09-01, and the weeks after."""

    data: DataSet
    model: DemandModel

    def hour(self, day, hour=0, month=9):
        return self.data.system.clock.hour(datetime(2018, month, day, hour))

    def forecast(self, observed, start, hours=24):
        clock, history = self.data.system.clock, self.data.history
        rows = Weather.of(np.arange(history.first_hour, history.end_hour), history.weather).rows(
            clock, start, start + hours
        )
        request = ForecastRequest(start=clock.time(start), hours=hours, weather=tuple(rows))
        return Forecaster(self.model, observed).forecast(request)

    def after(self, first, end, change=None, hours=24, with_weather=True):
        """The forecast from `end`, when `change` was made to the counts from `first` on."""
        history = editable(self.data).history
        if change:
            history.between(first, end).counts[:] = change(history.between(first, end).counts)
        if not with_weather:
            history.between(self.hour(1), end).weather[:] = np.nan
        return self.forecast(ObservedHistory(history), end, hours)

    def rows(self, first, end, rename=str):
        history = self.data.history.between(first, end)
        return [
            {"time": self.time(first + row), "station_id": rename(station), **dict(zip(FLOWS, trips, strict=True))}
            for row, counts in enumerate(history.counts.tolist())
            for station, trips in zip(history.station_ids, counts, strict=True)
            if not np.isnan(trips).any()
        ]

    def time(self, hour):
        return self.data.system.clock.iso(hour)


@pytest.fixture(scope="module", params=["synthetic", "manhattan"])
def city(request):
    if request.param == "synthetic":
        data = simulate(30, 200, seed=3, end=int(datetime(2018, 12, 20).timestamp() // 3600)).data
    elif MANHATTAN.exists():
        data = read_data_set(MANHATTAN)
    else:
        pytest.skip("needs the public data in ../shared")
    return City(data, fitted(until(data, data.system.clock.hour(datetime(2018, 9, 1)))))


@pytest.fixture
def database(tmp_path):
    with closing(Observations(f"sqlite:///{tmp_path}/observations.sqlite")) as observations:
        yield observations


def thinned(share):
    return lambda counts: np.random.default_rng(0).binomial(np.nan_to_num(counts).astype(int), share)


def only(stations):
    return lambda counts: counts * (np.arange(counts.shape[1]) < stations)[:, None]


def trips(forecast):
    return forecast.system_mean[:, 0].sum()


def doubted(forecast):
    return {doubt["time"]: doubt["reason"] for doubt in forecast.doubted_hours}


@pytest.mark.parametrize("with_weather", [True, False], ids=["weather posted", "counts alone"])
@pytest.mark.parametrize(
    ("hours", "change", "reason"),
    [
        pytest.param(2, thinned(0), "too_few", id="two empty hours"),
        pytest.param(5, thinned(0), "too_few", id="five"),
        pytest.param(6, thinned(0), "too_few", id="six"),
        pytest.param(6, only(1), "too_few", id="one station gets through"),
        pytest.param(3, only(14), "too_few", id="half of them do"),
        pytest.param(3, lambda counts: counts * (1, 0), "too_few", id="no arrivals"),
        pytest.param(3, lambda counts: counts * 10, "too_many", id="ten times each"),
        pytest.param(1, lambda counts: counts + 50_000, "too_many", id="absurd everywhere"),
    ],
)
def test_hours_that_cannot_be_true_are_doubted_and_move_no_forecast(city, hours, change, reason, with_weather):
    now = city.hour(20, 16)
    clean, lied_to = (city.after(now - hours, now, one, 4, with_weather) for one in (None, change))
    assert trips(lied_to) == pytest.approx(trips(clean), rel=0.1)
    assert doubted(lied_to) == doubted(clean) | {city.time(hour): reason for hour in range(now - hours, now)}


@pytest.mark.parametrize("with_weather", [True, False], ids=["weather posted", "counts alone"])
def test_a_day_at_a_tenth_does_not_collapse_the_next_but_widens_its_interval(city, with_weather):
    now = city.hour(21)
    clean, lied_to = (city.after(now - 24, now, change, 24, with_weather) for change in (None, thinned(0.1)))
    assert trips(lied_to) == pytest.approx(trips(clean), rel=0.1)
    assert {city.time(hour) for hour in range(now - 17, now - 3)} <= set(doubted(lied_to))
    assert lied_to.system_dispersion[:3].mean() > clean.system_dispersion[:3].mean()


@pytest.mark.parametrize("share", [0.1, 0.2, 0.4])
def test_a_fall_that_lasts_is_followed_within_three_days(city, share):
    now = city.hour(21)
    clean, locked_down = (city.after(now - 72, now, change) for change in (None, thinned(share)))
    assert trips(locked_down) / trips(clean) == pytest.approx(share, rel=0.35)
    assert not doubted(locked_down)


def test_true_weeks_are_not_doubted_whatever_their_weather(city):
    forecaster = Forecaster(city.model, ObservedHistory(city.data.history))
    rain = city.data.history.between(city.hour(1), city.hour(30)).weather[:, 1]
    assert (rain > 1).sum() > 10
    assert forecaster.doubted_hours(city.hour(30)) == ()


def test_a_storm_that_empties_the_streets_is_believed_and_followed(city):
    now, stormy = city.hour(20, 16), City(editable(city.data), city.model)
    stormy.data.history.between(now - 4, now + 2).weather[:, 1] = 6
    expected, followed = (stormy.after(now - 4, now, thinned(share), 2) for share in (0.3, 0.08))
    assert not doubted(followed)
    assert trips(followed) < 0.7 * trips(expected)


@pytest.mark.parametrize("shift", [4, -2])
def test_counts_that_are_shifted_by_hours_are_doubted(city, shift):
    now = city.hour(21)
    moved = city.data.history.between(now - 48 - shift, now - shift).counts
    clean, shifted = city.after(now - 48, now), city.after(now - 48, now, lambda _: moved)
    assert list(doubted(shifted).values()).count("shifted") >= 36
    assert np.abs(shifted.system_mean - clean.system_mean).sum() < 0.15 * clean.system_mean.sum()


def test_after_a_winter_of_zeros_every_station_is_quiet_until_it_has_trips_again(city):
    reopening = city.hour(11, month=11)

    def closed(counts):
        counts[: reopening - city.hour(1)] = 0
        return counts

    after_three_weeks = city.after(city.hour(1), city.hour(22), closed)
    assert trips(after_three_weeks) == pytest.approx(trips(city.after(0, city.hour(22))), rel=0.25)
    winter, usual = city.after(city.hour(1), reopening, closed), city.after(0, reopening)
    assert set(winter.statuses) == {"quiet"}
    assert trips(winter) < 0.01 * trips(usual)
    spring, usual = city.after(city.hour(1), reopening + 24, closed), city.after(0, reopening + 24)
    assert spring.statuses == usual.statuses
    assert trips(spring) == pytest.approx(trips(usual), rel=0.25)


@pytest.fixture
def five_days(city, database):
    """Posts five true days. Gives their end, and the forecast from there."""
    now = city.hour(6)
    tell(database, city.model, counts=city.rows(city.hour(1), now))
    return now, city.forecast(database.of(city.model), now)


@pytest.mark.parametrize("hours_ago", [1, 7, 30])
def test_an_hour_under_other_ids_adds_nothing(city, database, five_days, hours_ago):
    now, clean = five_days
    tell(database, city.model, counts=city.rows(now - hours_ago, now - hours_ago + 1, "dock-{}".format))
    assert trips(city.forecast(database.of(city.model), now)) == pytest.approx(trips(clean), rel=0.01)


def test_announced_stations_are_forecast_but_add_nothing_until_they_open(city, database, five_days):
    now, clean = five_days
    announced = [{"station_id": f"planned-{number}"} for number in range(10)]
    tell(database, city.model, stations=announced)
    soon = city.forecast(database.of(city.model), now)
    assert trips(soon) == pytest.approx(trips(clean), rel=0.001)
    assert set(soon.statuses[-10:]) == {"new"}
    assert soon.mean[:, -10:].mean() == pytest.approx(clean.mean.mean(), rel=0.5)

    tell(database, city.model, counts=city.rows(now, now + 96))
    later = city.forecast(database.of(city.model), now + 96)
    assert set(later.statuses[-10:]) == {"quiet"}
    first_trip = {"time": city.time(now + 95), "station_id": "planned-9", "departures": 3, "arrivals": 2}
    tell(database, city.model, counts=[first_trip])
    opened = city.forecast(database.of(city.model), now + 96)
    assert opened.statuses[-1] == "new"
    assert trips(opened) == pytest.approx(trips(later) + opened.mean[:, -1, 0].sum(), rel=0.001)


def test_a_station_known_only_from_counts_is_new_for_two_weeks(city, database):
    first, last = city.data.stations[0].station_id, city.hour(18)
    rows = city.rows(city.hour(1), last)
    twin = [row | {"station_id": "twin"} for row in rows if row["station_id"] == first]
    tell(database, city.model, counts=rows + twin)
    early, late = (city.forecast(database.of(city.model), hour) for hour in (city.hour(10), last))
    assert [early.statuses[-1], late.statuses[-1]] == ["new", "active"]
    assert late.mean[:, -1].sum() == pytest.approx(late.mean[:, 0].sum(), rel=0.15)


def test_live_rows_do_not_override_the_counts_that_were_trained_on(city, database):
    now = city.hour(1)
    clean = city.forecast(database.of(city.model), now)
    halved = [row | {flow: row[flow] // 2 for flow in FLOWS} for row in city.rows(now - 96, now)]
    tell(database, city.model, counts=halved)
    assert np.array_equal(city.forecast(database.of(city.model), now).mean, clean.mean)


def test_training_takes_neither_doubted_hours_nor_ids_without_evidence(city, database, five_days):
    now, _ = five_days
    lagging = [row | dict.fromkeys(FLOWS, 0) for row in city.rows(now - 10, now - 8)]
    strays = city.rows(now - 30, now - 29, "dock-{}".format)
    tell(database, city.model, counts=lagging + strays, stations=[{"station_id": "planned"}])
    merged = with_observations(until(city.data, city.hour(1)), database, city.model.name, city.model)
    assert merged.stations == city.data.stations
    unknown = np.isnan(merged.history.between(city.hour(1), now).counts).all(axis=(1, 2))
    assert (city.hour(1) + np.flatnonzero(unknown)).tolist() == [now - 10, now - 9]


@pytest.mark.parametrize("wrong", [{"temperature_c": 48}, {"humidity_pct": 0.65}, {"cloud_pct": 0.4}], ids=str)
def test_weather_in_a_wrong_unit_is_refused_as_an_observation_and_named_in_a_forecast(city, database, wrong):
    first, (field,) = city.hour(10, month=11), wrong
    rows = [{"time": city.time(hour), **wrong} for hour in range(first, first + 24)]
    with pytest.raises(InvalidInputError, match=f"{field}: .*; send"):
        tell(database, city.model, weather=rows)
    forecaster = Forecaster(city.model)
    assert forecaster.forecast(ForecastRequest(start=city.time(first), weather=rows)).doubted_inputs == [field]
    assert city.forecast(None, first).doubted_inputs == []
