import threading
from datetime import datetime, timedelta

import pandas as pd
import pytest

from bikecast.errors import InvalidInputError
from bikecast.importing.tables import delimited
from tests.data.importer import HEADERS, rides, table

A, B, C = ("1", "Alder St"), ("2", "Birch St"), ("3", "Cedar St")


def trip(start, end, origin=A, destination=B, ride=None):
    return ride or f"{start}{end}{origin}", start, end, *origin, *destination


def without_ids(rows):
    return table([row[1:] for row in rows], HEADERS[1:])


def test_each_end_of_a_trip_counts_in_its_own_hour_and_zeros_are_written(importer):
    done = importer(
        table(
            [
                trip("2024-05-01 07:55:10", "2024-05-01 08:05:00"),
                trip("2024-05-01 09:10:10", "2024-05-01 09:20:00", B, A),
            ]
        )
    )
    assert done.counts.assign(time=done.counts.time.dt.hour).to_numpy().tolist() == [
        [7, "1", 1, 0], [7, "2", 0, 0], [8, "1", 0, 0], [8, "2", 0, 1], [9, "1", 0, 1], [9, "2", 1, 0],
    ]  # fmt: skip
    assert str(pd.read_parquet(done.folder / "counts.parquet").time.dt.tz) == "UTC"


def test_every_row_that_is_not_counted_has_a_reason(importer):
    good = rides("2024-05-01", 3)
    odd = [
        good[0],
        trip("2024-05-01 08:00:05", "2024-05-01 08:00:40", A, A),
        trip("2024-05-01 08:10:05", "2024-05-01 08:00:00"),
        trip("soon", "2024-05-01 08:00:00"),
        trip("2024-05-01 09:00:05", "2024-05-01 09:10:00", ("", "")),
        trip("2024-05-01 09:00:06", "2024-05-01 09:10:00", A, ("\\N", "NULL")),
        trip("2024-05-01 09:00:07", ""),
        trip("2024-05-01 09:00:08", "2024-05-01 09:10:00", A, ("9", "Test Station")),
        trip("2024-05-03 21:50:08", "2024-05-03 22:10:00"),
    ]
    done = importer(table(good + odd))
    assert (done.said("read"), done.said("kept")) == (57, 53)
    dropped = "repeated", "a false start", "it ends before", "no readable start"
    assert [done.said(f"dropped: {reason}") for reason in dropped] == [1] * 4
    assert "row 53, column 'started_at': 'soon'" in done.report
    assert done.said("not counted as departures: no station") == 1
    reasons = "no station", "no end time", "a depot", "after the period"
    assert [done.said(f"not counted as arrivals: {reason}") for reason in reasons] == [1] * 4
    assert (done.totals(), done.totals("arrivals")) == ({"1": 52}, {"2": 49})


def test_many_unreadable_times_stop_the_import(importer):
    rows = rides("2024-05-01", 1) + [trip(f"day {n}", "") for n in range(5)]
    with pytest.raises(InvalidInputError, match="row 18, column 'started_at': 'day 0' is not a date"):
        importer(table(rows))
    assert not (importer.folder / "out").exists()


def test_personal_columns_reach_neither_the_data_set_nor_the_report(importer):
    rows = [(*row, "kim@example.org", 1987) for row in rides("2024-05-01", 2)]
    done = importer(table(rows, [*HEADERS, "user_name", "birth_year"]))
    assert list(done.counts) == ["time", "station_id", "departures", "arrivals"]
    assert "example.org" not in done.report + done.stations.to_csv()


@pytest.mark.parametrize("first", [table, without_ids])
@pytest.mark.parametrize(
    "second",
    [
        table,
        without_ids,
        lambda rows: table([(number, *row[1:]) for number, row in enumerate(rows)]),
        lambda rows: without_ids(
            [(r[0], f"{r[1]:%m/%d/%y %H:%M}", f"{r[2]:%m/%d/%y %H:%M}", "1.0", *r[4:]) for r in rows]
        ),
    ],
    ids=["same ids", "no ids", "row numbers", "saved by a spreadsheet"],
)
def test_overlapping_exports_count_once(importer, first, second):
    rows = rides("2024-05-11", 6)
    done = importer(first(rows[:64]), second(rows[32:]))
    assert done.totals() == {"1": 96}
    assert done.said("dropped: repeated") == 32


