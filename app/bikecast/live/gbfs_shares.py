"""How much of each hour a station had a bike, or a free dock, from samples of its feed."""

import numpy as np

from bikecast.data import gbfs
from bikecast.data.system import station_index
from bikecast.live.gbfs_samples import take_sample
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster

SAMPLE_SECONDS = 60

Tallies = dict[str, tuple[float, float, float]]
"""For each station: the samples with a bike, those with a dock, and all."""


class Sampler:
    """One model's samples of the running hour. Of all who share the database, one at a time has the turn."""

    def __init__(self, name: str, observations: Observations) -> None:
        self._name, self._observations = name, observations
        self._hour: int | None = None
        self._tallies: Tallies = {}

    def has_turn(self) -> bool:
        if not (ours := self._observations.lease(f"gbfs:{self._name}", 2.5 * SAMPLE_SECONDS)):
            self._hour = None
        return ours

    def record(self, forecaster: Forecaster, snapshot: gbfs.Snapshot, now: float) -> None:
        known, clock = forecaster.stations(), forecaster.model.system.clock
        index = station_index(known)
        ids = {name: known[column].station_id for name, column in index.items()}
        if (hour := clock.hour_at(now)) != self._hour:
            passed = (now - clock.start(hour)) // SAMPLE_SECONDS
            self._hour, self._tallies = hour, self._taken_over(hour, passed, ids) if self._hour is None else {}
        sample = take_sample(snapshot, now, forecaster.model.system, known)
        for station_id, (has_bike, has_room) in sample.available.items():
            bike, dock, samples = self._tallies.get(station_id, (0, 0, 0))
            self._tallies[station_id] = bike + has_bike, dock + has_room, samples + 1
        shares = {name: (bike / n, dock / n) for name, (bike, dock, n) in self._tallies.items() if n}
        self._observations.set_shares(forecaster.model, hour, shares)

    def _taken_over(self, hour: int, samples: float, ids: dict[str, str]) -> Tallies:
        """What another worker, or this one before a restart, had found of the hour."""
        _, stored = self._observations.finished(self._name, hour, hour + 1)
        return {
            ids[name]: (bike * samples, dock * samples, samples)
            for shares in stored.shares.tolist()
            for name, (bike, dock) in zip(stored.station_ids, shares, strict=True)
            if name in ids and not np.isnan(bike + dock)
        }
