import inspect
import io
import shutil
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import bikecast
from bikecast.cli.main import main
from bikecast.live.observations import Observations
from bikecast.model.demand.request import ForecastRequest
from tests.conftest import END
from tests.demand import at, count_rows, editable, steady_weather, tell

START = "2025-06-02T00:00"
ZONE = "America/New_York"


def rain(start=START, hours=24, **options):
    return pd.DataFrame({"time": pd.date_range(start, periods=hours, freq="h", **options), "precipitation_mm": 3})


def test_importing_bikecast_is_light_and_gives_every_public_name():
    code = "import sys, bikecast; bikecast.BikecastError; print({'torch', 'pandas', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
    assert [getattr(bikecast, name).__name__ for name in bikecast.__all__] == bikecast.__all__


def test_a_notebook_can_show_the_signature_of_every_public_function():
    public = [getattr(bikecast, name) for name in bikecast.__all__]
    methods = [member for one in public for name, member in inspect.getmembers(one) if name[0] != "_"]
    shown = {str(inspect.signature(one)) for one in [*public, *methods] if inspect.isfunction(one)}
    assert any("pd.DataFrame" in signature for signature in shown)


@pytest.mark.parametrize("name", ["town", "city"])
def test_the_frame_is_the_commands_csv(name, trained_store, capsys):
    with pytest.raises(SystemExit):
        main(["forecast", name, "--store", str(trained_store), "--start", START])
    from_csv = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"station_id": str})
    frame = bikecast.load(name, store=str(trained_store), version=1).forecast(start=START).to_pandas()
    assert str(frame.time.dt.tz) == ZONE
    pd.testing.assert_frame_equal(
        frame.assign(time=frame.time.map(pd.Timestamp.isoformat)), from_csv, check_dtype=False
    )


def test_weather_reads_the_same_however_a_frame_holds_it(predictor):
    request = ForecastRequest(start=START, weather=steady_weather(END, precipitation_mm=3))
    expected = predictor.forecast(request).to_dict()
    assert set(expected["weather"]) == {"given"}
    zoned = rain(tz=ZONE)
    frames = [
        rain(),
        zoned,
        zoned.assign(time=zoned.time.dt.tz_convert("UTC")).set_index("time"),
        rain().set_index("time").rename_axis(None).to_period("h"),
        rain().astype({"time": str, "precipitation_mm": np.float32})[::-1],
        rain().assign(temperature_c=np.nan, condition=None, wind_kmh=pd.NA).convert_dtypes(),
        rain().to_dict("records"),
    ]
    for frame in frames:
        assert predictor.forecast(start=START, weather=frame).to_dict() == expected


def test_a_year_of_local_times_is_read_through_both_clock_changes(predictor):
    year = rain("2025-01-01", 8760)
    repeated = pd.DataFrame({"time": [pd.Timestamp("2025-11-02T01:00")], "precipitation_mm": 0})
    forecast = predictor.forecast(start="2025-11-02", hours=4, weather=pd.concat([year, repeated]))
    assert list(forecast.weather) == ["given"] * 4
    assert list(predictor.forecast(start="2025-11-02", hours=4, weather=year).weather).count("typical") == 1


def test_times_ids_and_numbers_may_be_of_any_usual_type(predictor):
    expected = predictor.forecast(start=START, hours=3, stations=["101"], quantiles=[0.1, 0.3]).to_dict()
    starts = [date(2025, 6, 2), datetime(2025, 6, 2), np.datetime64(START), pd.Timestamp("2025-06-02T04:00Z")]
    stations = [101, np.array([101]), pd.Series([101.0]), {"101"}]
    for start, station in zip(starts, stations, strict=True):
        levels = np.arange(0.1, 0.4, 0.2, np.float32)
        assert (
            predictor.forecast(start=start, hours=np.int64(3), stations=station, quantiles=levels).to_dict() == expected
        )


def test_closures_come_as_objects_or_as_a_frame(predictor):
    closure = {"from": "2025-06-02T07:00", "until": pd.Timestamp("2025-06-02T09:00"), "stations": [101]}
    as_object = bikecast.Closure(from_=closure["from"], until=closure["until"], stations=[101])
    for closures in ([as_object], pd.DataFrame([closure])):
        frame = predictor.forecast(start=START, closures=closures).to_pandas()
        shut = frame[frame.departures_mean == 0]
        assert list(zip(shut.station_id, shut.time.dt.hour, strict=True)) == [("101", 7), ("101", 8)]
    with pytest.raises(bikecast.InvalidInputError, match=r"^until: "):
        bikecast.Closure(from_=START)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"start": "tomorrow"}, "start"),
        ({"start": pd.NaT}, "start"),
        ({"start": "2025-06-02T07:30"}, "start"),
        ({"hours": np.nan}, "hours"),
        ({"hours": 0}, "hours"),
        ({"horizon": 3}, "horizon"),
        ({"stations": [999]}, "stations"),
        ({"weather": 3}, "weather"),
        ({"weather": rain().rename(columns={"precipitation_mm": "rain"})}, "weather.0.rain"),
        ({"weather": rain().drop(columns="time")}, "weather.0.time"),
        ({"weather": rain().assign(temperature_c=np.inf)}, "weather.0.temperature_c"),
        ({"weather": pd.concat([rain(), rain()])}, "weather.24.time"),
        ({"weather": pd.concat([rain(), rain()], axis=1)}, "weather"),
    ],
)
def test_bad_input_is_bikecasts_error_and_names_the_field(predictor, fields, field):
    with pytest.raises(bikecast.InvalidInputError) as raised:
        predictor.forecast(**fields)
    assert raised.value.field == field
    assert str(raised.value).startswith(field)


