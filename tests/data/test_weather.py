import json
import math
from datetime import datetime, timedelta

import pytest

from bikecast.clock import Clock
from bikecast.errors import InvalidInputError
from bikecast.importing import read_weather
from tests.data.importer import NEW_YORK, rides, table

CLOCK = Clock(NEW_YORK)
ABOVE = "latitude,longitude,utc_offset_seconds,timezone\n40.7,-74.0,-18000,America/New_York\n\n"


@pytest.fixture
def read(importer):
    def rows(content, **options):
        found = read_weather(importer.write("weather", content), CLOCK, **options).rows(CLOCK, 0, 10**7)
        return {row.pop("time").strftime("%H"): pytest.approx(row, abs=0.01) for row in found}

    return rows


def test_open_meteo_keeps_one_offset_and_sums_the_hour_before(read):
    columns = {"temperature_2m": ("°F", 50), "precipitation": ("inch", 0.1), "wind_speed_10m": ("mp/h", 10)}
    expected = {"07": {"precipitation_mm": 2.54}, "08": {"temperature_c": 10, "wind_kmh": 16.09}}
    headers = ",".join(f"{name} ({unit})" for name, (unit, _) in columns.items())
    assert read(f"{ABOVE}time,{headers}\n2024-07-01T07:00,50,0.1,10\n") == expected
    reply = {
        "utc_offset_seconds": -18000,
        "hourly_units": {name: unit for name, (unit, _) in columns.items()},
        "hourly": {"time": ["2024-07-01T07:00"]} | {name: [value] for name, (_, value) in columns.items()},
    }
    assert read(json.dumps(reply)) == expected


def test_meteostat_is_in_utc(read):
    content = "time,temp,dwpt,rhum,prcp,snow,wspd,coco\n2024-07-01 12:00:00,21.5,9,60,0.4,,7.6,7\n"
    now = {"temperature_c": 21.5, "humidity_pct": 60, "wind_kmh": 7.6, "condition": "light_rain"}
    assert read(content) == {"07": {"precipitation_mm": 0.4}, "08": now}


