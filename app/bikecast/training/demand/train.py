"""Trains a demand model, scores it on the last weeks, and stores it as a new version."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from bikecast.data.history import DataSet
from bikecast.data.system import Station, System
from bikecast.errors import InvalidInputError
from bikecast.model.demand.model import DemandModel
from bikecast.progress import Progress, ignore_progress, part_of
from bikecast.store.store import Store
from bikecast.training import promotion
from bikecast.training.backtest import replay, until
from bikecast.training.demand.fit import counted_flows, fit
from bikecast.training.demand.untrained import untrained
from bikecast.training.report.demand import Trial, demand_findings, loss_to_the_weekly_mean
from bikecast.training.report.page import report_files
from bikecast.training.scores import Errors
from bikecast.training.versions import TrainedVersion

_FEWEST_HOURS = 18  # a day, whose night may lack rows
_VALIDATION_DAYS = 21
_TRIAL_EFFORT = 0.4  # the trial is thrown away, so the scores are a little worse than the stored model's would be


@dataclass(frozen=True)
class Trained:
    """A stored version, and what became of it."""

    version: str
    scores: dict[str, float]
    validation_days: int
    promoted: bool
    warnings: list[str]
    objections: list[str]
    """Why it should not replace the version that was current."""
    head_to_head: promotion.HeadToHead | None


def prepared(data: DataSet) -> DataSet:
    """Returns the data from its first count to its last, placed where its stations are if it names no position."""
    history = data.history
    counted = np.flatnonzero(~np.isnan(history.counts).all(axis=(1, 2))) + history.first_hour
    if len(counted) < _FEWEST_HOURS:
        raise InvalidInputError(f"training needs a day of counts, and there are {len(counted)} hours")
    counted_hours = history.between(int(counted[0]), int(counted[-1]) + 1)
    return replace(data, system=_placed(data.system, data.stations), history=counted_hours)


def _placed(system: System, stations: Sequence[Station]) -> System:
    placed = [(s.latitude, s.longitude) for s in stations if s.latitude is not None and s.longitude is not None]
    if placed and (system.latitude is None or system.longitude is None):
        latitude, longitude = map(fmean, zip(*placed, strict=True))
        return system.model_copy(update={"latitude": latitude, "longitude": longitude})
    return system


def initialise(system: System, stations: Sequence[Station], name: str, store: Store) -> str:
    """Stores a version that has seen no counts of this system, makes it current, and returns its number."""
    store.check_writable(name)
    hour = system.clock.current_hour()
    fitted = untrained(_placed(system, stations), stations, hour)
    now = system.clock.iso(hour)
    data = {"first": now, "last": now, "untrained": True, "weather_hours": {}, "synthetic": system.synthetic}
    version = store.add(name, fitted.files, fitted.manifest | {"scores": {}, "credit": system.credit, "data": data})
    store.promote(name, version)
    return version


def train(
    data: DataSet,
    name: str,
    store: Store,
    seed: int = 0,
    promote: bool | None = None,
    effort: float = 1.0,
    progress: Progress = ignore_progress,
    keep_counts: bool = True,
) -> Trained:
    """Scores a trial on the last days, then trains on everything and stores that.

    The version becomes current if nothing speaks against it, unless `promote` decides. Without `keep_counts` it holds
    no rows of the data, so it has no report and may be shared.
    """
    store.check_writable(name)
    promotion.check_kind(store, name, "demand")
    data = prepared(data)
    origins = _validation_origins(data)
    trial = _trial(data, origins[0], seed, effort * _TRIAL_EFFORT, part_of(progress, 0, 0.27))
    replayed = replay(trial, data, origins, progress=part_of(progress, 0.27, 0.33))
    scores = Errors(replayed).headline()
    final = fit(data, seed, effort, part_of(progress, 0.33, 1), keep_counts)

    description = {"seed": seed, "scores": scores, "validation_days": len(origins), "credit": data.system.credit}
    manifest = final.manifest | description | {"data": _describe(data)}
    new = DemandModel(name, "0", manifest, final.files)

    objections: list[str] = []
    head_to_head = None
    if promote is not False and (current := promotion.served_model(store, name)):
        objections, head_to_head = _objections(TrainedVersion.of(current), new, trial, data, origins, effort)
    findings = demand_findings(new, data, final.losses, Trial(trial, replayed), head_to_head, objections)
    version = store.add(name, final.files, manifest, partial(report_files, findings) if keep_counts else None)
    promoted = not objections if promote is None else promote
    if promoted:
        store.promote(name, version)
    return Trained(version, scores, len(origins), promoted, findings.all_warnings(), objections, head_to_head)


def train_unscored(data: DataSet, name: str, store: Store, seed: int, effort: float, progress: Progress) -> None:
    """Trains a model and makes it current, with no trial, report or checks. It is for a store that is thrown away."""
    data = prepared(data)
    fitted = fit(data, seed, effort, progress)
    description = {"seed": seed, "scores": {}, "credit": data.system.credit, "data": _describe(data)}
    store.promote(name, store.add(name, fitted.files, fitted.manifest | description))


def _trial(data: DataSet, end: int, seed: int, effort: float, progress: Progress) -> DemandModel:
    """Returns a model that has seen nothing from hour `end` on. With under a day before that, it has seen nothing."""
    earlier, flows = until(data, end), counted_flows(data.history)
    if len(earlier.history.counts) < 24 or counted_flows(earlier.history) != flows:
        return untrained(data.system, data.stations, data.history.first_hour, flows).load()
    return fit(earlier, seed, effort, progress).load()


def _objections(
    current: TrainedVersion, new: DemandModel, trial: DemandModel, data: DataSet, origins: range, effort: float
) -> tuple[list[str], promotion.HeadToHead | None]:
    """Returns why the new version should not replace the current one, and how the two score if they can be compared."""
    new_version = TrainedVersion(new, new.metadata.spans, data.history)
    if objections := promotion.why_data_is_worse(current, new_version):
        return objections, None
    head_to_head = promotion.head_to_head(current, new, trial, data, origins)
    unseen = [origin for origin in origins if origin >= current.end_hour]
    if head_to_head and head_to_head.is_worse and unseen:
        # The quick trial has had less training and up to three weeks less data, which can cost it several percent.
        full_trial = _trial(data, unseen[0], new.manifest["seed"], effort, ignore_progress)
        head_to_head = promotion.head_to_head(current, new, full_trial, data, origins)
    if head_to_head and head_to_head.is_worse:
        objections.append(f"it forecasts worse: {head_to_head}")
    if current.counted_hours and (loss := loss_to_the_weekly_mean(new.manifest["scores"])):
        objections.append(f"it {loss}")
    return objections, head_to_head


def _validation_origins(data: DataSet) -> range:
    """Returns the starts of the last days with trips. They take at most a quarter of the hours that have any."""
    busy = np.flatnonzero((data.history.counts > 0).any(axis=(1, 2))) + data.history.first_hour
    if len(busy) < _FEWEST_HOURS // 3:
        raise InvalidInputError(f"the counts have trips in only {len(busy)} hours, too few to learn from")
    end = int(busy[-1]) + 1
    days = int(np.clip((end - busy[len(busy) * 3 // 4]) // 24, 1, _VALIDATION_DAYS))
    return range(end - 24 * days, end, 24)


def _describe(data: DataSet) -> dict[str, object]:
    """Returns what the manifest says of the training data."""
    history, clock = data.history, data.system.clock
    digest = hashlib.sha256(f"{history.first_hour} {history.station_ids}".encode())
    for array in (history.counts, history.shares, history.weather):
        digest.update(np.ascontiguousarray(array).data)
    return {
        "first": clock.iso(history.first_hour),
        "last": clock.iso(history.end_hour - 1),
        "weather_hours": promotion.weather_hours(history),
        "inferred_hours": promotion.inferred_hours(history),
        "sha256": digest.hexdigest(),
        "synthetic": data.system.synthetic,
    }
