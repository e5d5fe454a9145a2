"""Trips from a station's stock, minute by minute."""

import numpy as np
import pytest
from scipy.special import ive

from benchmarks.inference import drive, inferred_counts, synthetic
from bikecast.dispatch.simulator import Simulator
from bikecast.live.inference import STOCK, UNKNOWN_STOCK, StationStock, _bessel_ratio, infer_trips


def trips_of(changes, **station):
    """Returns an hour's departures, arrivals and known part. From each minute in `changes` on, the stock is that."""
    stock = np.full((1, 61), np.array(StationStock(20, **station), STOCK))
    for minute, state in changes.items():
        stock[0, minute:] = UNKNOWN_STOCK if state is None else StationStock(*np.atleast_1d(state), **station)
    (trips,), (part,) = infer_trips(stock, slice(0, 60))
    return *trips.tolist(), float(part)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, (0, 0, 1), id="nobody came"),
        pytest.param({5: 19, 20: 17, 40: 18}, (3, 1, 1), id="riders, alone and as a pair"),
        pytest.param({5: 19, 30: 7}, (1, 0, 1), id="a van takes twelve"),
        pytest.param({10: 28, 40: 34, 50: 35}, (0, 1, 1), id="two vans bring some"),
        pytest.param({30: 18, 31: 16, 32: 14, 33: 12, 34: 11}, (0, 0, 1), id="a van takes them one by one"),
        pytest.param({10: (19, 1), 30: (20, 0)}, (0, 0, 1), id="a bike breaks and is mended"),
        pytest.param({10: (19, 1), 30: (19, 0)}, (0, 0, 1), id="a broken bike is fetched"),
        pytest.param({10: (20, 1), 30: (19, 0)}, (1, 1, 1), id="one is returned broken, and goes as a rider does"),
        pytest.param({10: None, 20: 19}, (1, 0, 1), id="a short gap"),
        pytest.param({11: None, 40: 18, 50: 17}, (1, 0, 0.5), id="a long gap"),
    ],
)
def test_changes_in_stock(changes, expected):
    assert trips_of(changes) == pytest.approx(expected, abs=0.06)


def test_nobody_rides_from_a_station_that_is_not_renting():
    assert trips_of({5: 19, 20: 20}, renting=False) == (0, 1, 1)


def test_trips_that_cancel_out_are_allowed_for():
    departures, arrivals = np.random.default_rng(0).poisson([[[1.2]], [[0.9]]], (2, 300, 60))
    stock = 500 + np.pad((arrivals - departures).cumsum(axis=1), ((0, 0), (1, 0)))
    assert (departures - arrivals).clip(min=0).sum() < 0.6 * departures.sum()
    assert inferred_counts(stock).sum(axis=(0, 1)) == pytest.approx([departures.sum(), arrivals.sum()], rel=0.06)


@pytest.mark.parametrize(("trips_an_hour", "vans"), [(0.5, 1), (12, 2)])
@pytest.mark.parametrize("bike_by_bike", [False, True])
def test_departures_are_within_15_percent_while_vans_work(trips_an_hour, vans, bike_by_bike):
    data, trips = synthetic(trips_an_hour, days=2, stations=20)
    town = Simulator(data.stations, data.system.clock, data.history.first_hour, trips, vans)
    stock, counts = drive(town, 48, bike_by_bike=bike_by_bike)
    assert town.totals.bikes_moved > 0.1 * counts[..., 0].sum()
    assert inferred_counts(stock)[..., 0].sum() == pytest.approx(counts[..., 0].sum(), rel=0.15)


def test_the_ratio_of_bessel_functions():
    order, x = np.meshgrid(np.arange(20, dtype=np.float32), np.geomspace(0.1, 60, 50, dtype=np.float32))
    np.testing.assert_allclose(
        _bessel_ratio(order, x), ive(order + 1.0, x.astype(float)) / ive(order + 0.0, x.astype(float)), rtol=0.02
    )