def test_our_own_columns_are_taken_as_they_are(read):
    content = "Time;Temperature_C;precipitation_mm;condition\n"
    content += "13.07.2024 07:00;-1,5;0,2;Heavy rain\n13.07.2024 08:00;;0;Partly Cloudy\n"
    assert read(content) == {
        "07": {"temperature_c": -1.5, "precipitation_mm": 0.2, "condition": "heavy_rain"},
        "08": {"precipitation_mm": 0, "condition": "cloudy"},
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            "time,temperature\n2024-07-01T07:00,88\n",
            r"row 2, column 'temperature': '88' is outside .*--unit temperature_c=F",
        ),
        ("time,temperature_c\n2024-07-01,20\n2024-07-02,21\n2024-07-03,20\n", "one row a day"),
        ("time,pressure\n2024-07-01T07:00,1010\n", "--column temperature_c=HEADER"),
        ('{"daily": {}}', "not an Open-Meteo reply"),
        ("time,temperature_c\n", "has no rows"),
    ],
)
def test_faulty_weather_names_the_cause(read, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(content)


def days_warmest_at(hour):
    times = [datetime(2024, 5, 1) + timedelta(hours=n) for n in range(240)]
    return table(
        [(at, round(15 + 5 * math.cos((at.hour - hour) * math.pi / 12), 1)) for at in times], ["time", "temperature_c"]
    )


def test_weather_in_utc_that_does_not_say_so_stops_the_import(importer):
    trips, path = table(rides("2024-05-02", 3)), importer.write("weather.csv", days_warmest_at(19))
    with pytest.raises(InvalidInputError, match=r"warmest at 19:00.*--weather-timezone UTC"):
        importer(trips, weather=[path])
    in_utc = importer(trips, weather=[path], weather_timezone="UTC").weather.temperature_c["2024-05-03"]
    local = importer(trips, weather=[importer.write("weather.csv", days_warmest_at(15))]).weather.temperature_c[
        "2024-05-03"
    ]
    assert in_utc.tolist() == local.tolist()
    assert local.idxmax().hour == 15


def test_weather_of_another_period_is_an_error(importer):
    with pytest.raises(InvalidInputError, match=r"covers 2024-05-01 .* but the counts cover 2023-05-02"):
        importer(table(rides("2023-05-02", 3)), weather=[importer.write("weather.csv", days_warmest_at(15))])


@pytest.mark.parametrize(
    "time",
    [
        "2024-07-01 12:00:00 +0000 UTC",
        "2024-07-01T08:00:00-04:00[America/New_York]",
        "2024-07-01T12Z",
        "2024-07-01 7:51 AM",
        "1719835200",
        "2024070108",
        "202407010800",
    ],
)
def test_times_as_weather_services_write_them(read, time):
    assert read(f"time,temperature_c\n{time},20\n") == {"08": {"temperature_c": 20}}


def test_a_winds_direction_is_not_its_speed(read):
    content = "time,wind_deg,Wind (°),WINDSPEEDMPH,tmpf\n2024-07-01T07:00,20,20,10,68\n"
    assert read(content) == {"07": {"wind_kmh": 16.09, "temperature_c": 20}}


def test_hours_from_1_to_24_name_their_ends(read):
    content = "date,hour,temperature_c,precipitation_mm\n20240701,23,15,0\n20240701,24,14,2\n"
    assert read(content) == {
        "22": {"precipitation_mm": 0},
        "23": {"temperature_c": 15, "precipitation_mm": 2},
        "00": {"temperature_c": 14},
    }


def test_a_weather_stations_routine_reports_are_taken_with_their_marks(read):
    content = "DATE,HourlyDryBulbTemperature,HourlyPrecipitation,HourlyWindSpeed\n"
    content += "2024-07-01T06:51,68,T,10\n2024-07-01T07:12,70,0.05,5\n2024-07-01T07:51,77s,0.10s,M\n"
    content += "2024-07-01T08:51,77,0.00,0\n2024-07-01T23:59,,,\n"
    assert read(content) == {
        "07": {"precipitation_mm": 0},
        "08": {"temperature_c": 20, "precipitation_mm": 2.54, "wind_kmh": 16.09},
        "09": {"temperature_c": 25, "precipitation_mm": 0},
        "10": {"temperature_c": 25, "wind_kmh": 0},
    }


def test_openweathers_bulk_file_repeats_an_hour_for_each_condition(read):
    content = "dt,dt_iso,temp,wind_speed,rain_1h,snow_1h,weather_main\n"
    content += "".join(f"1719835200,2024-07-01 12:00:00 +0000 UTC,293.15,5,1,0.5,{word}\n" for word in ("Mist", "Rain"))
    with pytest.raises(InvalidInputError, match="--unit temperature_c=F or K"):
        read(content)
    found = read(content, units=["temperature_c=K"], columns=["condition=weather_main"])
    assert found == {"08": {"temperature_c": 20, "wind_kmh": 18, "precipitation_mm": 1.5, "condition": "light_rain"}}


def test_meteostats_older_bulk_files_have_no_header(read):
    found = read("2024-07-01,12,21.5,9,60,0.4,,200,7.6,,1015,,7\n2024-07-01,13,22,9,60,0,,200,7.6,,1015,,1\n")
    assert (found["07"], found["09"].expected["temperature_c"]) == ({"precipitation_mm": 0.4}, 22)


def hourly(header, values, first=datetime(2024, 5, 1)):
    return table([(first + timedelta(hours=n), value) for n, value in enumerate(values)], ["time", header])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (hourly("weather_code (wmo code)", [3, 42]), {}, "'42' is not a weather code of the table wmo"),
        (hourly("wind_speed", [2, 5, 9] * 120), {}, "never reaches 12 km/h.*--unit wind_kmh=m/s"),
        (hourly("precip", [0, 0.01, 0.3] * 60), {}, "never reaches 1.0 mm.*--unit precipitation_mm"),
        (hourly("temp", [24] * 24, datetime(2024, 7, 15)).replace("temp", "temp (F)"), {}, "too cold"),
        ("DATE,HourlyDryBulbTemperature,HourlyWindSpeed\n2024-05-01T07:51,12.2,3.1\n", {}, "is in C.*--unit wind_kmh"),
        (hourly("wind (m/s)", [2]), {"units": ["wind_kmh=mph"]}, "--unit wind_kmh=mph does not fit"),
        (hourly("wind", [2]), {"units": ["wind_kmh=furlongs"]}, "takes km/h, m/s, mph, kn"),
        (hourly("temperature_2m", [9] * 48, datetime(2024, 11, 2)), {}, "change of the clocks.*UTC-05:00"),
        ("time,rain\n2024-07-01T07:00,1\n2024-07-01T07:15,2\n2024-07-01T07:30,0\n", {}, "one row an hour"),
        (days_warmest_at(15).replace(":00,", ":00Z,"), {}, "warmest at 11:00.*look local"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_weather_that_cannot_be_right_as_read_is_refused(read, content, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(content, **options)


def test_a_blank_among_zeros_is_unknown_and_a_column_can_be_left_out(read):
    content = "time,temp,rain,weather_code\n2024-07-01T07:00,9,0,42\n2024-07-01T08:00,9,,42\n"
    found = read(content, columns=["condition="])
    assert found == {"07": {"temperature_c": 9, "precipitation_mm": 0}, "08": {"temperature_c": 9}}


def test_weather_beside_counts_is_checked_for_its_zone(importer):
    content = days_warmest_at(19).replace("\r\n", ",5\r\n").replace("temperature_c,5", "temperature_c,departures")
    with pytest.raises(InvalidInputError, match=r"warmest at 19:00.*--input-timezone UTC"):
        importer(content)
    assert importer(content, input_timezone="UTC").weather.temperature_c["2024-05-03"].idxmax().hour == 15
