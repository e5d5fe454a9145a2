"""Which of a name's observations belong to a version: those of its own bike system, and no other city's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bikecast.data.history import WHOLE_SYSTEM, History
from bikecast.data.identity import Identity, why_different
from bikecast.data.system import Station
from bikecast.live.observations.snapshot import Snapshot
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.system_label import SystemLabel, system_totals

_COMPARED_HOURS = 8 * 168
_COMPARED_OBSERVED_HOURS = 14 * 24


def keys_of(name: str, all_keys: Sequence[str]) -> list[str]:
    return [key for key in all_keys if key.partition("#")[0] == name]


class SystemMatcher:
    """Finds the key under which one version's observations are, or will be."""

    def __init__(self, name: str, identity: Identity) -> None:
        if counts := identity.counts:
            identity = replace(identity, counts=counts.between(counts.end_hour - _COMPARED_HOURS, counts.end_hour))
        self.name, self.identity = name, identity
        self._label = SystemLabel.of(identity)
        self._fingerprint = self._label.fingerprint()
        self._verdicts: dict[str, tuple[int, bool]] = {}

    def find(self, snapshots: Sequence[Snapshot]) -> Snapshot:
        """Returns the version's own among the name's snapshots, or an empty one under the next free key."""
        for snapshot in snapshots:
            if self._has_written(snapshot):
                return snapshot
        for snapshot in sorted(snapshots, key=lambda snapshot: -snapshot.revision):
            if self._matches(snapshot):
                return snapshot
        return Snapshot(f"{self.name}#{len(snapshots) + 1}" if snapshots else self.name)

    def new_label(self, snapshot: Snapshot) -> SystemLabel | None:
        """Returns the label to store before the version's first write, so that it follows a system as it grows."""
        if self._has_written(snapshot):
            return None
        earlier = snapshot.directory.label.writers if snapshot.directory.label else ()
        return self._label.model_copy(update={"writers": (*earlier, self._fingerprint)})

    def _has_written(self, snapshot: Snapshot) -> bool:
        return snapshot.directory.label is not None and self._fingerprint in snapshot.directory.label.writers

    def _matches(self, snapshot: Snapshot) -> bool:
        # Comparing thousands of stations is too slow to repeat with every hour that is posted.
        revision, verdict = self._verdicts.get(snapshot.key, (None, False))
        if revision != snapshot.directory.revision:
            stored = self._stored_identity(snapshot)
            # A whole system's counts are of no use to a model of its stations, nor theirs to it.
            same_kind = bool(stored.stations) == bool(self.identity.stations)
            verdict = same_kind and why_different(stored, self.identity) is None
            self._verdicts[snapshot.key] = snapshot.directory.revision, verdict
        return verdict

    def _stored_identity(self, snapshot: Snapshot) -> Identity:
        counts = self._stored_totals(snapshot)
        if label := snapshot.directory.label:
            return Identity(label.system, label.stations, counts)
        # Format 1 had no labels. Strays may outnumber the real ids, so one known id is taken as a match.
        sent = [*snapshot.directory.format_1_ids, *(station.station_id for station in snapshot.directory.announced)]
        ids = StationIds(self.identity.stations)
        if not snapshot.directory.format_1_ids or any(own in ids.column_of for own in ids.own_ids(sent)):
            return Identity(self.identity.system, self.identity.stations)
        return Identity(self.identity.system, [Station(station_id=id_) for id_ in sent if id_ != WHOLE_SYSTEM], counts)

    def _stored_totals(self, snapshot: Snapshot) -> History | None:
        """Returns the stored system's trips in the hours that the version has counts of: trained on, or observed."""
        if not (own := self.identity.counts):
            return None
        label = snapshot.directory.label
        totals = dict(label.hourly_totals) if label else {}
        observed = [hour for hour in snapshot.hours_between(own.first_hour, own.end_hour) if hour in snapshot.kept]
        for hour in observed[-_COMPARED_OBSERVED_HOURS:]:
            counts, _ = snapshot.kept[hour].unpack().counts_and_parts()
            totals.setdefault(hour, system_totals(counts))
        history = History.unknown(own.first_hour, len(own.counts), (WHOLE_SYSTEM,))
        for hour in totals.keys() & range(own.first_hour, own.end_hour):
            history.counts[hour - own.first_hour, 0] = np.array(totals[hour], np.float32)
        return history
