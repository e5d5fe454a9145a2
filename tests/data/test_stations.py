import json

import pytest

from bikecast.errors import InvalidInputError
from tests.data.importer import HEADERS, rides, table

HUB = ("100", "Hub")


def month(first, *stations, days=10):
    """Each station is an id, a name, and perhaps a latitude."""
    rows = [(*row, *(station[2:] or [""]), -74) for station in stations for row in rides(first, days, station[:2], HUB)]
    return table(rows, [*HEADERS, "start_lat", "start_lng"])


def aliases(done):
    return {station: list(others) for station, others in done.stations.aliases.items() if len(others)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("3186", "Grove St PATH", 40.7195), ("JC005", "Grove St PATH", 40.7196)),
        (("3186", "Grove St & 1st"), ("JC005", "GROVE ST and 1st")),
        (("3186", "Grove Street", 40.7195), ("JC005", "PATH station", 40.7196)),
    ],
)
def test_a_renumbered_station_has_one_history_under_its_new_id(importer, before, after):
    done = importer(month("2021-01-22", before), month("2021-02-01", after))
    assert done.totals() == {"JC005": 320}
    assert aliases(done) == {"JC005": ["3186"]}
    assert done.stations.name["JC005"] == after[1]


def test_stations_that_swap_numbers_keep_their_histories(importer):
    done = importer(
        month("2021-01-22", ("1", "Alder")),
        month("2021-01-27", ("2", "Birch"), days=5),
        month("2021-02-01", ("2", "Alder"), ("1", "Birch")),
    )
    assert done.totals() == {"2": 320, "1": 240}
    assert aliases(done) == {}


@pytest.mark.parametrize(
    "files",
    [
        [month("2021-01-22", ("7", "Main St", 40.7), ("8", "Main St", 40.7001))],
        [month("2021-01-22", ("7", "Main St", 40.7)), month("2021-02-01", ("8", "Main St", 40.75))],
        [month("2021-01-22", ("094", ""), ("94", ""))],
        [month("2021-01-22", ("5379.1", "Alder"), ("5379.10", "Birch"))],
        [month("2021-01-22", ("7", "Alder", 40.7)), month("2021-02-01", ("7", "Birch", 40.8))],
    ],
    ids=["side by side", "far apart", "a leading zero", "a trailing zero", "an id reused"],
)
def test_stations_that_only_look_alike_stay_apart(importer, files):
    assert list(importer(*files).totals().values()) == [160, 160]


@pytest.mark.parametrize(("right", "damaged"), [("5379.10", "5379.1"), ("13", "13.0"), ("094", "94")])
@pytest.mark.parametrize("name", ["Alder", ""])
def test_an_id_that_a_spreadsheet_damaged_is_restored(importer, right, damaged, name):
    assert importer(month("2021-01-22", (right, name)), month("2021-02-01", (damaged, name))).totals() == {right: 320}


def test_a_renamed_station_and_rows_with_only_its_name_are_one(importer):
    files = month("2021-01-12", ("7", "Old")), month("2021-01-22", ("", "New")), month("2021-02-01", ("7", "New"))
    assert importer(*files).totals() == {"7": 480}


def test_depots_are_left_out_but_not_places_named_after_one(importer):
    busy = month("2021-02-01", ("1", "Union Depot"), ("2", "Alder"), ("3", "TEST STATION 2"))
    quiet = [
        *rides("2021-02-02", 1, ("4", "Depot St"), HUB, [9]),
        *rides("2021-02-02", 1, ("5", "City Depot"), HUB, [9]),
    ]
    done = importer(busy, table(quiet))
    assert done.totals() == {"1": 160, "2": 160, "4": 1}
    assert done.said("not counted as departures: a depot") == 161


def test_a_stray_position_does_not_move_a_station(importer):
    rows = [(*row, 40.7, -74) for row in rides("2021-02-01", 2)]
    rows[-1] = (*rows[-1][:-2], 45.5, -73.5)
    assert importer(table(rows, [*HEADERS, "start_lat", "start_lng"])).stations.latitude["1"] == 40.7


def test_gbfs_gives_places_and_its_ids_become_aliases(importer):
    row = {
        "station_id": "66db-4a",
        "short_name": "JC005",
        "name": "Grove St",
        "lat": 40.72,
        "lon": -74.04,
        "capacity": 42,
    }
    path = importer.write("station_information.json", json.dumps({"data": {"stations": [row]}}))
    station = importer(month("2021-02-01", ("JC005", "")), stations=[path]).stations.loc["JC005"]
    assert (station["name"], station.latitude, station.capacity, list(station.aliases)) == (
        "Grove St",
        40.72,
        42,
        ["66db-4a"],
    )