def test_friends_who_ride_together_are_two_trips_also_in_a_file_given_twice(importer):
    rows = rides("2024-05-01", 2)
    friends = without_ids([*rows, rows[3], rows[20]])
    assert importer(friends).totals() == importer(friends, friends).totals() == {"1": 34}
    assert importer(table(rows), table([("friend", *rows[3][1:])])).totals() == {"1": 33}


def test_an_export_that_holds_every_row_twice_counts_once(importer):
    rows = rides("2024-05-01", 2)
    rows.append(rows[3])
    assert importer(without_ids(rows + rows)).totals() == {"1": 33}


def test_ids_that_a_spreadsheet_rounded_do_not_make_trips_repeats(importer):
    rows = rides("2024-05-01", 2) + rides("2024-05-01", 2, C)
    assert importer(table([("1.23E+15", *row[1:]) for row in rows])).totals() == {"1": 32, "3": 32}


def test_a_missing_month_is_unknown_and_nights_are_zero(importer):
    done = importer(table(rides("2024-04-01", 30)), table(rides("2024-06-01", 30)))
    assert set(done.counts.time.dt.month) == {4, 6}
    assert done.counts.set_index("time").departures["2024-04-10 03:00"].tolist() == [0, 0]
    assert "2024-04-30 22:00 to 2024-06-01 06:00" in done.report


def test_stray_dates_do_not_stretch_the_period(importer):
    month = [row for number in range(8) for row in rides("2024-05-01", 5, (f"s{number}", f"Street {number}"))]
    strays = [trip("2001-01-01 00:00:09", "2001-01-01 00:10:00"), trip("2024-04-30 09:00:09", "2024-05-01 12:10:00")]
    done = importer(table(month + strays))
    assert done.counts.time.min().isoformat() == "2024-05-01T06:00:00-04:00"
    assert done.said("not counted as departures: a stray date") == 2


def test_an_export_that_ends_just_after_midnight_keeps_its_last_trip(importer):
    days = [row for number in range(8) for row in rides("2024-05-01", 2, (f"s{number}", f"Street {number}"))]
    assert importer(table([*days, trip("2024-05-03 00:10:09", "2024-05-03 00:20:00")])).said("departures") == 257


def test_a_station_has_no_zeros_before_it_opens_after_it_closes_or_while_it_is_away(importer):
    away = ("4", "Dock St")
    rows = (
        rides("2024-05-01", 50)
        + rides("2024-05-11", 10, C)
        + rides("2024-05-01", 10, away)
        + rides("2024-06-01", 19, away)
    )
    times = importer(table(rows)).counts.groupby("station_id").time
    assert times.min()["3"].isoformat()[:13] == "2024-05-11T06"
    assert times.max()["3"].isoformat()[:13] == "2024-05-20T21"
    assert not times.get_group("4").between("2024-05-11 00:00-04:00", "2024-06-01 00:00-04:00").any()
    assert times.size()["1"] == 50 * 24 - 8


def test_a_seldom_used_station_keeps_its_zeros(importer):
    rare = rides("2024-05-02", 1, C, hours=[9]) + rides("2024-05-25", 1, C, hours=[9])
    assert importer(table(rides("2024-05-01", 40) + rare)).counts.groupby("station_id").size().nunique() == 1


def test_clock_changes(importer):
    autumn = importer(
        table([trip("2024-11-03 01:50:10", "2024-11-03 01:05:00"), trip("2024-11-03 02:10:10", "2024-11-03 02:20:00")])
    )
    rows = autumn.counts.groupby("time")[["departures", "arrivals"]].sum()
    assert [time.isoformat()[11:] for time in rows.index] == ["01:00:00-04:00", "01:00:00-05:00", "02:00:00-05:00"]
    assert rows.to_numpy().tolist() == [[1, 0], [0, 1], [1, 1]]
    spring = importer(
        table([trip("2024-03-10 01:55:10", "2024-03-10 03:05:00"), trip("2024-03-10 02:30:10", "2024-03-10 03:10:00")])
    )
    assert spring.busy() == {("2024-03-10T01:00", "1"): 1, ("2024-03-10T03:00", "1"): 1}


