"""`bikecast.import_data`."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bikecast.errors import InvalidInputError
from bikecast.importing import Options, import_files
from bikecast.predictor.checks import as_invalid_input
from bikecast.progress import ignore_progress
from bikecast.workflows.sources import Location, Source, as_files


@dataclasses.dataclass(frozen=True, repr=False)
class ImportResult:
    """A data set's folder, and what the import understood. It can be given to `train` and `backtest` as their data."""

    path: Path
    report: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{self.report}\nWrote {self.path}."


def import_data(
    files: Source | Iterable[Source],
    out: Location,
    *,
    timezone: str | None = None,
    weather: Source | Iterable[Source] | None = None,
    stations: Source | Iterable[Source] | None = None,
    progress: Callable[[float], None] = ignore_progress,
    **options: Any,
) -> ImportResult:
    """Turns trips or hourly counts, with weather and stations, into the data set folder `out`.

    Each of them is a file, a folder, a data frame, or a list of those. The other options are those of `bikecast
    import`, with underscores; `columns` and `units` are dictionaries by role.
    """
    known = [field.name for field in dataclasses.fields(Options)]
    for name, value in options.items():
        if name not in known:
            raise InvalidInputError(f"{name}: unknown option; there are {', '.join(known)}", name)
        if isinstance(value, Mapping):
            options[name] = [f"{role}={choice}" for role, choice in value.items()]
    with (
        as_files(files, "files") as paths,
        as_files([] if weather is None else weather, "weather") as weather_paths,
        as_files([] if stations is None else stations, "stations") as station_paths,
    ):
        options |= {"timezone": timezone and str(timezone), "weather": weather_paths, "stations": station_paths}
        with as_invalid_input():
            chosen = TypeAdapter(Options).validate_python(options)
        report = import_files(paths, Path(out), chosen, progress)
    return ImportResult(Path(out), str(report))
