"""The stations that a forecast covers: those trained on, then those known only from observations."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import WHOLE_SYSTEM, History
from bikecast.data.system import Station, station_index
from bikecast.errors import InvalidInputError
from bikecast.model.demand.neighbours import neighbour_weights
from bikecast.model.demand.stored import NEVER, Facts


def with_announced(known: Sequence[Station], announced: Iterable[Station]) -> tuple[Station, ...]:
    """An announced station that shares an id or alias with a known one updates it; any other is added."""
    stations, index = list(known), station_index(known)
    for station in announced:
        names = (station.station_id, *station.aliases)
        position = next((index[name] for name in names if name in index), len(stations))
        if position == len(stations):
            stations.append(station)
        else:
            old = stations[position]
            aliases = tuple(name for name in dict.fromkeys((*old.aliases, *names)) if name != old.station_id)
            stated = station.model_dump(exclude_none=True, exclude={"station_id"})
            stations[position] = old.model_copy(update=stated | {"aliases": aliases})
        for name in names:
            index.setdefault(name, position)
    return tuple(stations)


def positions(stations: Sequence[Station]) -> dict[str, int]:
    """The column of each id and alias in a history of these stations, or of the whole system."""
    return station_index(stations) if stations else {WHOLE_SYSTEM: 0}


def overlay(under: History, over: History, column_of: Mapping[str, int], keep_counts: bool = False) -> None:
    """Writes what `over` knows into `under`, whose stations are found by `column_of`."""
    over = over.between(under.first_hour, under.end_hour)
    under = under.between(over.first_hour, over.end_hour)
    for array in ("weather", "complete"):
        old, new = getattr(under, array), getattr(over, array)
        np.copyto(old, new, where=~np.isnan(new) & (np.isnan(old) | (not keep_counts) | (array == "complete")))
    columns = [(column, column_of[name]) for column, name in enumerate(over.station_ids) if name in column_of]
    while columns:  # more than once only if a station was sent under two of its names
        source_by_target = {target: source for source, target in columns}
        columns = [(source, target) for source, target in columns if source_by_target[target] != source]
        sources, targets = list(source_by_target.values()), list(source_by_target)
        rows = slice(None), _as_slice(targets)
        for under_values, over_values in ((under.counts, over.counts), (under.shares, over.shares)):
            old, new = under_values[rows], over_values[:, _as_slice(sources)]
            kept = np.isnan(new) | (~np.isnan(old) if keep_counts and under_values is under.counts else False)
            under_values[rows] = np.where(kept, old, new)


def _as_slice(columns: list[int]) -> slice | list[int]:
    """Stations usually come in the model's own order, and numpy reads a slice far sooner than a list."""
    run = range(columns[0], columns[0] + len(columns))
    return slice(run.start, run.stop) if columns == list(run) else columns


def fill_complete_hours(history: History, opened: NDArray[np.int64]) -> None:
    """In an hour that is marked complete, a station that has opened and has no count had no trips."""
    if not (rows := np.flatnonzero(history.complete > 0)).size:
        return
    counted: NDArray[np.bool_] = ~np.isnan(history.counts[..., 0]) | ~np.isnan(history.counts[..., 1])
    first_row = np.minimum(np.where(counted.any(axis=0), counted.argmax(axis=0), NEVER), opened - history.first_hour)
    hour, station = np.nonzero(~counted[rows] & (rows[:, None] >= first_row))
    cells = rows[hour], station
    history.counts[cells] = 0
    history.shares[cells] = np.nan_to_num(history.shares[cells], nan=1) * history.complete[rows[hour], None]


class Roster:
    def __init__(self, facts: Facts, announced: tuple[Station, ...]) -> None:
        self.announced, self.trained = announced, max(len(facts.stations), 1)
        self.stations = with_announced(facts.stations, announced) if facts.stations else ()
        self.ids = tuple(station.station_id for station in self.stations)
        self.columns = self.ids or (WHOLE_SYSTEM,)
        self.positions = positions(self.stations)
        added = self.stations[self.trained :]
        self.opened = np.append(facts.opened, np.full(len(added), NEVER))
        self.quiet_since = np.append(facts.quiet_since, np.full(len(added), NEVER))
        self._borrowed = None
        if added:
            active = (facts.quiet_since == NEVER).astype(np.float32)
            self._borrowed = torch.from_numpy(neighbour_weights(added, self.stations[: self.trained], active))

    def shares(self, logits: Tensor) -> Tensor:
        """From the network's (..., trained stations, flows). Those sum to 1, and added stations come on top."""
        log_shares = logits.transpose(-1, -2).contiguous().log_softmax(-1)
        if self._borrowed is not None:
            log_shares = torch.cat([log_shares, log_shares @ self._borrowed.T], -1)
        return log_shares.exp().transpose(-1, -2)

    def mixture(self, position: int) -> Tensor:
        """The weights, over the trained stations, that make up one station's logit."""
        if self._borrowed is not None and position >= self.trained:
            return self._borrowed[position - self.trained]
        return (torch.arange(self.trained) == position).float()

    def find(self, station_ids: Sequence[str], field: str) -> list[int]:
        if unknown := [name for name in station_ids if name not in self.positions or not self.stations]:
            named = ", ".join(map(repr, unknown[:5])) + (f" and {len(unknown) - 5} more" if len(unknown) > 5 else "")
            hint = "" if self.stations else "; this model forecasts the whole system only"
            raise InvalidInputError(f"unknown station {named}{hint}", field)
        return [self.positions[name] for name in station_ids]
