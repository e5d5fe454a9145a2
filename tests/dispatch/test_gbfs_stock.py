"""The stock as it is read from GBFS documents and from a list."""

import csv
import json
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from bikecast.data import gbfs
from bikecast.data.system import Station, System
from bikecast.dispatch.stock import read_stock
from bikecast.dispatch.stock_request import StockFields
from bikecast.errors import InvalidInputError
from tests.gbfs_feed import VERSIONS, GbfsFeed

SHARED = Path(__file__).parents[3] / "shared"
PUBLISHED = SHARED / "data" / "gbfs"
MANHATTAN = SHARED / "bench" / "sets" / "manhattan" / "stations.csv"
STOCK = {"101": (0, 20), "102": (17, 1), "103": (5, 9)}
TOWN = {str(101 + number): (5, 9) for number in range(12)}
HOUR, DAY = 3600, 86400
SYSTEM = System(timezone="UTC")
TYPES = {
    "data": {
        "vehicle_types": [
            {"vehicle_type_id": "pedal", "form_factor": "bicycle", "propulsion_type": "human"},
            {"vehicle_type_id": "e", "form_factor": "bicycle", "propulsion_type": "electric_assist"}
            | {"max_range_meters": 60_000},
            {"vehicle_type_id": "scooter", "form_factor": "scooter_standing", "propulsion_type": "electric"},
        ]
    }
}


def documents(stock=STOCK, version="2.3", **settings):
    feed = GbfsFeed(stock, version)
    vars(feed).update(settings)
    return {"station_status": feed.station_status(), "station_information": feed.station_information()}


def rows(posted, name="station_status"):
    return posted[name]["data"]["stations"]


def stations(ids=STOCK, placed=True):
    """Stations where GbfsFeed puts them."""
    return [
        Station(station_id=name, **{"latitude": 40 + number / 500, "longitude": -76} if placed else {})
        for number, name in enumerate(ids)
    ]


def read(posted, known=None, start=None, system=SYSTEM):
    return read_stock(StockFields.model_validate(posted), system, known or stations(), start or time.time())


def held(stock):
    return [(station.bikes, station.docks - station.bikes) for station in stock.stations]


def skipped(stock):
    return [(station.station_id, station.reason) for station in stock.skipped]


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_gives_the_same_stock(version):
    stock = read(documents(version=version))
    assert (held(stock), stock.skipped, stock.shut) == ([*STOCK.values()], [], False)
    second = stock.stations[1]
    assert (second.station_id, second.column, second.name, second.position) == ("gbfs-102", 1, "Rue 102", (40.002, -76))


@pytest.mark.parametrize(
    ("status", "information", "reason"),
    [
        ({"is_installed": 0}, {}, "closed"),
        ({"is_renting": False}, {}, "closed"),
        ({"is_returning": "false"}, {}, "closed"),
        ({}, {"is_valet_station": True}, "valet"),
        ({"eightd_active_station_services": [{"id": "x"}]}, {}, "valet"),
        ({"num_docks_available": 9999}, {}, "valet"),
        ({"num_docks_available": 0}, {}, "no_docks"),
        ({"last_reported": time.time() - 2 * DAY}, {}, "silent"),
        ({"num_bikes_available": -1}, {}, "unreadable"),
        ({"num_bikes_available": "many"}, {}, "unreadable"),
        ({}, {"lat": 40.2}, "elsewhere"),
    ],
)
def test_one_odd_station_is_skipped_with_its_reason(status, information, reason):
    posted = documents()
    rows(posted)[0].update(status)
    rows(posted, "station_information")[0].update(information)
    stock = read(posted)
    assert (skipped(stock), held(stock)) == ([("gbfs-101", reason)], [(17, 1), (5, 9)])


def test_entries_that_are_repeated_or_no_station_are_skipped():
    posted = documents()
    rows(posted).extend([rows(posted)[0], None, {"num_bikes_available": 3}])
    rows(posted, "station_information").append("nonsense")
    stock = read(posted)
    assert Counter(station.reason for station in stock.skipped) == {"duplicate": 1, "unreadable": 2}
    assert held(stock) == [*STOCK.values()]


def test_stations_that_only_one_side_has_are_listed():
    listed = [{"station_id": name, "bikes": 1, "capacity": 9} for name in ("101", "102", "999")]
    assert skipped(read({"stations": listed})) == [("999", "unknown"), ("103", "missing")]
    posted = documents({"101": (1, 1), "102": (1, 1), "999": (1, 1)})
    assert skipped(read(posted)) == [("gbfs-999", "unknown"), ("103", "missing")]


def test_a_gbfs_id_that_is_another_stations_trip_id_does_not_mislead():
    posted = documents()
    rows(posted)[0]["station_id"] = rows(posted, "station_information")[0]["station_id"] = 102
    assert [station.column for station in read(posted).stations] == [0, 1, 2]


