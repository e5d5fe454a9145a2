"""What writing a new data set over an earlier one would lose."""

import numpy as np

from bikecast.data.history import FLOWS, DataSet, History
from bikecast.data.hourly_weather import Weather
from bikecast.data.system import station_index
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.importing.earlier import Earlier
from bikecast.importing.station_files import match_stations
from bikecast.importing.summary import hourly_totals, period

_TOLERATED_SHARE = 0.02  # a corrected export may have a few trips fewer


def losses(earlier: Earlier, new: DataSet, weather: Weather) -> list[str]:
    """Returns what the earlier data set has and the new one lacks, in words."""
    old, found = earlier.data, []
    found += _lost_counts(old, new.history)
    first = min(old.history.first_hour, new.history.first_hour)
    end = max(old.history.end_hour, new.history.end_hour)
    is_lost = ~np.isnan(earlier.weather.between(first, end)) & np.isnan(weather.between(first, end))
    if is_lost.any():
        columns = ", ".join(np.compress(is_lost.any(axis=0), WEATHER_COLUMNS))
        found.append(f"{is_lost.any(axis=1).sum():,} hours of weather ({columns})")
    if old.system.holidays and not new.system.holidays:
        found.append(f"its holidays ({old.system.holidays})")
    if old.system.timezone != new.system.timezone:
        found.append(f"its time zone ({old.system.timezone})")
    return found + _lost_stations(old, new)


def _lost_counts(old: DataSet, new: History) -> list[str]:
    before = hourly_totals(old.history)
    after = np.full(before.shape, np.nan)
    shared = new.between(old.history.first_hour, old.history.end_hour)
    if len(shared.counts):
        after[shared.first_hour - old.history.first_hour :][: len(shared.counts)] = hourly_totals(shared)
    for flow, name in enumerate(FLOWS):
        hours = old.history.first_hour + np.flatnonzero(~np.isnan(before[:, flow]) & np.isnan(after[:, flow]))
        if len(hours):
            return [f"{len(hours):,} hours of {name}, {period(old.system.clock, int(hours[0]), int(hours[-1]) + 1)}"]
        fewer = np.nansum(np.fmax(before[:, flow] - after[:, flow], 0))
        if fewer > _TOLERATED_SHARE * np.nansum(before[:, flow]):
            return [f"{fewer:,.0f} of its {np.nansum(before[:, flow]):,.0f} {name}"]
    return []


def _lost_stations(old: DataSet, new: DataSet) -> list[str]:
    index = station_index(new.stations)
    now = {one.station_id: new.stations[index[one.station_id]] for one in old.stations if one.station_id in index}
    now |= match_stations(old.stations, new.stations)
    found = []
    is_gone = np.array([station.station_id not in now for station in old.stations], bool)
    departures = np.nansum(old.history.counts[..., 0], axis=0)
    if is_gone.any() and departures[is_gone].sum() > _TOLERATED_SHARE * departures.sum():
        found.append(f"{is_gone.sum():,} of its {len(old.stations):,} stations")
    for fact, name in (("capacity", "capacities"), ("latitude", "positions")):
        had = [now[one.station_id] for one in old.stations if one.station_id in now and getattr(one, fact) is not None]
        if lost := sum(getattr(station, fact) is None for station in had):
            found.append(f"the {name} of {lost:,} stations")
    return found
