import numpy as np
import pytest

from bikecast.errors import InvalidInputError

TWO_HOURS = {("2024-05-13T07:00", ""): 1250, ("2024-05-13T08:00", ""): 3}


@pytest.mark.parametrize(
    "content",
    [
        "time,departures\n2024-05-13T07:00,1250\n2024-05-13T08:00,3\n",
        "Timestamp,Rentals\n2024-05-13 12:00:00Z,3\n2024-05-13 11:00:00Z,1250\n",
        "Datum;Stunde;Anzahl Fahrten\n13.05.2024;7;1.250\n13.05.2024;8;3\nTotal;;1.253\n",
        'Date,Hour,Trip count\n5/13/2024,7 AM,"1,250"\n5/13/2024,8 AM,3\n',
        "year,month,day,hour,cnt\n2024,5,13,7,1250.0\n2024,5,13,8,3.0\n",
        "period_start,period_end,trips\n2024-05-13 07:00,2024-05-13 08:00,1250\n2024-05-13 08:00,2024-05-13 09:00,3\n",
        "datetime (UTC),casual,registered,count\n2024-05-13 11:00,1,1249,1250\n2024-05-13 12:00,1,2,3\n",
    ],
)
def test_count_tables_of_many_shapes(importer, content):
    assert importer(content).busy() == TWO_HOURS


def test_counts_under_an_unknown_header_beside_weather_are_asked_for(importer):
    content = "time,temperature,casual\n2024-05-13T07:00,14,1250\n2024-05-13T08:00,15,3\n"
    with pytest.raises(InvalidInputError, match=r"'casual'.*--column departures=HEADER"):
        importer(content)
    assert importer(content, columns=["departures=casual"]).busy() == TWO_HOURS


def test_a_folder_with_only_its_weather_readable_names_the_skipped_file(importer):
    importer.write("export/trips.rar", "packed")
    weather = importer.write("export/weather.csv", "time,temperature\n2024-05-13T07:00,14\n2024-05-13T08:00,15\n")
    with pytest.raises(InvalidInputError, match=r"not tables.*trips\.rar"):
        importer(weather.parent)


def test_stations_flows_and_shares_are_kept_and_a_missing_row_stays_unknown(importer):
    rows = "2024-05-13T07:00,094,4,0,50%\n2024-05-13T07:00,94,0,2,1\n2024-05-13T09:00,094,1,,0.25\n"
    counts = importer("hour,Station ID,Pickups,Returns,renting_share\n" + rows).counts
    assert counts.station_id.tolist() == ["094", "94", "094"]
    np.testing.assert_array_equal(counts.iloc[:, 2:].astype(float), [[4, 0, 0.5], [0, 2, 1], [1, np.nan, 0.25]])


def test_the_hour_that_occurs_twice_takes_its_rows_in_order(importer):
    counts = importer("time,departures\n2024-11-03 01:00,5\n2024-11-03 01:00,7\n2024-11-03 02:00,1\n").counts
    assert [time.isoformat()[11:] for time in counts.time] == ["01:00:00-04:00", "01:00:00-05:00", "02:00:00-05:00"]
    assert counts.departures.tolist() == [5, 7, 1]


def test_overlapping_tables_count_once_also_under_damaged_ids(importer):
    header = "time,station_id,departures\n"
    done = importer(header + "2024-05-13T07:00,094,4\n2024-05-13T08:00,094,1\n", header + "2024-05-13T08:00,94,6\n")
    assert done.totals() == {"094": 10}
    assert done.said("dropped: repeated") == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("2024-05-13T09:00,-1", "row 4, column 'departures': '-1' is not a whole number"),
        ("2024-05-13T09:00,2.5", "row 4, column 'departures': '2.5' is not a whole number"),
        ("2024-05-13T09:00,many", "row 4, column 'departures': 'many' is not a number"),
        ("2024-05-13T09:30,1", "row 4, column 'time': '2024-05-13T09:30' is not on the hour"),
        ("2024-02-30T09:00,1", "row 4, column 'time': '2024-02-30T09:00' is not a date"),
        ("2024-03-10T02:00,1", "row 4, .* never occurs in America/New_York"),
        ("2024-05-13T08:00,9", "row 4: a second, different departures"),
    ],
)
def test_a_faulty_row_is_named(importer, rows, cause):
    with pytest.raises(InvalidInputError, match=cause):
        importer(f"time,departures\n2024-05-13T07:00,1\n2024-05-13T08:00,2\n{rows}\n")


def test_daily_counts_and_unknown_headers_are_refused(importer):
    with pytest.raises(InvalidInputError, match="one row a day"):
        importer("date,trips\n2024-05-13,900\n2024-05-14,800\n2024-05-15,700\n")
    content = "time,station_id,emprunts_x\n2024-05-13T07:00,1,4\n2024-05-13T08:00,1,2\n"
    with pytest.raises(InvalidInputError, match="--column departures=HEADER"):
        importer(content)
    assert importer(content, columns=["departures=emprunts_x"]).totals() == {"1": 6}
