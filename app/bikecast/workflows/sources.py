"""The data that a workflow is given: paths, or data frames, which are read just as their CSV files would be."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bikecast.data.history import DataSet
from bikecast.errors import InvalidInputError
from bikecast.importing import read_data

Location = str | PathLike[str]
Source = Location | pd.DataFrame


def data_set(data: Source | DataSet) -> DataSet:
    """Returns the data set in a folder, or in the UCI hour.csv."""
    if isinstance(data, DataSet):
        return data
    if not isinstance(data, str | PathLike):
        raise InvalidInputError("data: expected a data set folder; `import_data` makes one from frames", "data")
    return read_data(Path(data))


@contextmanager
def as_files(sources: object, field: str) -> Iterator[list[Path]]:
    """Yields a path for one source or for each of several. A frame's file lasts as long as the context."""
    if isinstance(sources, str | PathLike | pd.DataFrame):
        sources = [sources]
    if not isinstance(sources, list | tuple | Iterator):
        raise InvalidInputError(f"{field}: expected a path, a data frame, or a list of them", field)
    with TemporaryDirectory() as folder:
        paths = []
        for number, source in enumerate(sources, 1):
            if isinstance(source, pd.DataFrame):
                paths.append(Path(folder) / f"{field} frame {number}.csv")
                _write(source, paths[-1])
            elif isinstance(source, str | PathLike):
                paths.append(Path(source))
            else:
                raise InvalidInputError(f"{field}: expected a path or a data frame, not {source!r:.60}", field)
        yield paths


def _write(frame: pd.DataFrame, path: Path) -> None:
    """Writes a frame as CSV. Its index is a column if it holds times or has a name that no column has."""
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("time")
    keeps_index = all(name is not None and name not in frame.columns for name in frame.index.names)
    frame.to_csv(path, index=keeps_index)
