"""Whether a new version may replace the current one.

It must be of the same kind and system, be built on data that is neither older nor poorer, and forecast no worse.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import DataSet, Floats, History
from bikecast.data.identity import why_different
from bikecast.data.system import Station
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.errors import DamagedVersionError, InvalidInputError, NotFoundError
from bikecast.importing.report import some_of
from bikecast.model.demand.model import DemandModel
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.versions import TrainedVersion, columns_in, paired_errors

_OLDER_BY_HOURS = 24  # an export that ends at midnight may replace observations that reached the afternoon
_PART_KEPT = 0.9  # of the hours, weather and capacities: a rolling window gains and loses a little each week
_PART_OF_TRIPS_KEPT = 0.75
_ACTIVE_HOURS, _ACTIVE_TRIPS = 2 * 168, 10
_FEWEST_SHARED_HOURS = 3 * 24
# Seeds differ by a few percent, so a loss counts as worse only beyond the days' noise, within these bounds.
_STANDARD_ERRORS, _LEAST_TOLERANCE, _MOST_TOLERANCE = 3, 0.05, 0.3


@dataclass(frozen=True)
class PairedLosses:
    """The two versions' pinball losses and the trips counted, each as days x hours x series."""

    current_version: str
    current: Floats
    new: Floats
    trips: Floats
    stations: list[int]
    """Each series' position among the data's stations. With none, the one series is the system."""
    seen_days: int
    """How many of the first days both versions were trained on."""


@dataclass(frozen=True)
class HeadToHead:
    """The quantile losses of the current version and the new one, on the same days."""

    days: int
    current_loss: float
    new_loss: float
    standard_error: float
    """Of the difference between the two."""
    losses: PairedLosses = field(compare=False, repr=False)

    @property
    def is_worse(self) -> bool:
        bounds = _LEAST_TOLERANCE * self.current_loss, _MOST_TOLERANCE * self.current_loss
        return bool(self.new_loss - self.current_loss > np.clip(_STANDARD_ERRORS * self.standard_error, *bounds))

    def __str__(self) -> str:
        return f"a quantile loss of {self.new_loss:.3f} against {self.current_loss:.3f} on the same {self.days} days"


def check_kind(store: Store, name: str, kind: Literal["demand", "table"]) -> None:
    """Refuses to add a model of one kind under a name of the other kind, whose callers would lose their answers."""
    stored_versions = store.versions(name) if name in store.names() else []
    for version in _promoted_latest_first(store, name) + stored_versions:
        with suppress(DamagedVersionError, NotFoundError):
            if (stored_kind := store.manifest(name, version)["kind"]) != kind:
                raise InvalidInputError(
                    f"{name} is a {stored_kind} model; give the {kind} model another --name", "name"
                )
            return


def served_model(store: Store, name: str) -> DemandModel | None:
    """Returns the demand model that servers answer with: the current version, or if it is damaged the last good one."""
    for version in _promoted_latest_first(store, name):
        with suppress(DamagedVersionError, NotFoundError):
            model = load(store.read(name, version))
            return model if isinstance(model, DemandModel) else None
    return None


def weather_hours(history: History) -> dict[str, int]:
    """Returns in how many hours each weather column is known, for the manifest."""
    known = (~np.isnan(history.weather)).sum(axis=0).tolist()
    return {column: hours for column, hours in zip(WEATHER_COLUMNS, known, strict=True) if hours}


def inferred_hours(history: History) -> int:
    """Returns how many hours have only inferred counts, for the manifest."""
    if history.inferred is None:
        return 0
    return int((history.inferred.any(axis=(1, 2)) & np.isnan(history.real_counts()).all(axis=(1, 2))).sum())


def why_data_is_worse(current: TrainedVersion, new: TrainedVersion) -> list[str]:
    """Returns each way in which the new version's data is for another system, older, or poorer."""
    if difference := why_different(current.identity, new.identity):
        return [f"it is for another bike system: {difference}"]
    checks = (_older_or_shorter, _lost_inputs, _lost_stations, _altered_counts)
    return [reason for check in checks for reason in check(current, new)]


def head_to_head(
    current: TrainedVersion, new: DemandModel, trial: DemandModel, data: DataSet, origins: range
) -> HeadToHead | None:
    """Scores both versions on the days from `origins`, or returns None if those hold no trips for them.

    A model scores better on days that it was trained on. So the current version meets the new one on the days that
    both have seen, and on the others it meets the new one's `trial`, which has not seen them either.
    """
    if not origins:
        return None
    seen_days = int((np.array(origins) < current.end_hour).sum())
    parts = []
    for challenger, days in ((new, origins[:seen_days]), (trial, origins[seen_days:])):
        if days:
            (of_current, of_new), stations = paired_errors([current.model, challenger], data, days)
            parts.append(np.sum([of_current.pinball_loss, of_new.pinball_loss, of_current.trips], axis=-1))
    losses = np.concatenate(parts, axis=1)
    by_day = losses.sum(axis=(2, 3), dtype=np.float64)
    current_losses, new_losses, trips = by_day[:, by_day[-1] > 0]
    if not len(trips):
        return None
    spread = (new_losses - current_losses).std(ddof=1) if len(trips) > 1 else np.inf
    return HeadToHead(
        days=len(trips),
        current_loss=float(current_losses.sum() / trips.sum()),
        new_loss=float(new_losses.sum() / trips.sum()),
        standard_error=float(spread * len(trips) ** 0.5 / trips.sum()),
        losses=PairedLosses(current.model.version, losses[0], losses[1], losses[2], stations, seen_days),
    )


