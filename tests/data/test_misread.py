"""Made-up files in real publishers' layouts, each of a kind that is easy to read wrongly without noticing."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from bikecast.errors import InvalidInputError

FILES = Path(__file__).parent / "misread"


@pytest.fixture
def imported(importer):
    def run(name, **options):
        files = sorted((FILES / name).iterdir())
        weather = [path for path in files if path.name in ("weather.csv", "lcd.csv")]
        return importer(*(path for path in files if path not in weather), weather=weather, **options)

    return run


def utc(time):
    return pd.Timestamp(time, tz="UTC")


def test_openweather_is_dry_where_blank_and_gives_wind_in_metres_a_second(imported):
    done = imported("openweather-blank-rain")
    assert done.weather.precipitation_mm.value_counts(dropna=False).to_dict() == {0: 92, 1.5: 4}
    assert set(done.weather.wind_kmh) == {18}
    assert "'wind_speed' in m/s (as OpenWeather writes it)" in done.report
    assert "its blanks are dry hours" in done.report


def test_one_bike_makes_two_trips_within_a_rounded_hour(imported, importer):
    assert imported("hour-rounded-same-bike", timezone="America/Vancouver").counts.departures.sum() == 12
    path = FILES / "hour-rounded-same-bike" / "trips.csv"
    assert importer(path, path, timezone="America/Vancouver").counts.departures.sum() == 12


@pytest.mark.parametrize("name", ["loose-bike-as-station", "id-in-name-column"])
def test_a_name_with_no_id_adds_no_station(imported, name):
    assert list(imported(name).stations.index) == ["1001", "1002", "1003"]


def test_an_id_in_the_name_column_counts_at_its_station(imported):
    assert imported("id-in-name-column").busy("arrivals")["2019-06-14T10:00", "1002"] >= 1


def test_a_winter_in_fahrenheit_is_refused_until_every_unit_is_named(imported):
    with pytest.raises(InvalidInputError, match=r"too warm for the place and season.*--unit temperature_c=F"):
        imported("fahrenheit-winter")
    with pytest.raises(InvalidInputError, match=r"--unit (precipitation_mm|wind_kmh)="):
        imported("fahrenheit-winter", units=["temperature_c=F"])
    weather = imported("fahrenheit-winter", units=["temperature_c=F", "precipitation_mm=in", "wind_kmh=mph"]).weather
    found = weather.temperature_c.mean(), weather.precipitation_mm.max(), weather.wind_kmh.max()
    assert found == pytest.approx((2, 5.08, 16.1), abs=0.05)


def test_weather_codes_need_their_table(imported):
    assert "'weather'" in imported("kaggle-weather-codes").report.split("columns not used")[1]
    with pytest.raises(InvalidInputError, match="--unit condition="):
        imported("kaggle-weather-codes", columns=["condition=weather"])
    done = imported("kaggle-weather-codes", columns=["condition=weather"], units=["condition=uci"])
    assert done.weather.condition.value_counts().to_dict() == {"clear": 24, "cloudy": 24, "light_rain": 48}


def test_the_report_names_unused_columns_and_what_is_missing(imported):
    report = imported("london-unused-temperature", timezone="Europe/London").report
    assert "columns not used (6): 't1', 't2', 'weather_code'" in report
    assert "no temperature" in report
    assert "no rain" in report
    with pytest.raises(InvalidInputError, match="row 4, column 'weather_code': '7' is not a weather code"):
        imported("london-unused-temperature", timezone="Europe/London", columns=["condition=weather_code"])


@pytest.mark.parametrize("zone", [None, "-06:00", "UTC-6", "Etc/GMT+6"])
def test_noaa_is_in_mph_and_standard_time(imported, zone):
    units = ["wind_kmh=mph"] if zone else []
    weather = imported("noaa-lcd", timezone="America/Chicago", weather_timezone=zone, units=units).weather
    first = weather.iloc[0]
    assert first.name == utc("2021-07-13 07:00")
    assert (first.temperature_c, first.wind_kmh) == pytest.approx((17.7, 16.1), abs=0.01)


def test_meteostats_website_exports_local_times(imported, importer):
    rain = imported("meteostat-website").weather.precipitation_mm
    assert list(rain.index[rain > 0]) == [utc("2024-05-07 15:00")]
    folder = shutil.copytree(FILES / "meteostat-website", importer.folder / "cut")
    lines = (folder / "weather.csv").read_text().splitlines(keepends=True)
    (folder / "weather.csv").write_text("".join(lines[:1] + lines[5:]))
    rain = importer(folder).weather.precipitation_mm
    assert list(rain.index[rain > 0]) == [utc("2024-05-07 15:00")]
    with pytest.raises(InvalidInputError, match=r"warmest at 11:00.*--weather-timezone America/New_York"):
        imported("meteostat-website", weather_timezone="UTC")


@pytest.mark.parametrize("current", ["", "time,temperature_2m (°C)\n2024-05-11T19:15,18.0\n\n"])
def test_open_meteos_hourly_section_is_read(importer, current):
    folder = shutil.copytree(FILES / "open-meteo-two-sections", importer.folder / "in")
    above, _, rest = (folder / "weather.csv").read_text(encoding="utf-8").partition("\n\n")
    (folder / "weather.csv").write_text(f"{above}\n\n{current}{rest}", encoding="utf-8")
    for done in (importer(folder), importer(folder / "counts.csv", weather=[folder / "weather.csv"])):
        assert done.weather.temperature_c.count() == 144
        assert done.weather.temperature_c[utc("2024-05-06 00:00")] == 16.6


def test_a_row_at_a_skipped_hour_proves_a_fixed_offset(imported):
    with pytest.raises(InvalidInputError, match=r"row 52.*clocks skip it.*--weather-timezone UTC-07:00"):
        imported("open-meteo-no-preamble", timezone="America/Denver")
    weather = imported("open-meteo-no-preamble", timezone="America/Denver", weather_timezone="UTC-07:00").weather
    assert len(weather) == 120
    assert weather.temperature_c[utc("2026-03-08 09:00")] == 4.8


@pytest.mark.parametrize("encoding", [None, "cp949"])
def test_korean_text(imported, encoding):
    done = imported("cp949", timezone="Asia/Seoul", encoding=encoding)
    assert (done.counts.departures.sum(), len(done.stations)) == (8, 3)
    assert "encoding: cp949" in done.report


def test_chinese_names(imported):
    assert set(imported("big5-names", timezone="Asia/Taipei").stations.index) == {"青葉公園", "白雲市場", "紅橋站"}
    with pytest.raises(InvalidInputError, match="is not text in utf-8; see --encoding"):
        imported("big5-names", timezone="Asia/Taipei", encoding="utf-8")


@pytest.mark.parametrize("name", ["trips.json", "lines.json"])
def test_trips_in_json(importer, name):
    assert importer(FILES / "json-trips" / name, timezone="Europe/Oslo").counts.departures.sum() == 8
