"""Which rows repeat a trip. Friends who ride together give rows that look alike, and each of those is a trip."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bikecast.data.arrays import Flags, Integers
from bikecast.importing.trips.columns import Export
from bikecast.importing.trips.parsing import Hashes, mixed
from bikecast.importing.trips.spill import Trips

_FEWEST_DOUBLED = 3
_FEWEST_DOUBLED_IF_COARSE = 20  # with rounded times, a few even numbers come by chance
_FEWEST_AGAINST_IDS = 10


class Repeats:
    """Takes the days in order. What one day proves of an export holds for days with too few trips to tell."""

    def __init__(self, exports: Sequence[Export], first_new: int) -> None:
        """The exports before `first_new` are those of earlier imports, which have no repeats left."""
        self._exports, self._first_new = exports, first_new
        self._has_weak_ids = np.array([export.key == "bike_id" or export.is_coarse for export in exports])
        self._doubled, self._overlapping = set[int](), set[int]()

    def among(self, trips: Trips, origin: Integers, destination: Integers) -> Flags:
        """Returns which of a day's trips repeat another."""
        has_id = trips["fingerprint"] != 0
        present = np.flatnonzero(np.bincount(trips["export"])).tolist()
        keys = mixed(trips["fingerprint"], trips["start"] // 60)
        if self._has_weak_ids[present].any():
            keys = np.where(self._has_weak_ids[trips["export"]], mixed(keys, origin, destination), keys)
        repeated: Flags = has_id & _repeats_of(keys, is_finished=trips["end"] > 0)
        if present[-1] < self._first_new or (has_id.all() and len(present) == 1):
            return repeated
        step = min(max(self._exports[export].time_step for export in present), 60)
        looks = mixed(trips["start"] // step, trips["end"] // step, origin, destination)
        earlier = np.flatnonzero((trips["export"] < self._first_new) & ~repeated)
        for export in (export for export in present if export >= self._first_new):
            rows = np.flatnonzero((trips["export"] == export) & ~repeated)
            if len(rows) and not has_id[rows].any() and self._is_doubled(export, looks[rows]):
                repeated[rows] = _occurrence(looks[rows]) % 2 == 1
                rows = rows[~repeated[rows]]
            if len(earlier) and len(rows):
                alike = _overlap(trips["start"] // 60, looks, rows, earlier)
                ids_differ = has_id[rows].all() and has_id[earlier].all()
                # Many exact matches show that two exports number the same trips differently.
                if alike.sum() >= _FEWEST_AGAINST_IDS and not self._exports[export].is_coarse:
                    self._overlapping.add(export)
                repeated[rows] = alike & (export in self._overlapping or not ids_differ)
            earlier = np.append(earlier, rows[~repeated[rows]])
        return repeated

    def _is_doubled(self, export: int, looks: Hashes) -> bool:
        """Says whether an export holds every row twice, as some do."""
        counts = np.unique(looks, return_counts=True)[1]
        if (counts % 2).any():
            return False
        if len(counts) >= (_FEWEST_DOUBLED_IF_COARSE if self._exports[export].is_coarse else _FEWEST_DOUBLED):
            self._doubled.add(export)
        return export in self._doubled


def _repeats_of(keys: Hashes, is_finished: Flags) -> Flags:
    """Marks all but one row of each key. A trip that one export caught under way is kept as a later one has it."""
    repeated = np.zeros(len(keys), bool)
    in_order = np.sort(keys)  # far quicker than a hash table, and most days have no repeat
    if (in_order[1:] == in_order[:-1]).any():
        finished_first = np.argsort(~is_finished, kind="stable")
        repeated[finished_first] = pd.Series(keys[finished_first]).duplicated()
    return repeated


def _occurrence(keys: Hashes) -> Integers:
    return np.asarray(pd.Series(keys).groupby(keys, sort=False).cumcount(), np.int64)


def _overlap(start: Integers, looks: Hashes, rows: Integers, earlier: Integers) -> Flags:
    """Marks the `rows` of one export that earlier ones hold too, perhaps in another layout or under other ids."""
    alike = pd.Series(looks[rows]).isin(looks[earlier]).to_numpy(copy=True)
    if not alike.any():
        return alike
    theirs = pd.Series(looks[earlier]).value_counts()
    alike[alike] = _occurrence(looks[rows[alike]]) < theirs.reindex(looks[rows[alike]]).to_numpy()
    # Where exports overlap, most rows of that stretch match. A month cut into parts has a few matches by chance.
    within = (start >= start[rows[alike]].min()) & (start <= start[rows[alike]].max())
    is_dense = alike.sum() > min(within[rows].sum(), within[earlier].sum()) / 2
    return np.asarray(alike & is_dense)
