"""Runs an import and reads its result back with pandas alone."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from bikecast.data.folder import read_system
from bikecast.importing import Options, import_files

NEW_YORK = "America/New_York"
HEADERS = [
    "ride_id",
    "started_at",
    "ended_at",
    "start_station_id",
    "start_station_name",
    "end_station_id",
    "end_station_name",
]


@dataclass
class Imported:
    folder: Path
    report: str
    timezone: str

    def _table(self, name):
        table = pd.read_parquet(self.folder / f"{name}.parquet")
        return table.assign(time=table.time.dt.tz_convert(self.timezone)) if "time" in table else table

    @property
    def counts(self):
        return self._table("counts")

    @property
    def weather(self):
        return self._table("weather").set_index("time")

    @property
    def stations(self):
        return self._table("stations").set_index("station_id")

    def totals(self, flow="departures"):
        return {key: total for key, total in self.counts.groupby("station_id")[flow].sum().items() if total}

    def busy(self, flow="departures"):
        """Each count above zero, by local time and station."""
        rows = self.counts[self.counts[flow] > 0]
        return {
            (row.time.isoformat()[:16], getattr(row, "station_id", "")): getattr(row, flow) for row in rows.itertuples()
        }

    def said(self, words):
        """The number that the report gives before these words."""
        return sum(int(found.replace(",", "")) for found in re.findall(rf"([\d,]+) {re.escape(words)}", self.report))


@dataclass
class Importer:
    folder: Path

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def __call__(self, *sources, timezone=NEW_YORK, **options):
        """A source is a path, or the content of a file."""
        paths = [s if isinstance(s, Path) else self.write(f"part-{n}.csv", s) for n, s in enumerate(sources)]
        options.setdefault("replace", not options.get("append"))
        report = import_files(paths, self.folder / "out", Options(timezone, **options))
        return Imported(self.folder / "out", str(report), read_system(self.folder / "out").timezone)


def table(rows, headers=HEADERS, **dialect):
    lines = io.StringIO()
    csv.writer(lines, **dialect).writerows([headers, *rows])
    return lines.getvalue()


def rides(first, days, origin=("1", "Alder St"), destination=("2", "Birch St"), hours=range(6, 22)):
    """One trip of ten minutes in each of these hours of each day, under HEADERS."""
    day = datetime.fromisoformat(first)
    starts = (day + timedelta(days=n, hours=hour, seconds=307 + n) for n in range(days) for hour in hours)
    return [(f"{origin[0]}-{at:%y%j%H}", at, at + timedelta(minutes=10), *origin, *destination) for at in starts]
