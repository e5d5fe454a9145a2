import gzip
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.importing.tables import delimited, files
from tests.data.importer import HEADERS, rides, table

ROWS = [(*row, 40.75, -74.5) for row in rides("2024-05-13", 2, ("094", "Café Töölö"), ("5379.10", "Elm St, North"))]
TITLES = [*HEADERS, "start_lat", "start_lng"]
CLEAN = table(ROWS, TITLES)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["Trips in May"], [], TITLES, *ROWS):
        book.active.append(row)
    book.create_sheet("Notes").append(["Exported on request"])
    book.save(content)
    return content.getvalue()


def dated(spelling):
    return table([(r[0], format(r[1], spelling), format(r[2], spelling), *r[3:]) for r in ROWS], TITLES)


FORMS = {
    "semicolons.csv": table([(*row[:-2], "40,75", "-74,5") for row in ROWS], TITLES, delimiter=";"),
    "tabs.txt": table(ROWS, TITLES, delimiter="\t"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "latin.csv": CLEAN.encode("latin-1"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "old-mac.csv": CLEAN.replace("\r\n", "\r"),
    "capitals.csv": table(ROWS, [title.upper().replace("_", " ") for title in TITLES]),
    "blank-rows.csv": CLEAN.replace("\r\n", "\r\n\r\n,,,,,,,,\r\n"),
    "title.csv": "Trips in May\nExported 2024-06-01\n\n" + CLEAN,
    "header-again.csv": table(ROWS[:9], TITLES) + table(ROWS[9:], TITLES),
    "minus-sign.csv": CLEAN.replace("-74", "\N{MINUS SIGN}74"),
    "day-first.csv": dated("%d.%m.%Y %H:%M:%S"),
    "twelve-hours.csv": dated("%m/%d/%y %I:%M %p"),
    "spelled-out.csv": dated("%a, %b %d, %Y, %I:%M %p"),
    "year-last.csv": dated("%a %b %d %H:%M:%S EDT %Y"),
    "clock-first.csv": dated("%I:%M %p %d/%m/%Y"),
    "sas.csv": dated("%d%b%Y:%H:%M:%S"),
    "trips.csv.gz": gzip.compress(CLEAN.encode()),
    "trips.zip": zipped({"2024/may.csv": CLEAN, "__MACOSX/._may.csv": b"\0\5", "README.txt": "About these files"}),
    "year.zip": zipped({"may.zip": zipped({"may.csv": CLEAN})}),
    "trips.xlsx": workbook(),
    "trips.parquet": pd.DataFrame(ROWS, columns=TITLES).to_parquet(),
    "categories.parquet": pd.DataFrame(ROWS, columns=TITLES)
    .astype(dict.fromkeys(HEADERS[3:], "category"))
    .to_parquet(),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(importer, name):
    done = importer(importer.write(name, FORMS[name]))
    assert done.busy() == {(f"{row[1]:%Y-%m-%dT%H}:00", "094"): 1 for row in ROWS}
    assert done.totals("arrivals") == {"5379.10": 32}
    assert done.stations.loc["094"].tolist()[:3] == ["Café Töölö", 40.75, -74.5]
    assert done.said("read") == 32


def test_utf_8_with_few_signs_beyond_ascii_is_not_taken_for_latin_1(importer):
    weather = importer.write("weather.csv", "time,temperature_c\n2024-05-13T08:00,\N{MINUS SIGN}4.5\n")
    assert importer(CLEAN, weather=[weather]).weather.temperature_c.tolist() == [-4.5]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.zip", FORMS["trips.zip"][:-40], "cut.zip is damaged or incomplete"),
        ("cut.csv.gz", FORMS["trips.csv.gz"][:-40], "cut.csv.gz is damaged or incomplete"),
        ("cut.xlsx", FORMS["trips.xlsx"][:900], "cut.xlsx is damaged or incomplete"),
        ("cut.parquet", FORMS["trips.parquet"][:-9], "cut.parquet is damaged or incomplete"),
        ("photo.csv", b"\x89PNG\r\n\x1a\n\0\0\0", "photo.csv is not a table"),
        ("empty.csv", b"", "empty.csv has no rows"),
        ("quote.csv", CLEAN.replace('North"', "North").replace('"Elm St,', "Elm").replace("Café", '"Café', 1), "quote"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_damaged_file_is_named(importer, name, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        importer(importer.write(name, content))


@pytest.mark.parametrize("pack", [lambda content: zipped({"a.csv": content}), gzip.compress], ids=["zip", "gzip"])
def test_an_archive_that_unpacks_past_the_limit_is_refused(importer, monkeypatch, pack):
    monkeypatch.setattr(files, "_ALWAYS_ALLOWED_BYTES", 2**21)
    with pytest.raises(TooLargeError, match="200 times its size"):
        importer(importer.write("huge", pack(CLEAN.encode() + CLEAN.encode().splitlines(True)[1] * 60_000)))


def test_archives_within_archives_have_a_limit(importer):
    content = CLEAN
    for name in ("a.csv", "b.zip", "c.zip", "d.zip"):
        content = zipped({name: content})
    with pytest.raises(TooLargeError, match="limit of 3 archives"):
        importer(importer.write("deep.zip", content))


def test_a_quoted_line_end_may_lie_at_the_edge_of_a_block(importer, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 10)
    rows = [(*row, 'first\nsecond\n"third"\nfourth') for row in rides("2024-05-01", 20)]
    done = importer(table(rows, [*HEADERS, "note"]))
    assert (done.said("read"), done.totals()) == (320, {"1": 320})


def test_rows_after_a_short_one_are_read_once(importer, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)
    monkeypatch.setattr(delimited, "BATCH_ROWS", 10)
    rows = [(*row[1:], "member") for row in rides("2024-05-01", 20)]
    rows[200] = rows[200][:-1]
    assert importer(table(rows, [*HEADERS[1:], "user"])).said("read") == 320


def test_a_quote_left_open_in_the_last_column_is_named(importer):
    lines = table([(*row, "member") for row in rides("2024-05-01", 40)], [*HEADERS, "user"]).splitlines()
    lines[600] = lines[600].replace("member", '"member')
    with pytest.raises(InvalidInputError, match="quote that is never closed"):
        importer("\n".join(lines))


def test_an_accent_after_the_first_lines_is_read(importer, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE_BYTES", 2000)
    rows = rides("2024-05-01", 3) + rides("2024-05-02", 1, ("3", "Café Töölö"))
    assert importer(table(rows).encode("latin-1")).stations.name["3"] == "Café Töölö"


def as_record(row):
    return dict(zip(TITLES, map(str, row), strict=True))


def nested(row):
    ends = {"start": {"time": {"$date": str(row[1])}, "station": {"id": row[3]}}, "end": {"time": str(row[2])}}
    return ends | {"end_station_id": row[5], "track": [{"lat": 1}]}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([as_record(row) for row in ROWS]).encode("utf-16"),
        json.dumps({"count": 32, "data": {"trips": [nested(row) for row in ROWS]}}, indent=1).encode(),
        json.dumps({"features": [{"type": "Feature", "properties": as_record(row)} for row in ROWS]}).encode(),
        gzip.compress("\n\n".join(json.dumps(nested(row)) for row in ROWS).encode()),
    ],
    ids=["a list", "nested", "GeoJSON", "lines"],
)
def test_json_of_many_shapes_is_found_in_a_folder(importer, content):
    importer.write("in/about.json", '{"licence": "open"}')
    done = importer(importer.write("in/trips.json", content).parent)
    assert (done.totals(), done.totals("arrivals")) == ({"094": 32}, {"5379.10": 32})


@pytest.mark.parametrize("as_lines", [False, True])
def test_a_field_that_only_the_last_record_has_is_read(importer, as_lines):
    *early, last = (as_record((*row[:3], "1", "Alder St", "2", "", 1, 1)) for row in rides("2022-01-01", 700))
    records = [*({key: record[key] for key in HEADERS[:5]} for record in early), last]
    content = "\n".join(map(json.dumps, records)) if as_lines else json.dumps(records)
    assert importer(importer.write("trips.json.gz", gzip.compress(content.encode()))).totals("arrivals") == {"2": 1}


def test_json_that_is_cut_short_is_named(importer):
    with pytest.raises(InvalidInputError, match=r"trips\.jsonl, line 2, is not valid JSON"):
        importer(importer.write("trips.jsonl", json.dumps(as_record(ROWS[0])) + '\n{"ride_id": '))