def test_status_alone_matches_through_the_models_aliases():
    posted = {"station_status": documents()["station_status"]}
    with pytest.raises(InvalidInputError, match="station_information may hold the other ids"):
        read(posted)
    aliased = [Station(station_id=name, aliases=[f"gbfs-{name}"]) for name in STOCK]
    assert held(read(posted, aliased)) == [*STOCK.values()]


def test_scooters_are_not_bikes_and_their_docks_take_none():
    posted = documents(version="3.0") | {"vehicle_types": TYPES}
    rows(posted)[1]["vehicle_types_available"] = [
        {"vehicle_type_id": "pedal", "count": 12},
        {"vehicle_type_id": "scooter", "count": 5},
    ]
    rows(posted)[0]["vehicle_docks_available"] = [{"vehicle_type_ids": ["scooter"], "count": 20}]
    rows(posted)[2]["vehicle_docks_available"] = [
        {"vehicle_type_ids": ["scooter"], "count": 6},
        {"vehicle_type_ids": ["scooter", "e"], "count": 3},
    ]
    stock = read(posted)
    assert (held(stock), skipped(stock)) == ([(12, 1), (5, 3)], [("gbfs-101", "no_docks")])


@pytest.mark.parametrize(
    ("docks", "information", "free"),
    [
        (0, {"is_virtual_station": True}, None),
        (None, {"is_virtual_station": True}, None),
        (9999, {"is_virtual_station": True}, None),
        (None, {}, None),
        (None, {"is_virtual_station": True, "capacity": 8}, 3),
        (0, {"is_virtual_station": True, "capacity": 8}, 3),
        (None, {"is_virtual_station": True, "capacity": 4}, 0),
        (2, {"is_virtual_station": True, "capacity": 8}, 2),
        (0, {"capacity": 8}, 0),
        (-2, {"capacity": 3}, 0),
    ],
)
def test_a_virtual_station_is_limited_by_its_capacity_or_not_at_all(docks, information, free):
    posted = documents()
    rows(posted)[2]["num_docks_available"] = docks
    rows(posted, "station_information")[2].update({"capacity": None} | information)
    station = read(posted).stations[2]
    assert (station.bikes, None if station.unlimited else station.docks - 5) == (5, free)


def test_no_station_is_full_where_returns_are_taken_beside_the_rack():
    overfull = {"stations": [{"station_id": "101", "bikes": 14, "capacity": 9}, {"station_id": "102", "bikes": 0}]}
    with pytest.raises(InvalidInputError, match="returns_when_full"):
        read(overfull)
    for posted in (overfull, documents({"101": (14, 0), "102": (0, 0)})):
        stock = read(posted | {"returns_when_full": True})
        assert [(station.bikes, station.unlimited) for station in stock.stations] == [(14, True), (0, True)]
        assert all(station.docks > station.bikes for station in stock.stations)


@pytest.mark.parametrize(("version", "field"), [("2.3", "num_bikes_disabled"), ("3.0", "num_vehicles_disabled")])
def test_broken_bikes_fill_docks_in_gbfs_and_in_a_list(version, field):
    posted = documents({"101": (5, 2), "102": (0, 0)}, version)
    for row in rows(posted):
        row[field] = 35
    listed = [
        {"station_id": "101", "bikes": 5, "capacity": 42, "unusable_bikes": 35},
        {"station_id": "102", "bikes": 0, "capacity": 35, "unusable_bikes": 35},
    ]
    for stock in (read(posted), read({"stations": listed})):
        assert [(s.bikes, s.docks, s.broken, s.flat) for s in stock.stations] == [(5, 7, 35, 0), (0, 0, 35, 0)]


def test_a_lists_flat_batteries_are_among_its_unusable_bikes():
    row = {"station_id": "101", "bikes": 5, "capacity": 20, "unusable_bikes": 4, "flat_batteries": 3}
    (station,) = read({"stations": [row]}).stations
    assert (station.bikes, station.docks, station.broken, station.flat) == (5, 16, 1, 3)
    with pytest.raises(ValueError, match="among unusable_bikes"):
        read({"stations": [row | {"flat_batteries": 5}]})