def test_times_in_another_zone(importer):
    stated = table([trip("2024-05-01T02:40:10Z", "2024-05-01T02:50:10Z")])
    assert importer(stated, timezone="Asia/Kolkata").busy() == {("2024-05-01T08:00", "1"): 1}
    unstated = importer(stated.replace("Z", ""), timezone="Asia/Kolkata", input_timezone="UTC")
    assert unstated.busy() == {("2024-05-01T08:00", "1"): 1}


def test_date_order_is_settled_from_the_whole_input(importer):
    doubtful = table([trip("01/02/2024 08:01", "01/02/2024 08:20")])
    with pytest.raises(InvalidInputError, match=r"'01/02/2024 08:01' could have .* --date-order"):
        importer(doubtful)
    assert importer(doubtful, date_order="mdy").busy() == {("2024-01-02T08:00", "1"): 1}
    telling = table([trip("31/01/2024 08:01", "31/01/2024 08:20")])
    assert list(importer(doubtful, telling).busy()) == [("2024-01-31T08:00", "1"), ("2024-02-01T08:00", "1")]
    with pytest.raises(InvalidInputError, match="contradicts --date-order mdy"):
        importer(telling, date_order="mdy")


def test_a_file_read_in_many_pieces_gives_the_same_counts_and_row_numbers(importer, monkeypatch):
    rows = [*rides("2024-05-01", 20, ("1", 'Alder St, "North"')), trip("never", "")]
    rows = [(r[0], *(f"{t:%d.%m.%Y %H:%M:%S}" if isinstance(t, datetime) else t for t in r[1:3]), *r[3:]) for r in rows]
    whole = importer(table(rows)).counts
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 30)
    done = importer(table(rows))
    pd.testing.assert_frame_equal(done.counts, whole)
    assert "row 322," in done.report


def test_trips_without_stations_give_the_whole_system(importer):
    done = importer(table([row[:3] for row in rides("2024-05-01", 2)], HEADERS[:3]))
    assert list(done.counts) == ["time", "departures", "arrivals"]
    assert done.counts.departures.sum() == done.counts.arrivals.sum() == 32


def test_arrivals_are_unknown_where_a_layout_has_no_ends(importer):
    starts = table([(row[1], row[3]) for row in rides("2024-05-03", 2)], ["start_time", "start_station_id"])
    counts = importer(table(rides("2024-05-01", 2)), starts).counts.set_index("time")
    assert counts.departures.sum() == 64
    assert counts.arrivals["2024-05-04"].isna().all()
    assert counts.arrivals.sum() == 32


def test_times_rounded_to_the_hour_make_no_false_starts(importer):
    hours = [datetime(2024, 5, 1) + timedelta(hours=n) for n in range(5)]
    assert importer(without_ids([trip(at, at, A, A) for at in hours])).totals() == {"1": 5}


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_coarse_times_do_not_make_two_trips_one(importer, minutes):
    times = [datetime(2024, 5, 1, 8) + timedelta(minutes=minutes * n) for n in range(30)]
    loops = [(at, at, *A, *A, f"B{n}") for n, at in enumerate(times)]
    content = table([*loops, *loops[:7]], [*HEADERS[1:], "bike_id"])
    assert importer(content).totals() == importer(content, content).totals() == {"1": 37}


def test_the_unit_of_a_duration_is_named_and_can_be_given(importer):
    content = "start_time,duration,from,to\n2024-05-01 08:10:05,200,1,2\n2024-05-01 12:10:05,200,1,2\n"
    assert "durations are in s (from its values)" in importer(content).report
    assert importer(content, units=["duration=min"]).busy("arrivals") == {("2024-05-01T11:00", "2"): 1}


def test_a_refused_file_leaves_no_thread_reading_the_next_ones(importer):
    good = table(rides("2024-05-01", 2))
    threads = threading.active_count()
    with pytest.raises(InvalidInputError, match="is not a date and time") as kept:  # as a notebook keeps an error
        importer(table(rides("2024-05-01", 40)).replace("2024-06-0", "2024-13-0"), *[good] * 12)
    assert "part-0.csv" in str(kept.value)
    assert threading.active_count() == threads
