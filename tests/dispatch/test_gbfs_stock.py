"""The stock as posted GBFS documents."""

import json
from collections import Counter
from pathlib import Path

import pytest

from bikecast.data import gbfs
from bikecast.errors import InvalidInputError
from tests.dispatch.asking import ask, assert_moves_fit, told_of
from tests.gbfs_feed import VERSIONS, GbfsFeed

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "gbfs"
STOCK = {"101": (0, 20), "102": (17, 1), "103": (5, 9)}


def documents(version="2.3"):
    feed = GbfsFeed(STOCK, version)
    return {"station_status": feed.station_status(), "station_information": feed.station_information()}


def rows(posted, name="station_status"):
    return posted[name]["data"]["stations"]


def held(advice):
    return {s["model_station_id"]: (s["bikes"], s["usable_docks"] - s["bikes"]) for s in advice["stations"]}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_gives_the_advice_of_the_same_stock_as_a_list(forecaster, version):
    listed = [
        {"station_id": name, "bikes": bikes, "capacity": bikes + free, "latitude": 40 + number / 500, "longitude": -76}
        for number, (name, (bikes, free)) in enumerate(STOCK.items())
    ]
    advice, expected = ask(forecaster, **documents(version)), ask(forecaster, stations=listed)
    renamed = {name: {"station_id": f"gbfs-{name}", "name": f"Rue {name}"} for name in STOCK}
    assert advice["stations"] == [station | renamed[station["station_id"]] for station in expected["stations"]]
    assert advice["moves"] == [m | {end: f"gbfs-{m[end]}" for end in ("from", "to")} for m in expected["moves"]]
    assert advice["moves"]


@pytest.mark.parametrize(
    ("status", "information", "reason"),
    [
        ({"is_installed": 0}, {}, "closed"),
        ({"is_renting": False}, {}, "closed"),
        ({"is_returning": "false"}, {}, "closed"),
        ({}, {"is_valet_station": True}, "valet"),
        ({"eightd_active_station_services": [{"id": "x"}]}, {}, "valet"),
        ({"num_docks_available": 9999}, {}, "valet"),
        ({"num_docks_available": None}, {}, "no_docks"),
        ({"num_docks_available": 0}, {}, "no_docks"),
        ({"last_reported": 1_600_000_000}, {}, "silent"),
        ({"num_bikes_available": -1}, {}, "unreadable"),
        ({"num_bikes_available": "many"}, {}, "unreadable"),
        ({}, {"short_name": "elsewhere"}, "unknown"),
    ],
)
def test_one_odd_station_is_skipped_with_its_reason(forecaster, status, information, reason):
    posted = documents()
    rows(posted)[0].update(status)
    rows(posted, "station_information")[0].update(information)
    advice = ask(forecaster, **posted, pending_moves=[{"from": "gbfs-101", "to": "103", "bikes": 1}])
    assert [(row["station_id"], row["reason"]) for row in advice["skipped"]] == [("gbfs-101", reason)]
    assert held(advice) == {"102": (17, 1), "103": (5, 9)}


def test_entries_that_are_repeated_or_no_station_are_skipped(forecaster):
    posted = documents()
    rows(posted).extend([rows(posted)[0], None, {"num_bikes_available": 3}])
    rows(posted, "station_information").append("nonsense")
    advice = ask(forecaster, **posted)
    assert Counter(row["reason"] for row in advice["skipped"]) == {"duplicate": 1, "unreadable": 2}
    assert held(advice) == STOCK


def test_a_gbfs_id_that_is_another_stations_trip_id_does_not_mislead(forecaster):
    posted = documents()
    rows(posted)[0]["station_id"] = rows(posted, "station_information")[0]["station_id"] = 102
    assert held(ask(forecaster, **posted)) == STOCK


def test_status_alone_matches_through_the_models_aliases(forecaster, tmp_path):
    status = documents()["station_status"]
    with pytest.raises(InvalidInputError, match="station_information may hold the other ids"):
        ask(forecaster, station_status=status)
    aliased = told_of(forecaster, [{"station_id": name, "aliases": [f"gbfs-{name}"]} for name in STOCK], tmp_path)
    assert held(ask(aliased, station_status=status)) == STOCK


def test_scooters_are_not_bikes(forecaster):
    posted = documents("3.0")
    rows(posted)[1]["vehicle_types_available"] = [
        {"vehicle_type_id": 1, "count": 12},
        {"vehicle_type_id": 2, "count": 5},
    ]
    types = [
        {"vehicle_type_id": 1, "form_factor": "bicycle"},
        {"vehicle_type_id": 2, "form_factor": "scooter_standing"},
    ]
    assert held(ask(forecaster, **posted, vehicle_types={"data": {"vehicle_types": types}}))["102"] == (12, 1)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published feeds")
@pytest.mark.parametrize(
    ("feed", "trip_id", "advised", "skipped"),
    [
        ("v1_bcycle", "station_id", 37, {}),
        ("v1_citibike_2019", "short_name", 805, {"valet": 21, "closed": 19}),
        ("v1_velib_2024", "stationCode", 1432, {"closed": 53}),
        ("v2.3_divvy_2025", "short_name", 941, {"unknown": 870}),
        ("v2_nextbike", "short_name", 49, {"closed": 1}),
        ("v3_cyclocity", "station_id", 0, {"silent": 115}),
        ("v3_cyclocity 2025-09-25T16:30:00Z", "station_id", 114, {"no_docks": 1}),  # when its stations last reported
    ],
)
def test_published_feeds_give_advice_for_stations_known_by_their_trip_ids(
    forecaster, tmp_path, feed, trip_id, advised, skipped
):
    folder, _, updated = feed.partition(" ")
    posted = {path.stem: json.loads(path.read_bytes()) for path in (PUBLISHED / folder).glob("*.json")}
    posted["station_status"] |= {"last_updated": updated} if updated else {}
    information = rows(posted, "station_information")
    trip_ids = {str(row["station_id"]): row[trip_id].strip() for row in information if trip_id in row}
    system = told_of(forecaster, [{"station_id": name} for name in set(trip_ids.values())], tmp_path)
    advice = ask(system, hours=4, **posted)
    assert (len(advice["stations"]), Counter(row["reason"] for row in advice["skipped"])) == (advised, skipped)
    published = {str(row["station_id"]): row for row in rows(posted)}
    for station in advice["stations"]:
        row = published[station["station_id"]]
        assert station["model_station_id"] == trip_ids[station["station_id"]]
        assert station["bikes"] == row.get("num_vehicles_available", row.get("num_bikes_available"))
        assert station["usable_docks"] == station["bikes"] + row["num_docks_available"]
    assert bool(advice["moves"]) == bool(advised)
    assert_moves_fit(advice)
    assert len(gbfs.read_stations(posted["station_information"])) == len(published)
