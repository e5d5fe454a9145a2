"""What a demand model's version remembers of its training data, in the files beside `model.pt`."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from bikecast.data.history import WHOLE_SYSTEM, History
from bikecast.data.system import Station, System
from bikecast.data.weather import WEATHER_COLUMNS

SYSTEM_FILE, FACTS_FILE, RECENT_FILE = "system.json", "facts.npz", "recent.npz"


class _SystemFile(BaseModel):
    system: System
    stations: tuple[Station, ...]


@dataclass(frozen=True)
class TrainingMetadata:
    system: System
    stations: tuple[Station, ...]
    spans: NDArray[np.int64]
    """The first hour and the end of each unbroken run of hours with counts. Without any, one run of no hours."""
    recent: History | None
    """The last weeks. A version that is shared without its data has none."""

    @property
    def trained_hours(self) -> tuple[int, int]:
        """The end of the training data, and how many hours of it had counts."""
        return int(self.spans[-1, 1]), int(np.diff(self.spans).sum())

    def counted_until(self, hour: int) -> int | None:
        """The end of the last training counts from before `hour`."""
        begun = int(np.searchsorted(self.spans[:, 0], hour))
        return min(int(self.spans[begun - 1, 1]), hour) if begun and self.trained_hours[1] else None

    def to_files(self) -> dict[str, bytes]:
        described = _SystemFile(system=self.system, stations=self.stations).model_dump_json(exclude_defaults=True)
        files = {SYSTEM_FILE: described.encode(), FACTS_FILE: pack_arrays(spans=self.spans)}
        if recent := self.recent:
            # The weather is kept by name, so that a later release may know more columns.
            weather = dict(zip(WEATHER_COLUMNS, recent.weather.T, strict=True))
            # Inferred counts stay in the observations, where real ones can still replace them.
            files[RECENT_FILE] = pack_arrays(
                first_hour=recent.first_hour, counts=recent.real_counts(), shares=recent.shares, **weather
            )
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> TrainingMetadata:
        described, recent = _SystemFile.model_validate_json(files[SYSTEM_FILE]), None
        if RECENT_FILE in files:
            arrays = unpack_arrays(files[RECENT_FILE])
            ids = tuple(station.station_id for station in described.stations) or (WHOLE_SYSTEM,)
            recent = History.unknown(int(arrays["first_hour"]), len(arrays["counts"]), ids)
            recent.counts[:], recent.shares[:] = arrays["counts"], arrays["shares"]
            for column, name in enumerate(WEATHER_COLUMNS):
                recent.weather[:, column] = arrays.get(name, np.nan)
        return cls(described.system, described.stations, unpack_arrays(files[FACTS_FILE])["spans"], recent)


def pack_arrays(**arrays: Any) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def unpack_arrays(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)
