"""Which rows repeat a trip. Friends who ride together give rows that look alike, and each of those is a trip."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bikecast.data.arrays import Flags, Integers
from bikecast.importing.trips.parsing import Hashes, mixed
from bikecast.importing.trips.spill import Trips

_FEWEST_DOUBLED = 3
_FEWEST_AGAINST_IDS = 10


class Repeats:
    """Takes the days in order. What one day proves of a table holds for days with too few trips to tell."""

    def __init__(self, time_steps: Sequence[int]) -> None:
        self._time_steps = np.array(time_steps)
        self._doubled, self._overlapping = set[int](), set[int]()

    def among(self, trips: Trips, stations: tuple[Integers, Integers]) -> Flags:
        identity, tables = trips["identity"], trips["table"]
        has_id = identity != 0
        repeated: Flags = has_id & _seen_before(identity)
        present = np.flatnonzero(np.bincount(tables)).tolist()
        if has_id.all() and len(present) == 1:
            return repeated
        step = min(int(self._time_steps[present].max()), 60)
        looks = mixed(trips["start"] // step, trips["end"] // step, *stations)
        earlier = np.empty(0, np.int64)
        for table in present:
            rows = np.flatnonzero((tables == table) & ~repeated)
            if not has_id[rows].any() and self._is_doubled(table, looks[rows]):
                repeated[rows] = _occurrence(looks[rows]) % 2 == 1
                rows = rows[~repeated[rows]]
            if len(earlier) and len(rows):
                alike = _overlap(trips["start"] // 60, looks, rows, earlier)
                ids_differ = has_id[rows].all() and has_id[earlier].all()
                if alike.sum() >= _FEWEST_AGAINST_IDS:
                    self._overlapping.add(table)
                repeated[rows] = alike & (table in self._overlapping or not ids_differ)
            earlier = np.append(earlier, rows[~repeated[rows]])
        return repeated

    def _is_doubled(self, table: int, looks: Hashes) -> bool:
        """Some exports hold every row twice."""
        counts = np.unique(looks, return_counts=True)[1]
        if (counts % 2).any():
            return False
        if len(counts) >= _FEWEST_DOUBLED:
            self._doubled.add(table)
        return table in self._doubled


def _seen_before(keys: Hashes) -> Flags:
    in_order = np.sort(keys)  # far quicker than a hash table, and most days have no repeat
    if (in_order[1:] != in_order[:-1]).all():
        return np.zeros(len(keys), bool)
    return pd.Series(keys).duplicated().to_numpy()


def _occurrence(keys: Hashes) -> Integers:
    return np.asarray(pd.Series(keys).groupby(keys, sort=False).cumcount(), np.int64)


def _overlap(start: Integers, looks: Hashes, rows: Integers, earlier: Integers) -> Flags:
    """The `rows` of one table that earlier tables hold too, perhaps in another layout or under other ids."""
    alike = pd.Series(looks[rows]).isin(looks[earlier]).to_numpy(copy=True)
    if not alike.any():
        return alike
    theirs = pd.Series(looks[earlier]).value_counts()
    alike[alike] = _occurrence(looks[rows[alike]]) < theirs.reindex(looks[rows[alike]]).to_numpy()
    # Where exports overlap, most rows of that stretch match. A month cut into parts has a few matches by chance.
    within = (start >= start[rows[alike]].min()) & (start <= start[rows[alike]].max())
    is_dense = alike.sum() > min(within[rows].sum(), within[earlier].sum()) / 2
    return np.asarray(alike & is_dense)
