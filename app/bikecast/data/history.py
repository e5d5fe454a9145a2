"""Counts and weather over consecutive hours, as arrays. This is all that models know of the past."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bikecast.data.events import Event
from bikecast.data.system import Station, System
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import TooLargeError

Floats = NDArray[np.float32]

FLOWS = ("departures", "arrivals")
SHARES = ("renting_share", "returning_share")
WHOLE_SYSTEM = ""  # the station id of counts that have none
MAX_STATION_HOURS = 250_000_000  # 3,000 stations for nine years


def check_size(hours: int, stations: int) -> None:
    if hours * stations > MAX_STATION_HOURS:
        size = f"{stations:,} stations over {hours // 24:,} days"
        raise TooLargeError(f"{size} are more than the limit of {MAX_STATION_HOURS:,} station-hours")


@dataclass(frozen=True)
class History:
    first_hour: int
    station_ids: tuple[str, ...]
    counts: Floats
    """hours x stations x FLOWS; NaN is unknown."""
    shares: Floats
    """Like `counts`: the part of the hour in which trips could happen and were counted. NaN (not stated) means 1."""
    weather: Floats
    """hours x WEATHER_COLUMNS; NaN is unknown."""
    complete: Floats
    """hours: above 0 where open stations without a count had no trips, over that part of the hour."""
    inferred: NDArray[np.bool_] | None = None
    """Like `counts`: those that were inferred from the changes in stock. None if there are none."""

    @classmethod
    def unknown(cls, first_hour: int, hours: int, station_ids: tuple[str, ...]) -> History:
        """Arrays to fill in."""
        cells = (hours, len(station_ids), len(FLOWS))
        counts, shares = np.full(cells, np.nan, np.float32), np.full(cells, np.nan, np.float32)
        weather = np.full((hours, len(WEATHER_COLUMNS)), np.nan, np.float32)
        return cls(first_hour, station_ids, counts, shares, weather, np.zeros(hours, np.float32))

    @property
    def end_hour(self) -> int:
        return self.first_hour + len(self.counts)

    def between(self, first: int, end: int) -> History:
        """A view of the hours from `first` up to `end`, as far as this history has them."""
        first = min(max(first, self.first_hour), self.end_hour)
        rows = slice(first - self.first_hour, max(end, first) - self.first_hour)
        arrays = self.counts, self.shares, self.weather, self.complete
        counts, shares, weather, complete = (array[rows] for array in arrays)
        inferred = None if self.inferred is None else self.inferred[rows]
        return History(first, self.station_ids, counts, shares, weather, complete, inferred)

    def real_counts(self) -> Floats:
        """The counts, with the inferred ones unknown."""
        return self.counts if self.inferred is None else np.where(self.inferred, np.float32("nan"), self.counts)

    def exactly(self, first: int, end: int) -> History:
        """A copy of the hours from `first` up to `end`, unknown where this history has none."""
        whole, known = History.unknown(first, end - first, self.station_ids), self.between(first, end)
        if len(known.counts):
            part = whole.between(known.first_hour, known.end_hour)
            part.counts[:], part.shares[:] = known.counts, known.shares
            part.weather[:], part.complete[:] = known.weather, known.complete
        return whole


@dataclass(frozen=True)
class DataSet:
    """`stations` is in the order of `history.station_ids`, and empty when the counts are the whole system's."""

    system: System
    stations: tuple[Station, ...]
    history: History
    events: tuple[Event, ...] = ()
    """Those that are stored for the model. A data set's folder has none."""


class Observed(Protocol):
    """What a model was sent after training: the observations database, or a backtest's replay."""

    @property
    def revision(self) -> int:
        """Changes whenever the answers below do. Reading it costs nothing."""

    def stations(self) -> tuple[Station, ...]:
        """Every station that was announced or has a count."""

    def announced_at(self) -> Mapping[str, int]:
        """For each announced station, the end of the latest counts when it was first announced, or 0."""

    def events(self) -> tuple[Event, ...]:
        """Every stored event, past and coming."""

    def last_change(self, first: int, end: int) -> int:
        """A number that changes whenever something in these hours is written or deleted."""

    def latest_hour(self, before: int) -> int | None:
        """The last hour earlier than `before` that has a count or is marked complete."""

    def history(self, first: int, end: int) -> History:
        """What is known of these hours; it may span fewer. The caller does not change the arrays."""
