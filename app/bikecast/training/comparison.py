"""Two stored versions side by side on the same days, as `bikecast models compare` shows them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bikecast.data.history import DataSet, Observed
from bikecast.data.identity import Identity, why_different
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.training.promotion import why_data_is_worse
from bikecast.training.versions import KEPT_HOURS, TrainedVersion, daily_errors

_MOST_DAYS, _FEWEST_FAIR_DAYS = 21, 3
_DAYS_BEFORE_SCORING = 7  # for the live correction and the weekly mean


def own_counts(model: DemandModel, observed: Observed) -> DataSet:
    """Returns a version's last weeks of training data, and the latest weeks that the service has observed."""
    forecaster = Forecaster(model, observed)
    latest_observed = observed.latest_hour(model.system.clock.current_hour()) or 0
    end = max(TrainedVersion.of(model).end_hour, latest_observed + 1)
    return DataSet(model.system, forecaster.stations(), forecaster.counts(end - KEPT_HOURS, end))


def compare_versions(first: TrainedVersion, second: TrainedVersion, data: DataSet) -> dict[str, Any]:
    """Returns what each version was built on, its scores on the same days of `data`, and what the second lacks.

    Versions of different systems, or with no flow in common, get no scores.
    """
    versions = first, second
    described = [_describe(version) for version in versions]
    comparison = {"versions": described, "days": None, "second_lacks": why_data_is_worse(first, second)}
    if why_different(first.identity, second.identity) or not set(first.model.flows) & set(second.model.flows):
        return comparison
    for version in versions:
        _check_suits(data, version)

    origins = _fair_days(versions, data)
    for description, version, errors in zip(
        described, versions, daily_errors([first.model, second.model], data, origins), strict=True
    ):
        total = errors.sum()
        if not total.trips:
            raise InvalidInputError("the data's last days have no trips at the stations of both versions", "data")
        description |= {"days_seen": int(version.has_seen(origins).sum()), **total.figures(), **total.calibration()}
    clock = data.system.clock
    days = {"count": len(origins), "first": clock.iso(origins[0]), "until": clock.iso(origins[-1] + 24)}
    return comparison | {"days": days}


def _describe(version: TrainedVersion) -> dict[str, Any]:
    model = version.model
    return {
        "version": model.version,
        "data_from": model.manifest["data"]["first"][:10] if version.counted_hours else None,
        "data_to": model.manifest["data"]["last"][:10] if version.counted_hours else None,
        "days_of_counts": version.counted_hours // 24,
        "stations": len(model.stations),
        "capacities": sum(station.capacity is not None for station in model.stations),
        "flows": len(model.flows),
        "weather_fields": len(model.weather_columns),
        "holidays": model.system.holidays,
    }


def _check_suits(data: DataSet, version: TrainedVersion) -> None:
    model = version.model
    if difference := why_different(version.identity, Identity.of(data)):
        raise InvalidInputError(f"the data is of another system than version {model.version}: {difference}", "data")
    if model.stations and not data.stations:
        raise InvalidInputError(f"version {model.version} needs counts by station, and the data has none", "data")


def _fair_days(versions: Sequence[TrainedVersion], data: DataSet) -> range:
    """Returns the starts of the latest days that neither version was trained on, or else both, or else any.

    A version scores better on days that it has seen, so the others would flatter one of the two.
    """
    history = data.history
    busy = np.flatnonzero((history.counts > 0).any(axis=(1, 2))) + history.first_hour
    days = range(busy[-1] + 1 - 24, busy[0] + 24 * _DAYS_BEFORE_SCORING, -24)[::-1] if len(busy) else range(0)
    if not days:
        message = f"comparing needs more than {_DAYS_BEFORE_SCORING + 1} days of counts; give a data set with --data"
        raise InvalidInputError(message, "data")
    times_seen = sum(version.has_seen(days).astype(int) for version in versions)
    for is_fair in (times_seen == 0, times_seen == len(versions)):
        runs = np.flatnonzero(np.diff(is_fair, prepend=False, append=False)).reshape(-1, 2)
        for begin, end in runs[::-1]:
            if end - begin >= _FEWEST_FAIR_DAYS:
                return days[begin:end][-_MOST_DAYS:]
    return days[-_MOST_DAYS:]
