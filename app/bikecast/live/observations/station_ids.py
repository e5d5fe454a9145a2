"""Which station an id means: it may be the station's own, an alias, or one that a spreadsheet damaged."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import WHOLE_SYSTEM
from bikecast.data.station_ids import restore_ids
from bikecast.data.system import Station, station_index
from bikecast.model.demand.serving.stations import with_announced

_MOST_REMEMBERED = 20_000


class StationIds:
    """The ids of the known stations: a version's own, then those that were announced."""

    def __init__(self, trained: Sequence[Station], announced: Sequence[Station] = ()) -> None:
        self.announced = _with_restored_ids(announced, trained) if trained and announced else ()
        stations = with_announced(trained, self.announced)
        self.known = tuple(station.station_id for station in stations) or (WHOLE_SYSTEM,)
        self.trained_count = len(trained)
        self.column_of = {station_id: column for column, station_id in enumerate(self.known)}
        self._own_id = {sent: self.known[column] for sent, column in station_index(stations).items()}
        self._remembered = dict(self._own_id)

    def own_ids(self, sent: Collection[str]) -> list[str]:
        """Returns the id under which each one's counts are kept. An unknown id is only cleaned."""
        own_id = self._remembered
        with suppress(KeyError):
            return [own_id[station_id] for station_id in sent]
        restored = restore_ids(set(sent).difference(own_id), self._own_id)
        own_id = own_id | {given: self._own_id.get(found, found) or given for given, found in restored.items()}
        if len(own_id) <= _MOST_REMEMBERED:
            self._remembered = own_id
        return [own_id[station_id] for station_id in sent]

    def spellings_of(self, own_id: str, sent: Collection[str]) -> list[str]:
        """Returns those of the ids that mean this station."""
        return [given for given, own in zip(sent, self.own_ids(sent), strict=True) if own == own_id]

    def columns(self, own_ids: Sequence[str]) -> NDArray[np.intp]:
        """Returns each id's position among the known stations, or -1."""
        return np.fromiter(map(self.column_of.get, own_ids, repeat(-1)), np.intp, len(own_ids))

    def is_known(self, sent: str) -> bool:
        """Returns whether this is, to the letter, the id or an alias of a known station."""
        return sent in self._own_id

    def means_the_same_as(self, other: StationIds) -> bool:
        return self.known == other.known and self._own_id == other._own_id


def _with_restored_ids(announced: Sequence[Station], trained: Sequence[Station]) -> tuple[Station, ...]:
    # To announce 94 beside 094 says that they are two stations. Nobody means that by 128.0.
    decimal_ids = [station.station_id for station in announced if "." in station.station_id]
    restored = restore_ids(decimal_ids, station_index(trained))
    return tuple(
        station.model_copy(update={"station_id": restored.get(station.station_id, station.station_id)})
        for station in announced
    )