def test_a_list_among_the_trip_files_is_found(importer):
    importer.write("in/trips.csv", month("2021-02-01", ("7", "Alder")))
    importer.write(
        "in/docks.csv", "Station #;Station Name;# of Racks;Lat;Long\n7;Alder;19;40,45;-79,93\n8;Birch;9;40,5;-79,9\n"
    )
    station = importer(importer.folder / "in").stations.loc["7"]
    assert (station.capacity, station.latitude, station.longitude) == (19, 40.45, -79.93)


def test_a_faulty_list_names_the_cell(importer):
    path = importer.write("docks.csv", "id,lat,lon\n7,404.5,-79.9\n")
    with pytest.raises(InvalidInputError, match=r"row 2, column 'lat': '404\.5' is not a latitude"):
        importer(month("2021-02-01", ("7", "Alder")), stations=[path])


def test_a_gbfs_list_among_the_trip_files_is_found(importer):
    information = {"station_id": "66db", "short_name": "7", "name": "Alder", "lat": 40.7, "lon": -74, "capacity": 42}
    importer.write("in/trips.csv", month("2021-02-01", ("7", "Alder")))
    importer.write("in/station_information.json", json.dumps({"data": {"stations": [information]}}))
    importer.write("in/station_status.json", json.dumps({"data": {"stations": [{"station_id": "66db"}]}}))
    for done in (importer(importer.folder / "in"), importer(*(importer.folder / "in").iterdir())):
        assert (done.stations.capacity["7"], aliases(done)) == (42, {"7": ["66db"]})


def test_a_list_adds_no_station_that_the_system_does_not_serve(importer):
    stray = table(rides("2021-02-02", 1, ("1", "Stop 1"), ("99", "Across the River"), [23]))
    listed = importer.write("docks.csv", "id,name,capacity\n1,Stop 1,20\n99,Across the River,30\n")
    town = month("2021-02-01", *((str(number), f"Stop {number}") for number in range(12)))
    done = importer(town, stray, stations=[listed])
    assert "99" not in done.stations.index
    assert done.said("not counted as arrivals: a station outside the system") == 1


def test_a_name_with_no_id_is_a_station_only_if_it_behaves_like_one(importer):
    town = month("2021-02-01", ("1", "Alder", 40.7), ("2", "Birch", 40.71), ("", "Pop-up Corral", 40.72))
    address = rides("2021-02-02", 1, ("", "12 Elm Street"), HUB, [9])
    bike = rides("2021-02-01", 10, ("", "Bike #77"), HUB)
    series = [row for number in range(4) for row in rides("2021-02-03", 1, ("", f"GPS {number}"), HUB)]
    roaming = rides("2021-02-01", 10, ("", "Out of hub"), HUB)
    roaming = table(
        [(*row, 40.6 + n % 17 / 100, -74) for n, row in enumerate(roaming)], [*HEADERS, "start_lat", "start_lng"]
    )
    others = table([(f"other-{number}", *row[1:]) for number, row in enumerate(address + bike + series)])
    done = importer(town, others, roaming.replace("\n-", "\nroaming-"))
    assert list(done.stations.index) == ["1", "100", "2", "Pop-up Corral"]
    assert done.said("not counted as departures: a name that is no station") == 1 + 160 + 64 + 160
    assert done.totals("arrivals") == {"100": 480 + 385}


def test_addresses_are_no_stations_in_a_layout_without_ids(importer):
    rows = rides("2021-02-01", 10, ("", "Alder"), ("", "Birch"))
    rows = [(*row[1:3], row[4], f"{n} Elm Street" if n % 4 == 1 else row[6]) for n, row in enumerate(rows)]
    done = importer(table(rows, ["started_at", "ended_at", "start_station_name", "end_station_name"]))
    assert (done.totals(), done.totals("arrivals")) == ({"Alder": 160}, {"Birch": 120})


def test_positions_that_are_no_numbers_are_named(importer):
    done = importer(month("2021-02-01", ("7", "Alder", "40°42'N"), days=1))
    assert "'start_lat' does not hold numbers" in done.report