def _promoted_latest_first(store: Store, name: str) -> list[str]:
    with suppress(DamagedVersionError):
        return store.promoted(name)[::-1]
    return []


def _older_or_shorter(current: TrainedVersion, new: TrainedVersion) -> Iterator[str]:
    hours, end = current.counted_hours, current.end_hour
    if current.real_hours < hours and new.real_hours == new.counted_hours:
        # Real counts need not reach as far as inferred ones. A version holds only the real ones among its last weeks.
        held = np.flatnonzero(~np.isnan(current.history.counts).all(axis=(1, 2))) + current.history.first_hour
        hours, end = current.real_hours, int(held[-1]) + 1 if len(held) else 0
    if hours and new.end_hour <= end - _OLDER_BY_HOURS:
        new_end, current_end = (current.model.system.clock.iso(hour - 1)[:10] for hour in (new.end_hour, end))
        yield f"its data is older: it ends on {new_end}, not on {current_end}"
    if new.counted_hours < _PART_KEPT * hours:
        yield f"its data is shorter: {new.counted_hours // 24:,} days of counts, not {hours // 24:,}"


def _lost_inputs(current: TrainedVersion, new: TrainedVersion) -> Iterator[str]:
    had, has = current.model, new.model
    if flows := [flow for flow in had.flows if flow not in has.flows]:
        yield f"it has lost the {flows[0]}"
    if columns := _lost_weather(current, new):
        yield f"it has lost weather: {', '.join(columns)}"

    clock = had.system.clock
    years = range(clock.time(int(new.spans[0, 0])).year, clock.time(new.end_hour).year + 2)
    lost_holidays = had.system.holiday_dates(years) - has.system.holiday_dates(years)
    if days := sorted(day.isoformat() for day in lost_holidays if day.year in years):
        yield f"it has lost holidays: {some_of(days)}"
    if had.system.latitude is not None and has.system.latitude is None:
        yield "it has lost the system's position"
    if has.system.synthetic and not had.system.synthetic:
        yield "its data is synthetic"


def _lost_weather(current: TrainedVersion, new: TrainedVersion) -> list[str]:
    """Returns the weather columns that the current version uses, and that the new one's data has much less of."""
    had, has = current.model, new.model
    hours_before, hours_now = (model.manifest["data"].get("weather_hours") for model in (had, has))
    if hours_before is None or hours_now is None:  # the first release did not record them
        return [column for column in had.weather_columns if column not in has.weather_columns]
    # Shorter data is an objection of its own.
    expected = _PART_KEPT * min(new.counted_hours / max(current.counted_hours, 1), 1)
    return [name for name in had.weather_columns if hours_now.get(name, 0) < expected * hours_before.get(name, 0)]


def _lost_stations(current: TrainedVersion, new: TrainedVersion) -> Iterator[str]:
    """Names the stations in use that are lost. One that closed long ago may drop out of a rolling window."""
    active = _active_stations(current)
    columns = columns_in(new.model.stations, active)
    lost = [station.station_id for position, station in enumerate(active) if position not in columns]
    if lost and current.real_hours:  # a feed also lists stations that are too new or too quiet to be in trip files
        yield f"it has lost {len(lost):,} of {len(active):,} stations in use: {some_of(lost)}"
    for attribute, plural in (("capacity", "capacities"), ("latitude", "positions")):
        had = [column for position, column in columns.items() if getattr(active[position], attribute) is not None]
        kept = sum(getattr(new.model.stations[column], attribute) is not None for column in had)
        if kept < _PART_KEPT * len(had):
            yield f"it has lost the {plural} of {len(had) - kept:,} stations"


def _active_stations(version: TrainedVersion) -> list[Station]:
    """Returns the stations with trips in the version's last two weeks: all, if it kept no counts or they were shut."""
    stations = version.model.stations
    trips = np.nansum(version.history.counts[-_ACTIVE_HOURS:], axis=(0, 2))
    return [station for column, station in enumerate(stations) if trips[column] >= _ACTIVE_TRIPS] or list(stations)


def _altered_counts(current: TrainedVersion, new: TrainedVersion) -> Iterator[str]:
    """Scores on the new data cannot show that it is wrong, but the days that both versions hold can."""
    first, end = max(current.history.first_hour, new.history.first_hour), min(current.end_hour, new.end_hour)
    flow = current.model.flow_positions[0]
    had, has = (version.history.between(first, end).counts[..., flow] for version in (current, new))
    in_both = np.flatnonzero(~np.isnan(had).all(axis=1) & ~np.isnan(has).all(axis=1))
    if len(in_both) < _FEWEST_SHARED_HOURS:
        return
    day_before, day_now = (_median_day(in_both % 24, np.nansum(counts[in_both], axis=1)) for counts in (had, has))
    misfit = {shift: np.abs(np.roll(day_before, shift) - day_now).sum() for shift in range(-11, 13)}
    shift = min(misfit, key=misfit.__getitem__)
    if day_now.sum() < _PART_OF_TRIPS_KEPT * day_before.sum():
        yield f"it has lost {1 - day_now.sum() / day_before.sum():.0%} of the trips on the days that both cover"
    elif misfit[shift] < misfit[0] / 2:
        yield f"its counts are {abs(shift)} h {'later' if shift > 0 else 'earlier'} on the days that both cover"


def _median_day(hour_of_day: NDArray[np.int64], trips: Floats) -> Floats:
    """Returns the usual trips in each of 24 hours. Medians, because curing a few false counts is no loss."""
    day = np.zeros(24, np.float32)
    for hour in np.unique(hour_of_day):
        day[hour] = np.median(trips[hour_of_day == hour])
    return day
