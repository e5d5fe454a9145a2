"""Every real file, against totals that pandas works out from columns named here."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from bikecast.clock import Clock
from bikecast.errors import InvalidInputError
from bikecast.importing import read_data, read_stations, read_weather
from tests.data.importer import NEW_YORK

# Positions of start, end and the two stations; where times lack seconds, also of the duration, with its unit.
LAYOUTS = {
    "bergen-2024": (0, 1, 3, 8),
    "chicago-2016": (1, 2, 5, 7),
    "citibike-2016": (1, 2, 3, 7),
    "citibike-2018-saved-by-excel": (1, 2, 3, 7, 0, 1),
    "citibike-2021-01": (1, 2, 3, 7),
    "citibike-2021-03": (2, 3, 5, 7),
    "helsinki-2021": (0, 1, 2, 4),
    "london-2017": (6, 3, 7, 4, 1, 1),
    "london-2018": (6, 3, 7, 4, 1, 1),
    "london-2023": (1, 4, 2, 5, 10, 0.001),
    "los-angeles-2020": (2, 3, 4, 7, 1, 60),
    "mexico-city-2010": (4, 7, 3, 6),
    "minneapolis-2012": (0, 3, 2, 5, 6, 0.001),
    "montreal-2020-no-header": (0, 2, 1, 3),
    "pittsburgh-2016": (1, 2, 5, 7, 4, 1),
    "pittsburgh-2023": (3, 5, 2, 6),
    "washington-2017": (1, 2, 3, 5),
}


def trips_of(rows, start, end, origin, destination, duration=None, unit=1, day_first=False):
    """The trips that are neither false starts nor end before they start."""
    columns = {"start": start, "end": end, "origin": origin, "destination": destination}
    trips = pd.DataFrame({name: rows.iloc[:, position] for name, position in columns.items()})
    for name in ("start", "end"):
        times = pd.to_datetime(trips[name], format="mixed", dayfirst=day_first)
        trips[name] = (times.dt.tz_convert(NEW_YORK).dt.tz_localize(None) if times.dt.tz else times).dt.floor("s")
    elapsed = (trips.end - trips.start).dt.total_seconds()
    seconds = elapsed if duration is None else rows.iloc[:, duration].astype(float) * unit
    return trips[(elapsed >= 0) & ~((seconds < 60) & (trips.origin == trips.destination))]


def by_hour(times, stations):
    return times.groupby([times.dt.strftime("%Y-%m-%dT%H:00"), stations]).size().to_dict()


def assert_counts(done, trips, stations):
    ended = trips[(trips.end < trips.start.max().floor("h") + pd.Timedelta(hours=1)) & trips.destination.isin(stations)]
    began = trips[trips.origin.isin(stations)]
    assert done.busy() == by_hour(began.start, began.origin)
    assert done.busy("arrivals") == by_hour(ended.end, ended.destination)


def test_no_real_layout_is_left_out(real):
    assert {path.stem for path in (real / "trips" / "layouts").iterdir()} == set(LAYOUTS)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(real, importer, name):
    path, day_first = real / "trips" / "layouts" / f"{name}.csv", name.startswith("london")
    rows = pd.read_csv(path, dtype=str, header=None if "no-header" in name else 0, index_col=False)
    if name.startswith("mexico"):
        rows["Fecha_Retiro"] += " " + rows.Hora_Retiro
        rows["Fecha_Arribo"] += " " + rows.Hora_Arribo
    trips = trips_of(rows, *LAYOUTS[name], day_first=day_first)
    done = importer(path, date_order="dmy" if day_first else "mdy")
    assert (done.said("read"), done.said("kept")) == (len(rows), len(trips))
    assert_counts(done, trips, {*trips.origin.dropna(), *trips.destination.dropna()})


def test_citi_bikes_renumbering(real, importer):
    done = importer(*(real / "trips" / "layouts" / f"citibike-2021-{month}.csv" for month in ("01", "03")))
    assert list(done.stations.aliases["JC005"]) == ["3186"]
    assert done.stations.name.is_unique
    assert 2 not in set(done.counts.time.dt.month)


def test_jersey_city(real, importer):
    folder, weather = real / "trips" / "jersey-city-2021", real / "weather" / "open-meteo-new-york-2016-2022.csv"
    months = []
    for path in folder.iterdir():
        with zipfile.ZipFile(path) as archive, archive.open(path.stem) as file:
            months.append(pd.read_csv(file, dtype=str))
    trips = trips_of(pd.concat(months, ignore_index=True), 2, 3, 5, 7)
    done = importer(folder, weather=[weather], weather_timezone="UTC")
    assert (done.said("read"), done.said("kept")) == (162_249, len(trips))
    # A blizzard shut the system for the first two days, but for two trips.
    assert_counts(done, trips[trips.start >= "2021-02-03"], set(trips.origin))
    assert done.stations.latitude.between(40.69, 40.76).all()


def test_citi_bikes_list_adds_no_station_across_the_hudson(real, importer):
    months = sorted((real / "trips" / "jersey-city-2021").iterdir())[:4]
    stations = importer(*months, stations=[real / "gbfs" / "v1_citibike_2019"]).stations
    assert (len(stations), stations.capacity.count()) == (72, 50)
    assert stations.longitude.max() < -74.02


def test_pittsburgh(real, importer):
    folder = real / "trips" / "pittsburgh-xlsx"
    months = [pd.read_excel(path, dtype=str, engine="openpyxl") for path in sorted(folder.glob("*.xlsx"))]
    for rows in months:  # a few trips name their end station without its id
        ids = dict(zip(rows["Start Station Name"], rows["Start Station Id"], strict=True))
        rows["End Station Id"] = rows["End Station Id"].fillna(rows["End Station Name"].map(ids))
    trips = pd.concat(
        [trips_of(rows, 3, 5, 2, 6, *([] if number else [1])) for number, rows in enumerate(months)], ignore_index=True
    )
    done = importer(folder)
    assert (done.said("read"), done.said("kept")) == (34_867, len(trips))
    assert_counts(done, trips, set(trips.origin) - {"1"})  # 1 is "Test-STATION"
    assert done.stations.capacity["2"] == 15


def test_uci(real, importer):
    published, saved = (read_data(real / "hourly" / name) for name in ("hour.csv", "hour-saved-by-excel.csv"))
    imported = read_data(importer(real / "hourly" / "hour-saved-by-excel.csv").folder)
    history = published.history
    assert (np.nansum(history.counts, dtype=float), np.isfinite(history.counts).sum()) == (3_292_679, 17_379)
    assert np.nanmean(history.weather[: 31 * 24, 0]) == pytest.approx(1.3, abs=0.5)
    for other in (saved, imported):
        assert (other.system, other.history.first_hour) == (published.system, history.first_hour)
        np.testing.assert_array_equal(other.history.counts, history.counts)
        np.testing.assert_array_equal(other.history.weather, history.weather)


def test_seoul(real, importer):
    done = importer(real / "hourly" / "SeoulBikeData.csv", timezone="Asia/Seoul")
    assert (done.counts.departures.sum(), len(done.counts)) == (6_172_314, 8760 - 295)
    assert done.weather.loc["2017-12-01 00:00", ["temperature_c", "wind_kmh"]].tolist() == [-5.2, 7.92]


@pytest.mark.parametrize(
    ("name", "above", "rain", "offset", "is_imperial"),
    [
        ("meteostat.csv", 0, 4, 0, False),
        ("open-meteo-imperial.csv", 3, 4, -4, True),
        ("open-meteo-metric.csv", 3, 3, -5, False),
        ("open-meteo-new-york-2016-2022.csv", 0, 2, 0, False),
        ("open-meteo-response.json", None, None, -5, True),
    ],
)
def test_weather(real, name, above, rain, offset, is_imperial):
    path, clock = real / "weather" / name, Clock(NEW_YORK)
    if above is None:
        rows = pd.DataFrame(json.loads(path.read_bytes())["hourly"])
        fallen = rows.rain + rows.showers + rows.snowfall / 7
    else:
        rows = pd.read_csv(path, skiprows=above)
        fallen = rows.iloc[:, rain]
    hours = pd.to_datetime(rows.time).to_numpy("datetime64[h]").astype(int) - offset
    weather = read_weather(path, clock, "UTC" if "new-york" in name else None)
    found = pd.DataFrame(weather.values, weather.hours)
    degrees = (rows.iloc[:, 1] - 32) / 1.8 if is_imperial else rows.iloc[:, 1]
    np.testing.assert_allclose(found[0].reindex(hours), degrees, atol=1e-3)
    np.testing.assert_allclose(found[1].reindex(hours - 1), fallen * (25.4 if is_imperial else 1), atol=1e-3)


def test_the_new_york_weather_is_seen_to_be_in_utc(real):
    with pytest.raises(InvalidInputError, match="--weather-timezone UTC"):
        read_weather(real / "weather" / "open-meteo-new-york-2016-2022.csv", Clock(NEW_YORK))


def test_gbfs_lists(real):
    paths = sorted(real.glob("gbfs/*/station_information.json"))
    assert len(paths) >= 6
    for path in paths:
        rows = json.loads(path.read_bytes())["data"]["stations"]
        stations = read_stations(path)
        assert {station.station_id: (station.latitude, station.capacity) for station in stations} == {
            str(row["station_id"]): (row["lat"] or None, row.get("capacity")) for row in rows
        }
