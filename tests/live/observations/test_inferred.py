"""Inferred counts in the database, beside real ones."""

import numpy as np
import pytest

from bikecast.live.observations import stock_ledger
from tests.live.observations.reports import SEVEN, SYSTEM, TOWN, at, cells, count, everything, minute, send, stock, trip

# Two riders leave in the first hour, one of them in its last minutes, and one in the second.
BIKES = {0: 9, 10: 9, 20: 8, 30: 8, 45: 8, 59: 8, 60: 7, 75: 6, 90: 6}
INFERRED = {(SEVEN, "128"): (2, 0), (SEVEN + 1, "128"): (1, 0)}


def sample_all(observations, station_id="128", later=0):
    for minutes, bikes in BIKES.items():
        stock(observations, later + minutes, bikes, station_id)


def marked(observations):
    history = everything(observations)
    places = [] if history.inferred is None else np.argwhere(history.inferred.any(axis=-1)).tolist()
    return {(history.first_hour + row, history.station_ids[column]) for row, column in places}


def test_samples_count_once_from_any_worker_in_any_order(connect, url):
    workers, order = (connect(url), connect(url)), np.random.default_rng(0).permutation(2 * list(BIKES)).tolist()
    for turn, minutes in enumerate(order):
        stock(workers[turn % 2], minutes, BIKES[minutes])
    stock(workers[0], 20.5, 8)
    stock(workers[0], 20.2, 6)  # the minute has a later sample
    restarted = connect(url)
    assert (cells(restarted), marked(restarted)) == (INFERRED, set(INFERRED))
    assert cells(restarted, "shares") == {(SEVEN, "128"): (1, 1), (SEVEN + 1, "128"): (0.5, 0.5)}
    _, finished = restarted.finished("town", 0, 10**7, TOWN.identity)
    np.testing.assert_equal(finished.counts[:, 1, 0], [2, np.nan])


@pytest.mark.parametrize("real_first", [False, True])
@pytest.mark.parametrize(
    ("real", "expected", "still_inferred"),
    [
        ({"counts": [count(departures=5)]}, {"128": (5, None), "094": (2, 0)}, {"094"}),
        ({"counts": [count(departures=5)], "complete_hours": [at(SEVEN)]}, {"128": (5, None)}, set()),
        ({"trips": [trip("a", 5, 20)], "trips_until": minute(60)}, {"128": (1, 0), "094": (0, 1)}, set()),
    ],
)
def test_real_counts_win(observations, real_first, real, expected, still_inferred):
    steps = [lambda: [sample_all(observations, name) for name in ("094", "128")], lambda: send(observations, **real)]
    for step in steps[::-1] if real_first else steps:
        step()
    assert {name: counts for (hour, name), counts in cells(observations).items() if hour == SEVEN} == expected
    assert {name for hour, name in marked(observations) if hour == SEVEN} == still_inferred
    assert cells(observations)[SEVEN + 1, "128"] == (1, 0)


def test_nothing_is_inferred_until_two_days_after_a_system_was_last_sent_its_counts(observations):
    send(observations, *(count(hour, departures=3) for hour in range(SEVEN - 48, SEVEN - 24)))
    sample_all(observations)
    assert (marked(observations), observations.of(TOWN).latest_hour(10**7)) == (set(), SEVEN - 25)
    sample_all(observations, later=24 * 60)
    assert marked(observations) == {(SEVEN + 24, "128"), (SEVEN + 25, "128")}


@pytest.mark.parametrize("station", [None, "128"])
def test_a_later_sample_does_not_bring_deleted_counts_back(observations, station):
    sample_all(observations)
    observations.delete(TOWN, until=SYSTEM.clock.time(SEVEN + 1), station=station)
    stock(observations, 61, 7)
    assert cells(observations) == {(SEVEN + 1, "128"): (1, 0)}


def test_old_samples_are_forgotten_and_a_straggler_does_not_spoil_their_hour(observations, monkeypatch):
    sample_all(observations)
    with monkeypatch.context() as patch:
        patch.setattr(stock_ledger, "KEPT_DAYS", -1)
        stock(observations, 30, 8)
    stock(observations, 31, 8)
    assert cells(observations) == INFERRED
    with observations.reading(TOWN) as scope:
        assert [row.hour for row in scope.connection.execute(stock_ledger.STOCK_HOURS.select())] == [SEVEN]