@pytest.mark.parametrize(("document", "key"), [("vehicle_status", "vehicles"), ("free_bike_status", "bikes")])
@pytest.mark.parametrize(
    ("vehicle", "charging", "bikes_broken_flat"),
    [
        ({"current_fuel_percent": 0.05}, False, (4, 2, 1)),
        ({"current_range_meters": 8000}, False, (4, 2, 1)),
        ({"current_fuel_percent": 0.0, "is_disabled": True}, False, (5, 1, 1)),
        ({"current_fuel_percent": 0.9, "is_disabled": True}, False, (5, 2, 0)),
        ({"current_fuel_percent": 0.9, "current_range_meters": 0}, False, (5, 2, 0)),
        ({"current_fuel_percent": 45, "current_range_meters": 27_000}, False, (5, 2, 0)),
        ({"current_fuel_percent": 0.05, "is_reserved": True}, False, (5, 2, 0)),
        ({"current_fuel_percent": 0.05, "station_id": None}, False, (5, 2, 0)),
        ({"current_range_meters": 0, "vehicle_type_id": "pedal"}, False, (5, 2, 0)),
        ({"current_fuel_percent": 0.05, "vehicle_type_id": "scooter", "is_disabled": True}, False, (5, 1, 0)),
        ({"current_fuel_percent": 0.05}, True, (5, 2, 0)),
        ({"current_fuel_percent": 0.05, "is_disabled": True}, True, (5, 1, 0)),
    ],
)
def test_flat_batteries_are_told_from_broken_bikes(document, key, vehicle, charging, bikes_broken_flat):
    vehicles = [{"station_id": "gbfs-103", "vehicle_type_id": "e"} | vehicle]
    posted = documents() | {"vehicle_types": TYPES, document: {"data": {key: vehicles}}}
    rows(posted)[2]["num_bikes_disabled"] = 2
    rows(posted, "station_information")[2]["is_charging_station"] = charging
    station = read(posted).stations[2]
    assert (station.bikes, station.broken, station.flat) == bikes_broken_flat
    assert station.docks == station.bikes + 9


def test_without_vehicle_types_only_a_type_that_shows_a_charge_can_be_flat():
    ranges = [("a", 0), ("a", 0), ("b", 0), ("b", 3000), ("b", 30_000)]
    vehicles = [{"station_id": "gbfs-103", "vehicle_type_id": kind, "current_range_meters": m} for kind, m in ranges]
    assert read(documents() | {"vehicle_status": {"data": {"vehicles": vehicles}}}).stations[2].flat == 2


@pytest.mark.parametrize("returning", [True, False])
def test_a_system_that_is_shut_keeps_its_counts_but_not_its_removed_stations(returning):
    posted = documents(TOWN)
    for row in rows(posted)[1:]:  # one station rents all night
        row.update(is_renting=False, is_returning=returning)
    rows(posted)[1]["is_installed"] = False
    stock = read(posted, stations(TOWN))
    assert (stock.shut, held(stock), skipped(stock)) == (True, [(5, 9)] * 11, [("gbfs-102", "closed")])


def test_a_station_that_alone_takes_no_returns_at_night_is_closed():
    posted = documents(TOWN)
    for number, row in enumerate(rows(posted)):
        row.update(is_renting=False, is_returning=number > 0)
    assert skipped(read(posted, stations(TOWN))) == [("gbfs-101", "closed")]


def test_silence_means_little_where_stations_report_on_a_change():
    posted = documents(TOWN)
    for row, days in zip(rows(posted), [0, 0.01, 0.2, 0.5, 1, 2, 3, 5, 9, 20, 60, 800], strict=True):
        row["last_reported"] -= days * DAY
    assert skipped(read(posted, stations(TOWN))) == [("gbfs-112", "silent")]


@pytest.mark.parametrize("straggler", [0, -5 * HOUR, 3 * DAY])
def test_the_stocks_age_is_that_of_the_reports_whatever_one_of_them_says(straggler):
    posted = documents(TOWN, silence=2 * HOUR)
    rows(posted)[0]["last_reported"] = time.time() - straggler
    assert read(posted, stations(TOWN)).as_of.timestamp() == pytest.approx(time.time() - 2 * HOUR, abs=60)


def test_reports_that_carry_no_time_are_as_old_as_the_header():
    posted = documents(age=HOUR)
    for row in rows(posted):
        row["last_reported"] = None
    assert read(posted).as_of.timestamp() == posted["station_status"]["last_updated"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"age": 3000 * DAY}, "3,000 days earlier"),
        ({"silence": 26 * DAY}, "26 days earlier"),
        ({"silence": 5 * HOUR}, "5.0 hours earlier"),
        ({"age": -5 * HOUR}, "5.0 hours later"),
        ({"silence": -5 * HOUR}, "5.0 hours later"),
    ],
)
def test_a_document_of_another_time_is_not_the_stock_now(settings, cause):
    with pytest.raises(InvalidInputError, match=cause) as error:
        read(documents(**settings))
    assert error.value.field == "station_status"


def test_a_document_serves_for_its_own_time_and_the_next_morning():
    assert held(read(documents(age=3000 * DAY), start=time.time() - 3000 * DAY)) == [*STOCK.values()]
    assert held(read(documents(), start=time.time() + 10 * HOUR)) == [*STOCK.values()]
    with pytest.raises(InvalidInputError, match="not the stock at start"):
        read(documents(), start=time.time() + DAY)


