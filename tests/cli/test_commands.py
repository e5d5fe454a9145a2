import csv
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

import bikecast
from bikecast.cli.main import main
from bikecast.data.folder import write_data_set
from bikecast.live.observations import Observations
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.conftest import END
from tests.demand import at, tell

FORMULA = '=HYPERLINK("x") & Café'


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("BIKECAST_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _quick_training(monkeypatch):
    """The commands have no option for it, and these tests are not about accuracy."""
    monkeypatch.setattr(bikecast, "train", partial(bikecast.train, effort=0.02))
    monkeypatch.setattr(bikecast, "backtest", partial(bikecast.backtest, effort=0.02))


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        assert ended.value.code == 0
        return capsys.readouterr().out

    return run


def refusal(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


@pytest.fixture(scope="module")
def village(tmp_path_factory, town):
    """The town's last three weeks, with a station whose name is a formula."""
    data, folder = town.data, tmp_path_factory.mktemp("village") / "data"
    stations = data.stations[0].model_copy(update={"name": FORMULA}), *data.stations[1:]
    write_data_set(replace(data, stations=stations, history=data.history.between(END - 21 * 24, END)), folder)
    return folder


@pytest.fixture
def forecast(run, trained_store):
    return lambda *options: run("forecast", "town", "--store", trained_store, "--start", "2025-06-02", *options)


def test_a_forecast_is_the_same_as_csv_parquet_and_json(forecast, tmp_path):
    for suffix in ("parquet", "json"):
        forecast("--out", tmp_path / f"out.{suffix}")
    as_csv, as_parquet = pd.read_csv(io.StringIO(forecast())), pd.read_parquet(tmp_path / "out.parquet")
    stations = json.loads((tmp_path / "out.json").read_text())["stations"]
    means = [mean for station in stations for mean in station["arrivals"]["mean"]]
    assert len(means) == 12 * 24
    assert list(as_csv.arrivals_mean) == pytest.approx(means) == list(as_parquet.arrivals_mean)


def test_a_weather_file_moves_the_forecast_and_one_for_other_days_is_refused(forecast, trained_store, tmp_path):
    storm = tmp_path / "storm.csv"
    storm.write_text("time,precipitation_mm\n" + "".join(f"{at(END + hour)},8\n" for hour in range(24)))
    dry, wet = (pd.read_csv(io.StringIO(forecast(*options))) for options in ((), ("--weather", storm)))
    assert wet.departures_mean.sum() < 0.6 * dry.departures_mean.sum()
    assert set(wet.weather) == {"given"}
    inches = tmp_path / "inches.csv"
    inches.write_text("time,wet\n" + "".join(f"{at(END + hour)},{8 / 25.4}\n" for hour in range(24)))
    options = "--weather", inches, "--column", "precipitation_mm=wet", "--unit", "precipitation_mm=in"
    assert list(pd.read_csv(io.StringIO(forecast(*options))).departures_mean) == pytest.approx(
        list(wet.departures_mean)
    )
    arguments = "forecast", "town", "--store", trained_store, "--start", "2025-07-01", "--weather", storm
    assert "storm.csv has no weather for the 24 hours from 2025-07-01" in refusal(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--start", "tomorrow"], "--start: 'tomorrow' is not a time"),
        (["--start", "2025-06-02T07:30"], "not on the hour"),
        (["--out", "forecast.xls"], "must end in one of .csv, .parquet, .json"),
        (["--version", "7"], "town has no version '7'"),
    ],
)
def test_a_mistaken_option_is_named(trained_store, options, cause):
    assert cause in refusal("forecast", "town", "--store", trained_store, *options)


def test_training_takes_observations_and_stops_at_until_and_names_stay_text(run, village, trained_store, tmp_path):
    train = "train", village, "--name", "town", "--store", tmp_path, "--with-observations", "--until", at(END + 1)
    assert "holds no observations for town" in refusal(*train)
    shutil.copytree(trained_store / "town", tmp_path / "town", dirs_exist_ok=True)
    observations = Observations(f"sqlite:///{tmp_path}/observations.sqlite")
    counts = [{"time": at(hour), "station_id": "101", "departures": 1} for hour in (END, END + 1)]
    tell(observations, load(Store(tmp_path).read("town")), counts=counts)
    observations.close()

    assert "weekly mean" in run(*train, "--no-promote")
    assert (Store(tmp_path).current("town"), Store(tmp_path).manifest("town", "2")["data"]["last"]) == ("1", at(END))
    rows = csv.DictReader(io.StringIO(run("forecast", "town", "--store", tmp_path, "--version", "2")))
    assert next(rows)["name"] == f"'{FORMULA}"


def test_a_backtest_prints_its_tables(run, village):
    printed = run("backtest", village, "--days", 3)
    for text in ("3 forecasts of 24 hours", "Hours ahead", "Hour of day", "in 80% band", "weekly-mean targets"):
        assert text in printed


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_does_not_import_torch(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-c", "from bikecast.cli.main import main; main()", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stderr.split()
    assert "typer" in imported
    assert "torch" not in imported


def test_a_refused_version_is_stored_explained_compared_and_can_be_forced(run, trained_store, city, tmp_path):
    shutil.copytree(trained_store / "city", tmp_path / "city")
    fortnight = tmp_path / "fortnight"
    write_data_set(replace(city.data, history=city.data.history.between(END - 14 * 24, END)), fortnight)
    train = "train", fortnight, "--name", "city", "--store", tmp_path
    assert "--until: 'soon' is not a time" in refusal(*train, "--until", "soon")

    assert "version 2 was not made current, because\n  - its data is shorter: 14 days of counts" in refusal(*train)
    assert (Store(tmp_path).versions("city"), Store(tmp_path).current("city")) == (["1", "2"], "1")
    compared = [line.split() for line in run("models", "compare", "city", 1, 2, "--store", tmp_path).splitlines()]
    assert ["days", "of", "counts", "70", "14"] in compared
    assert ["days", "trained", "on", "14", "14"] in compared
    assert "and is current" in run(*train, "--promote")
    assert Store(tmp_path).current("city") == "3"
