"""What a data set keeps in its `imported` folder, so that appending gives the counts of one import of all the files."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import pyarrow as pa
from pydantic import BaseModel

from bikecast.data.folder import IMPORTED_FOLDER, read_data_set, write_settings, write_tables
from bikecast.data.folder_tables import read_weather
from bikecast.data.history import DataSet
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError
from bikecast.importing.options import Options
from bikecast.importing.tables.times import DateOrder
from bikecast.importing.trips.columns import Export

TRIPS_FILE, SIGHTINGS_FILE = "trips.parquet", "sightings.parquet"
_RECORD_FILE, _BASE_FOLDER = "record.json", "base"


class ReadingOptions(BaseModel):
    """The options that say how files are read. They hold for later files too, unless others are given."""

    input_timezone: str | None = None
    weather_timezone: str | None = None
    encoding: str | None = None
    columns: tuple[str, ...] = ()
    units: tuple[str, ...] = ()


class ImportRecord(BaseModel):
    format_version: Literal[1] = 1
    counts_sha256: str = ""
    options: ReadingOptions = ReadingOptions()
    date_order: DateOrder | None = None
    listed: tuple[Station, ...] = ()
    """All of the station lists, since a station may open later."""
    exports: tuple[Export, ...] = ()
    """Empty if the counts did not come from trips."""

    def save(self, folder: Path, base: DataSet | None) -> None:
        """Writes this into a data set folder whose tables are written."""
        kept_in = folder / IMPORTED_FOLDER
        record = self.model_copy(update={"counts_sha256": _counts_digest(folder)})
        (kept_in / _RECORD_FILE).write_text(record.model_dump_json(indent=1), encoding="utf-8")
        if base and self.exports:
            (kept_in / _BASE_FOLDER).mkdir()
            write_settings(base.system, kept_in / _BASE_FOLDER)
            write_tables(base, kept_in / _BASE_FOLDER, Weather.joined([]))


@dataclass(frozen=True)
class Earlier:
    """The data set that an import finds in its folder."""

    folder: Path
    data: DataSet
    weather: Weather

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            data = read_data_set(folder)
            return cls(folder, data, read_weather(folder, data.system.clock))
        except InvalidInputError as error:
            raise InvalidInputError(f"{error}. To write a new data set over it, add --replace") from None

    @property
    def kept_in(self) -> Path:
        return self.folder / IMPORTED_FOLDER

    @cached_property
    def record(self) -> ImportRecord:
        if not (self.kept_in / _RECORD_FILE).exists():
            return ImportRecord(listed=tuple(one for one in self.data.stations if one.capacity is not None))
        with unless_damaged(self.kept_in):
            record = ImportRecord.model_validate_json((self.kept_in / _RECORD_FILE).read_bytes())
        # Counting the trips again would undo what someone has corrected in the counts.
        is_edited = record.counts_sha256 != _counts_digest(self.folder)
        return record.model_copy(update={"exports": ()}) if is_edited else record

    @cached_property
    def base(self) -> DataSet | None:
        """The counts whose trips are not kept: all of them if the folder has no trips."""
        if not self.record.exports:
            return self.data
        return read_data_set(self.kept_in / _BASE_FOLDER) if (self.kept_in / _BASE_FOLDER).exists() else None

    def completed(self, options: Options) -> Options:
        """Returns the options of an append, with the earlier ones wherever it gives none."""
        earlier = self.record.options
        return replace(
            options,
            input_timezone=options.input_timezone or earlier.input_timezone,
            weather_timezone=options.weather_timezone or earlier.weather_timezone,
            encoding=options.encoding or earlier.encoding,
            columns=(*(column for column in earlier.columns if column not in options.columns), *options.columns),
            units=(*(unit for unit in earlier.units if unit not in options.units), *options.units),
            whole_system=options.whole_system or not self.data.stations,
        )


@contextmanager
def unless_damaged(kept_in: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"{kept_in} is damaged, or from a newer bikecast: {cause}. Delete that folder to append to the counts alone"
        ) from None


def _counts_digest(folder: Path) -> str:
    with (folder / "counts.parquet").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
