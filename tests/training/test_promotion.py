"""Which new versions replace the current one. All data is synthetic, except in the tests that are marked as real."""

import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import bikecast
from bikecast.data.history import WHOLE_SYSTEM, DataSet, History
from bikecast.data.simulation import simulate
from bikecast.importing import read_data
from bikecast.store.store import STARTERS, Store
from bikecast.training.backtest import until
from bikecast.training.demand.fit import fit
from bikecast.training.demand.train import train
from tests.conftest import END
from tests.demand import editable

WEEK = 168
SETS = Path(__file__).parents[3] / "shared" / "bench" / "sets"
real = pytest.mark.skipif(not SETS.is_dir(), reason="needs the real data sets in ../shared")


@pytest.fixture
def store(trained_store, tmp_path):
    for name in ("town", "city"):
        shutil.copytree(trained_store / name, tmp_path / name)
    return Store(tmp_path)


def between(data, first, end):
    return replace(data, history=data.history.between(first, end))


def with_history(data, **arrays):
    return replace(data, history=replace(data.history, **arrays))


def with_stations(data, **fields):
    return replace(data, stations=tuple(station.model_copy(update=fields) for station in data.stations))


def without_weather(data, hours=slice(None)):
    data = editable(data)
    data.history.weather[hours] = np.nan
    return data


def first_stations(data, count):
    history = data.history
    arrays = {"counts": history.counts[:, :count], "shares": history.shares[:, :count]}
    return replace(
        with_history(data, station_ids=history.station_ids[:count], **arrays), stations=data.stations[:count]
    )


def totals(data):
    history = History.unknown(data.history.first_hour, len(data.history.counts), (WHOLE_SYSTEM,))
    history.counts[:, 0], history.weather[:] = data.history.counts.sum(axis=1), data.history.weather
    return DataSet(data.system, (), history)


