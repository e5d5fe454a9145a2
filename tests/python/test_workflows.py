import numpy as np
import pandas as pd
import pytest

import bikecast
from bikecast.data.simulation import simulate
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.importing import read_data
from tests.conftest import END

ZONE = "America/New_York"


@pytest.fixture(scope="module")
def village():
    return simulate(3, 16, end=END).data


@pytest.fixture(scope="module")
def imported(village, tmp_path_factory):
    history = village.history
    times = pd.date_range(end="2025-06-01T23:00", periods=len(history.counts), freq="h")
    rows = pd.MultiIndex.from_product([times.tz_localize(ZONE), [101, 102, 103]], names=["time", "station_id"])
    return bikecast.import_data(
        pd.DataFrame(history.counts.reshape(-1, 2), rows, ["Out", "arrivals"]),
        str(tmp_path_factory.mktemp("village") / "data"),
        timezone=ZONE,
        weather=pd.DataFrame(history.weather, times, WEATHER_COLUMNS),
        stations=pd.DataFrame({"station_id": [101.0, 102, 103], "capacity": [20, np.nan, 15]}),
        columns={"departures": "Out"},
    )


def test_frames_are_imported_as_they_are(imported, village):
    data = read_data(imported.path)
    assert data.history.first_hour == village.history.first_hour
    np.testing.assert_array_equal(data.history.counts, village.history.counts)
    np.testing.assert_allclose(data.history.weather, village.history.weather, atol=1e-3)
    assert [(s.station_id, s.capacity) for s in data.stations] == [("101", 20), ("102", None), ("103", 15)]


def test_an_import_is_trained_on_and_loaded(imported, tmp_path):
    trained = bikecast.train(imported, "village", store=tmp_path, until=pd.Timestamp("2025-06-01"), effort=0.02)
    assert (trained.version, trained.promoted, trained.objections) == ("1", True, [])
    forecast = bikecast.load("village", store=tmp_path).forecast(start="2025-06-02")
    assert forecast.observed_until == "2025-06-01T00:00:00-04:00"


def test_a_backtest_gives_its_tables_as_frames(imported):
    result = bikecast.backtest(imported, days=np.int64(3), hours=6, effort=0.02)
    assert list(result.to_pandas().index) == ["stations", "system"]
    assert list(result.to_pandas("by_lead").index) == ["1", "2 to 3", "4 to 6"]
    assert result.to_pandas("by_station").wql["102"] == result.to_dict()["by_station"]["102"]["wql"]
    assert result.to_pandas("failed_trips").failed_trips["half full"] >= 0


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda data: bikecast.backtest(data, days=0), "days"),
        (lambda data: bikecast.backtest(data, start_hour=7.5), "start_hour"),
        (lambda data: bikecast.backtest(pd.DataFrame()), "data"),
        (lambda data: bikecast.train(data, "village", until="soon"), "until"),
        (lambda data: bikecast.train(data, "village", seed=-1), "seed"),
        (lambda data: bikecast.import_data([7], data, timezone=ZONE), "files"),
        (lambda data: bikecast.import_data([], data, zone=ZONE), "zone"),
        (lambda data: bikecast.import_data([], data, date_order="ymd"), "date_order"),
    ],
)
def test_a_bad_argument_is_named(imported, call, field):
    with pytest.raises(bikecast.InvalidInputError, match=f"^{field}: "):
        call(imported)
