"""How much of each hour a station had a bike, or a free dock, from samples of its feed."""

import numpy as np

from bikecast.data import gbfs
from bikecast.data.system import station_index
from bikecast.dispatch.stock import is_silent, match
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster

SAMPLE_SECONDS = 60


class Sampler:
    """One model's samples of the running hour. Of all who share the database, one at a time has the turn."""

    def __init__(self, name: str, observations: Observations) -> None:
        self._name, self._observations = name, observations
        self._hour: int | None = None
        self._tallies: dict[str, tuple[float, float, float]] = {}
        """For each station: the samples with a bike, those with a dock, and all."""

    def has_turn(self) -> bool:
        if not (ours := self._observations.lease(f"gbfs:{self._name}", 2.5 * SAMPLE_SECONDS)):
            self._hour = None
        return ours

    def record(self, forecaster: Forecaster, snapshot: gbfs.Snapshot, now: float) -> None:
        known, clock = forecaster.stations(), forecaster.model.system.clock
        if (hour := clock.hour_at(now)) != self._hour:
            self._hour, self._tallies = hour, self._earlier(hour, (now - clock.start(hour)) // SAMPLE_SECONDS)
        columns = match(snapshot.reports, station_index(known))
        for report in snapshot.reports:
            if report.station_id in columns and report.bikes is not None and not is_silent(report, snapshot.updated):
                station_id = known[columns[report.station_id]].station_id
                bike, dock, samples = self._tallies.get(station_id, (0, 0, 0))
                bike += report.renting and (report.bikes > 0 or report.valet)
                dock += report.returning and (report.free_docks != 0 or report.valet)
                self._tallies[station_id] = bike, dock, samples + 1
        shares = {name: (bike / samples, dock / samples) for name, (bike, dock, samples) in self._tallies.items()}
        self._observations.set_shares(forecaster.model, hour, shares)

    def _earlier(self, hour: int, samples: float) -> dict[str, tuple[float, float, float]]:
        """What another worker, or this one before a restart, had found of the hour."""
        stored = self._observations.of(self._name).history(hour, hour + 1)
        if not (samples and len(stored.shares)):
            return {}
        # The share beside a count of part of the hour is scaled to that part, and so is not the sampled one.
        sampled = np.isnan(stored.counts[0]).all(axis=-1) & ~np.isnan(stored.shares[0]).any(axis=-1)
        return {
            station_id: (bike * samples, dock * samples, samples)
            for station_id, (bike, dock), usable in zip(
                stored.station_ids, stored.shares[0].tolist(), sampled, strict=True
            )
            if usable
        }