def test_poorer_data_is_stored_but_not_served_and_each_loss_is_named(store, town):
    data = without_weather(first_stations(between(town.data, END - 5 * WEEK, END - 3 * WEEK), 11))
    data.history.counts[..., 1] = np.nan
    data = replace(with_stations(data, capacity=None), system=data.system.model_copy(update={"holidays": None}))
    trained = train(data, "town", store, effort=0.01)
    assert (trained.promoted, store.versions("town"), store.current("town")) == (False, ["1", "2"], "1")
    expected = [
        "its data is older: it ends on 2025-05-11, not on 2025-06-01",
        "its data is shorter: 14 days of counts, not 70",
        "it has lost the arrivals",
        "it has lost weather: temperature_c, precipitation_mm",
        "it has lost holidays: 2025-01-01, 2025-01-20",
        "it has lost 1 of 12 stations in use: 112",
        "it has lost the capacities of 11 stations",
    ]
    assert [found[: len(start)] for found, start in zip(trained.objections, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("change", "objection"),
    [
        (lambda data: without_weather(data, slice(-WEEK)), "it has lost weather"),
        (lambda data: with_history(data, counts=data.history.counts // 2), "it has lost 50% of the trips"),
        (lambda data: simulate(0, 70, seed=1, end=END).data, "it is for another bike system: it counts other trips"),
        (lambda data: data, "it forecasts worse"),  # because it is hardly trained
    ],
)
def test_a_version_that_looks_complete_is_refused_for_what_is_wrong(store, city, change, objection):
    trained = train(change(city.data), "city", store, effort=0.01, keep_counts=False)
    assert trained.objections[0].startswith(objection)
    assert store.current("city") == "1"


def test_an_export_in_utc_is_refused(store, town):
    shifted = with_history(town.data, first_hour=town.data.history.first_hour + 4)
    assert train(shifted, "town", store, effort=0.01).objections == [
        "its counts are 4 h later on the days that both cover"
    ]


def test_totals_do_not_replace_stations_but_stations_replace_totals(store, town):
    assert "lost 12 of 12 stations" in train(totals(town.data), "town", store, effort=0.01).objections[0]
    train(totals(until(town.data, END - WEEK)), "growing", store, effort=0.05)
    assert train(town.data, "growing", store, effort=0.1).promoted


def test_stations_are_missed_while_the_system_is_shut_for_the_winter(town, tmp_path):
    store, shut = Store(tmp_path), editable(between(town.data, END - 5 * WEEK, END))
    shut.history.counts[-2 * WEEK :] = 0
    train(shut, "town", store, effort=0.01)
    assert "lost 12 of 12 stations" in train(totals(shut), "town", store, effort=0.01).objections[0]


def test_weekly_retraining_passes_with_other_seeds_a_rolling_window_and_more_stations(town, tmp_path):
    store = Store(tmp_path)
    for week, stations in enumerate((9, 9, 12)):
        data = between(first_stations(town.data, stations), END + (week - 8) * WEEK, END + (week - 2) * WEEK)
        trained = train(data, "town", store, seed=week, effort=0.05)
        assert (trained.promoted, trained.objections) == (True, [])
    assert trained.head_to_head.new_loss == pytest.approx(trained.head_to_head.current_loss, rel=0.05)


def test_a_weak_trial_does_not_condemn_the_version(city, tmp_path, monkeypatch):
    store = Store(tmp_path)
    train(until(city.data, END - 3 * WEEK), "city", store, effort=0.1)

    def with_a_blind_trial(data, seed, effort, *others):
        return fit(without_weather(data) if effort < 0.1 else data, seed, effort, *others)

    monkeypatch.setattr("bikecast.training.demand.train.fit", with_a_blind_trial)
    trained = train(city.data, "city", store, seed=1, effort=0.1)
    assert trained.scores["wql"] > 1.3 * trained.head_to_head.current_loss
    assert not trained.head_to_head.is_worse


def test_one_absurd_count_blinds_neither_the_scores_nor_the_comparison(store, city):
    data = editable(city.data)
    data.history.counts[-100, 0, 0] = 999_999
    poor, good = (train(data, "city", store, effort=effort) for effort in (0.01, 0.2))
    assert poor.objections[0].startswith("it forecasts worse")
    assert good.promoted
    assert good.scores["wql"] == pytest.approx(store.manifest("city", "1")["scores"]["wql"], rel=0.05)


def test_a_damaged_current_version_is_judged_by_the_last_good_one(store, city):
    train(city.data, "city", store, effort=0.01, promote=True)
    (store.folder("city", "2") / "model.pt").write_bytes(b"")
    assert "shorter" in train(between(city.data, END - 2 * WEEK, END), "city", store, effort=0.01).objections[0]


def test_neither_kind_of_model_replaces_the_other(store, city):
    shutil.copytree(STARTERS / "starter-book", store.path / "book")
    with pytest.raises(bikecast.InvalidInputError, match="book is a table model"):
        train(city.data, "book", store, promote=True)
    with pytest.raises(bikecast.InvalidInputError, match="city is a demand model"):
        bikecast.train("hour.csv", "city", recipe="book", store=store.path)
    assert (store.versions("book"), store.versions("city")) == (["1"], ["1"])


def test_versions_are_compared_on_days_that_favour_neither(store, town):
    train(until(town.data, END - 2 * WEEK), "town", store, effort=0.01, promote=False)
    train(until(town.data, END - WEEK), "town", store, effort=0.01, promote=False)
    seen = bikecast.compare("town", 1, 2, store=store.path)
    unseen = bikecast.compare("town", 2, 3, data=town.data, store=store.path)
    assert (list(seen.to_pandas().days_seen), seen.days["until"][:10]) == ([21, 21], "2025-05-19")
    assert (list(unseen.to_pandas().days_seen), unseen.days["count"]) == ([0, 0], 7)
    assert seen.to_pandas().wql["1"] < seen.to_pandas().wql["2"]
    assert seen.to_pandas().weekly_mean_wql.nunique() == 1
    assert [lack[:19] for lack in seen.second_lacks] == ["its data is older: ", "its data is shorter"]
    with pytest.raises(bikecast.InvalidInputError, match="the data is of another system"):
        bikecast.compare("town", 1, 2, data=simulate(12, 14, seed=1, end=END).data, store=store.path)


def real_days(name, first, end):
    data = read_data(SETS / name)
    return between(data, *(data.system.clock.hour(datetime.fromisoformat(day)) for day in (first, end)))


@real
def test_manhattan_keeps_its_model_against_old_weatherless_and_foreign_ones(tmp_path):
    store, data = Store(tmp_path), real_days("manhattan", "2018-06-01", "2018-09-08")
    train(until(data, data.history.end_hour - WEEK), "city", store, effort=0.05)
    refused = {
        "older": real_days("manhattan", "2017-02-01", "2017-02-15"),
        "lost weather": without_weather(data),
        "km away": real_days("pittsburgh", "2023-06-01", "2023-06-15"),
    }
    for objection, poorer in refused.items():
        assert objection in train(poorer, "city", store, effort=0.01).objections[0]
    assert train(data, "city", store, seed=1, effort=0.05).promoted


@real
def test_washington_is_retrained_week_after_week_through_a_hurricane(tmp_path):
    store, data = Store(tmp_path), real_days("washington", "2012-06-01", "2012-11-12")
    for weeks_left in (3, 2, 1, 0):
        trained = train(until(data, data.history.end_hour - weeks_left * WEEK), "city", store, weeks_left, effort=0.15)
        assert (trained.promoted, trained.objections) == (True, [])
