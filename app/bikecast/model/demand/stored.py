"""The files of a demand model's version, beside its TorchScript and scaling."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from bikecast.data.history import WHOLE_SYSTEM, History
from bikecast.data.system import Station, System
from bikecast.model.demand.observance import Observance
from bikecast.model.demand.weather import Climate

SYSTEM_FILE, FACTS_FILE, RECENT_FILE = "system.json", "facts.npz", "recent.npz"
NEVER = 2**40  # an hour later than any other


class _Described(BaseModel):
    system: System
    stations: tuple[Station, ...]


@dataclass(frozen=True)
class Facts:
    """What a version remembers of its training data."""

    system: System
    stations: tuple[Station, ...]
    climate: Climate
    observance: Observance
    spans: NDArray[np.int64]
    """The first hour and the end of each unbroken run of hours with counts."""
    opened: NDArray[np.int64]
    """Each station's first counted hour."""
    quiet_since: NDArray[np.int64]
    """The end of the last trip of each station that had gone quiet, else NEVER."""
    recent: History | None
    """The last weeks. A version that is shared without its data has none."""

    def to_files(self) -> dict[str, bytes]:
        described = _Described(system=self.system, stations=self.stations).model_dump_json(exclude_defaults=True)
        facts = _packed(
            **asdict(self.climate),
            **asdict(self.observance),
            spans=self.spans,
            opened=self.opened,
            quiet_since=self.quiet_since,
        )
        files = {SYSTEM_FILE: described.encode(), FACTS_FILE: facts}
        if self.recent:
            files[RECENT_FILE] = _packed(**{k: v for k, v in vars(self.recent).items() if k != "station_ids"})
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Facts":
        described, facts = _Described.model_validate_json(files[SYSTEM_FILE]), _unpacked(files[FACTS_FILE])
        climate = Climate(facts.pop("known"), facts.pop("coefficients"), facts.pop("limits"))
        observance = Observance(facts.pop("days"), facts.pop("taken_off"))
        recent = None
        if RECENT_FILE in files:
            arrays = _unpacked(files[RECENT_FILE])
            ids = tuple(station.station_id for station in described.stations) or (WHOLE_SYSTEM,)
            recent = History(int(arrays.pop("first_hour")), ids, **arrays)
        return cls(described.system, described.stations, climate, observance, **facts, recent=recent)

    def counted_until(self, hour: int) -> int | None:
        """The end of the last training counts from before `hour`."""
        begun = int(np.searchsorted(self.spans[:, 0], hour))
        return min(int(self.spans[begun - 1, 1]), hour) if begun else None


def _packed(**arrays: Any) -> bytes:
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def _unpacked(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)
