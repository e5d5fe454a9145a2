"""Whether two data sets, or two versions of a model, describe the same bike system.

Station ids alone cannot say: 1, 2 and 3 exist in every city, and a city may renumber. So the evidence is weighed from
the strongest down: the clock, the trips counted on shared days, where the stations stand, and then the weaker signs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from bikecast.data.geography import km_between, points_in_space
from bikecast.data.history import DataSet, History
from bikecast.data.system import Station, System, station_index

_SAME_SPOT_KM = 0.03  # a renumbered station
_MOVED_KM = 0.5  # a station that kept its id
_SAME_CITY_KM = 40
_MATCHING_STATIONS = 0.5  # of the smaller system, so that one that grew is the same
_AGREEING_DAYS = 0.25  # a feed may have been bad on the others
_FEWEST_SHARED_DAYS = 2
_FEWEST_HOURS_A_DAY = 10
_FEWEST_TRIPS_AN_HOUR = 5
# Counts of different trips have a mean chi-square of 1 or more an hour, however alike their rates are.
_SAME_TRIPS_CHI_SQUARE = 0.3


@dataclass(frozen=True)
class Identity:
    """What a bike system can be known by. `counts` may be any stretch of its history, or none."""

    system: System
    stations: Sequence[Station] = ()
    counts: History | None = None

    @classmethod
    def of(cls, data: DataSet) -> Identity:
        return cls(data.system, data.stations, data.history)


def why_different(old: Identity, new: Identity) -> str | None:
    """Returns why `new` is another bike system than `old`, or None if it is the same or nothing says otherwise."""
    if _utc_offsets(old.system) != _utc_offsets(new.system):
        return f"its time zone is {new.system.timezone}, not {old.system.timezone}"

    agreeing_days = _agreeing_days(old.counts, new.counts)
    has_shared_days = len(agreeing_days) >= _FEWEST_SHARED_DAYS
    if has_shared_days and agreeing_days.mean() >= _AGREEING_DAYS:
        return None

    old_placed, new_placed = _placed(old.stations), _placed(new.stations)
    if old_placed and new_placed and _matching_part(old_placed, new_placed) >= _MATCHING_STATIONS:
        return None

    if (km := _km_apart(old, new)) > _SAME_CITY_KM:
        return f"it lies {km:,.0f} km away"
    if old.stations and new.stations and _matching_part(old.stations, new.stations) < _MATCHING_STATIONS:
        return "most of its stations have other ids, names or positions"
    if has_shared_days:
        return f"it counts other trips on the {len(agreeing_days)} days that both cover"
    if _are_other_regions(old.system.holidays, new.system.holidays):
        return f"its holidays are those of {new.system.holidays}, not {old.system.holidays}"
    return None


def _utc_offsets(system: System) -> list[object]:
    """Returns a winter's and a summer's offset: US/Eastern and America/New_York are one clock."""
    return [datetime(2025, month, 15, tzinfo=UTC).astimezone(system.clock.zone).utcoffset() for month in (1, 7)]


def _are_other_regions(old: str | None, new: str | None) -> bool:
    """US and US-DC may be one place; US-NY and US-DC are not."""
    if not (old and new):
        return False
    return any(one != other for one, other in zip(old.upper().split("-"), new.upper().split("-"), strict=False))


def _placed(stations: Sequence[Station]) -> list[Station]:
    return [station for station in stations if station.latitude is not None and station.longitude is not None]


def _positions(places: Sequence[Station | System]) -> NDArray[np.float64]:
    """Returns places x (latitude, longitude), with NaN for what is unknown."""
    return np.array([(place.latitude, place.longitude) for place in places], np.float64)


def _km_apart(old: Identity, new: Identity) -> float:
    """Returns the distance between the systems' centres, or 0 if either is unknown."""
    old_centre, new_centre = (np.median(_positions(_placed(i.stations) or [i.system]), axis=0) for i in (old, new))
    return float(np.nan_to_num(km_between(old_centre, new_centre)))


def _matching_part(old: Sequence[Station], new: Sequence[Station]) -> float:
    """Returns the part of the smaller set of stations that the larger one has too."""
    fewer, more = sorted((old, new), key=len)
    index, points = station_index(more), points_in_space(_positions(more))
    names = {station.name for station in more if station.name}
    matches = 0
    for station, point in zip(fewer, points_in_space(_positions(fewer)), strict=True):
        km = np.linalg.norm(points - point, axis=1)
        same_id = next((index[name] for name in (station.station_id, *station.aliases) if name in index), None)
        if (km <= _SAME_SPOT_KM).any():
            matches += 1
        elif same_id is not None and not np.isnan(km[same_id]):
            matches += bool(km[same_id] <= _MOVED_KM)
        elif station.name and names and np.isnan(km).all():
            matches += station.name in names
        else:
            matches += same_id is not None
    return matches / len(fewer)


def _agreeing_days(old: History | None, new: History | None) -> NDArray[np.bool_]:
    """Returns, for each day that both histories cover, whether they counted the same trips."""
    if old is None or new is None:
        return np.zeros(0, np.bool_)
    old, new = old.between(new.first_hour, new.end_hour), new.between(old.first_hour, old.end_hour)
    if not len(old.counts):
        return np.zeros(0, np.bool_)
    old_totals, new_totals = _hourly_totals(old, new), _hourly_totals(new, old)
    agreeing = []
    for first in range(0, len(old_totals), 24):
        one, other = old_totals[first : first + 24], new_totals[first : first + 24]
        busy = (one + other >= _FEWEST_TRIPS_AN_HOUR) & (one > 0) & (other > 0)
        if busy.sum() >= _FEWEST_HOURS_A_DAY:
            one, other = one[busy], other[busy]
            # Another export of the same trips may be cleaned otherwise, so only the shape has to agree.
            ratio = one.sum() / other.sum()
            chi_square = (one - ratio * other) ** 2 / (ratio * (one + other))
            agreeing.append(chi_square.mean() < _SAME_TRIPS_CHI_SQUARE)
    return np.array(agreeing, np.bool_)


def _hourly_totals(history: History, other: History) -> NDArray[np.float64]:
    """Returns each hour's trips, over the stations and flows that `other` has too, if it has any of them."""
    stations = np.isin(history.station_ids, other.station_ids)
    counts = history.counts[:, stations] if stations.any() else history.counts
    flows = ~np.isnan(history.counts).all(axis=(0, 1)) & ~np.isnan(other.counts).all(axis=(0, 1))
    return np.asarray(np.nansum(counts[..., flows], axis=(1, 2), dtype=np.float64))