def test_a_few_chance_matches_do_not_make_a_stock_this_systems():
    foreign = {"101": (1, 1), "105": (1, 1)} | {f"x{number}": (1, 1) for number in range(50)}
    listed = [{"station_id": name, "bikes": 1, "capacity": 2} for name in foreign]
    for posted in (documents(foreign), {"stations": listed}):
        with pytest.raises(InvalidInputError, match="only 2 of 52 stations match"):
            read(posted, stations(TOWN, placed=False))
    # A small district of a large feed, and stations whose positions prove them right
    assert len(read(documents(TOWN | foreign), stations(TOWN, placed=False)).stations) == 12
    assert len(read(documents(foreign), stations(TOWN)).stations) == 2


def test_the_same_ids_in_another_city_are_refused():
    north = [station.model_copy(update={"latitude": station.latitude + 0.2}) for station in stations()]
    listed = [station.model_dump(include={"station_id", "latitude", "longitude"}) | {"bikes": 1} for station in north]
    for posted, known in ((documents(), north), ({"stations": listed}, stations())):
        with pytest.raises(InvalidInputError, match=r"another system's stock.* 22 km"):
            read(posted, known)
    with pytest.raises(InvalidInputError, match="another system's stock"):
        read(documents(), stations(placed=False), system=System(timezone="UTC", latitude=59.9, longitude=10.7))


def published(folder):
    """A real pair of documents, and the time of its stations' last reports."""
    posted = {path.stem: json.loads(path.read_bytes()) for path in (PUBLISHED / folder).glob("*.json")}
    return posted, gbfs.read_status(**posted).as_of.timestamp()


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published feeds")
@pytest.mark.parametrize(
    ("folder", "trip_id", "advised", "reasons"),
    [
        ("v1_bcycle", "station_id", 37, {}),
        ("v1_citibike_2019", "short_name", 805, {"valet": 21, "closed": 19}),
        ("v1_velib_2024", "stationCode", 1432, {"closed": 53}),
        ("v2.3_divvy_2025", "short_name", 941, {"unknown": 870}),
        ("v2_nextbike", "short_name", 49, {"closed": 1}),
        ("v3_cyclocity", "station_id", 114, {"no_docks": 1}),
    ],
)
def test_published_feeds_give_the_stock_of_stations_known_by_their_trip_ids(folder, trip_id, advised, reasons):
    posted, reported = published(folder)
    trip_ids = {str(r["station_id"]): r[trip_id].strip() for r in rows(posted, "station_information") if trip_id in r}
    known = stations(set(trip_ids.values()), placed=False)
    stock = read(posted, known, reported)
    assert (len(stock.stations), Counter(station.reason for station in stock.skipped)) == (advised, reasons)
    by_id = {str(row["station_id"]): row for row in rows(posted)}
    for station in stock.stations:
        row = by_id[station.station_id]
        assert known[station.column].station_id == trip_ids[station.station_id]
        assert station.bikes == row.get("num_vehicles_available", row.get("num_bikes_available"))
        assert station.broken == row.get("num_bikes_disabled", 0)
        assert station.unlimited or station.docks == station.bikes + row["num_docks_available"]
    assert len(gbfs.read_stations(posted["station_information"])) == len(by_id)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published feeds")
def test_dublins_fresh_header_does_not_hide_reports_of_a_month_before():
    posted, _ = published("v3_cyclocity")
    updated = datetime.fromisoformat(posted["station_status"]["last_updated"]).timestamp()
    with pytest.raises(InvalidInputError, match="2025-09-25"):
        read(posted, gbfs.read_stations(posted["station_information"]), updated)


@pytest.mark.skipif(not MANHATTAN.exists(), reason="needs Manhattan's stations and the published feeds")
@pytest.mark.parametrize("with_information", [True, False])
@pytest.mark.parametrize("folder", ["v1_bcycle", "v1_velib_2024", "v2.3_divvy_2025", "v2_nextbike", "v3_cyclocity"])
def test_other_cities_feeds_are_not_manhattans_stock(folder, with_information):
    with MANHATTAN.open(encoding="utf-8") as file:
        known = [
            Station(station_id=row["station_id"], latitude=row["latitude"] or None, longitude=row["longitude"] or None)
            for row in csv.DictReader(file)
        ]
    own, reported = published("v1_citibike_2019")
    assert len(read(own, known, reported).stations) > 0.8 * len(known)
    posted, reported = published(folder)
    with pytest.raises(InvalidInputError, match=r"another system's stock|no station matches"):
        read(posted if with_information else {"station_status": posted["station_status"]}, known, reported)
