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
