"""The record of which bike system a key's observations are of."""

import hashlib
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from bikecast.data.history import FLOWS, Floats
from bikecast.data.identity import Identity
from bikecast.data.system import Station, System


class SystemLabel(BaseModel):
    """The identity of the version that last began to write under a key."""

    model_config = ConfigDict(frozen=True)

    system: System
    stations: tuple[Station, ...]
    hourly_totals: dict[int, tuple[float | None, ...]]
    """The system's trips by hour and flow, in the last weeks that the version was trained on."""
    writers: tuple[str, ...] = ()
    """The fingerprint of every version that has written under the key."""

    @classmethod
    def of(cls, identity: Identity) -> Self:
        totals = {}
        if history := identity.counts:
            for hour, counts in enumerate(history.counts, history.first_hour):
                totals[hour] = system_totals(counts)
        return cls(system=identity.system, stations=tuple(identity.stations), hourly_totals=totals)

    def fingerprint(self) -> str:
        content = self.model_dump_json(exclude={"writers"}, exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def system_totals(counts: Floats) -> tuple[float | None, ...]:
    """Returns each flow's sum over the stations, or None if no station has a count of it."""
    flows = (counts[:, flow] for flow in range(len(FLOWS)))
    return tuple(None if np.isnan(flow).all() else float(np.nansum(flow)) for flow in flows)