def test_a_loaded_model_follows_what_the_service_is_sent(trained_store, town, tmp_path):
    shutil.copytree(trained_store / "town", tmp_path / "town")
    predictor = bikecast.load("town", store=tmp_path)
    before = predictor.forecast(start=at(END + 48))
    busier = editable(town.data)
    busier.history.counts[:] *= 1.5
    rows = [
        row | {"time": (datetime.fromisoformat(row["time"]) + pd.Timedelta(days=7)).isoformat()}
        for row in count_rows(busier, END - 168, END - 120)
    ]
    with closing(Observations(f"sqlite:///{tmp_path}/observations.sqlite")) as service:
        tell(service, predictor.model, counts=rows)

    after = predictor.forecast(start=at(END + 48))
    assert (before.observed_until, after.observed_until) == (at(END), at(END + 48))
    assert after.system_mean.sum() > 1.1 * before.system_mean.sum()
    assert after.to_dict() == bikecast.load("town", store=tmp_path).forecast(start=at(END + 48)).to_dict()


def test_advice_takes_a_frame_of_stock_and_its_own_moves_back(predictor):
    stock = pd.DataFrame({"station_id": range(101, 113), "bikes": [0.0, 15.0] * 6, "capacity": [15, np.nan] * 6})
    stock.loc[1::2, "bikes"] = predictor.stations.capacity[1::2]
    advice = predictor.advise(start="2025-06-02T06:00", hours=6, stations=stock.set_index("station_id"))
    assert list(advice.stations.station_id) == [str(number) for number in range(101, 113)]
    assert advice.moves.bikes.sum() > 0
    again = predictor.advise(start="2025-06-02T06:00", hours=6, stations=stock, pending_moves=advice.to_pandas())
    assert again.stations.failures_now_pickups.sum() < advice.stations.failures_now_pickups.sum()
    assert list(again.skipped.columns) == ["station_id", "reason", "detail"]


def test_an_explanations_factors_multiply_to_the_forecast(predictor):
    frame = predictor.explain(start=START, stations=101, weather=rain()).to_pandas()
    forecast = predictor.forecast(start=START, stations=101, weather=rain())
    product = frame.drop(columns=["time", "flow", "mean", "reason"]).prod(axis=1)
    assert list(product) == pytest.approx(forecast.mean[:, 0].T.ravel(), rel=0.01, abs=1e-3)


def test_a_table_model_predicts_and_explains_a_frame(tmp_path, predictor):
    book = bikecast.load("starter-book", store=tmp_path)
    columns = book.model.columns
    row = {column: names[0] for column, names in columns.categories.items()}
    row |= {column: high for column, (_, high) in columns.ranges.items()}
    rows = pd.DataFrame([row, row], index=["a", "b"]).apply(pd.to_numeric)
    predicted, explained = book.predict(rows).to_pandas(), book.explain(rows=rows).to_pandas()
    assert list(predicted.index) == list(explained.index) == ["a", "b"]
    assert list(predicted.prediction) == book.model.predict([row, row])
    assert list(explained.baseline + explained.filter(like="effect_").sum(axis=1)) == pytest.approx(
        list(explained.value), abs=0.01
    )
    with pytest.raises(bikecast.InvalidInputError, match="is a table model"):
        book.forecast()
    with pytest.raises(bikecast.InvalidInputError, match="is a demand model"):
        predictor.predict(rows)


def test_a_forecast_plots_its_mean_after_the_counts(predictor, town):
    forecast = predictor.forecast(start=START)
    traces = {trace.name: trace for trace in forecast.plot(102).data[:4]}
    assert traces["forecast"].y == pytest.approx(forecast.mean[:, 1, 0], abs=1e-3)
    assert list(traces["counted"].y[:48]) == list(town.data.history.counts[-48:, 1, 0])
    shown = forecast._repr_mimebundle_()["application/vnd.plotly.v1+json"]
    assert shown["layout"]["title"]["text"] == "town version 1: the whole system"
    assert "town version 1: the whole system" in forecast._repr_html_()
    with pytest.raises(bikecast.InvalidInputError, match="no station '7'"):
        forecast.plot(7)
