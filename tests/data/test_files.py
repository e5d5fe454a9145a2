import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from bikecast.errors import InvalidInputError, TooLargeError
from bikecast.importing.tables import files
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
