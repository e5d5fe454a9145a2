"""Trains a demand model, scores it on the last weeks, and stores it as a new version."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from bikecast.data.history import DataSet
from bikecast.errors import InvalidInputError
from bikecast.model.demand.model import DemandModel
from bikecast.store.store import Store
from bikecast.training import promotion
from bikecast.training.backtest import replay, until
from bikecast.training.demand.descent import Progress, part_of
from bikecast.training.demand.fit import fit
from bikecast.training.report.demand import Trial, demand_findings, loss_to_the_weekly_mean
from bikecast.training.report.page import report_files
from bikecast.training.scores import Errors
from bikecast.training.versions import TrainedVersion

FEWEST_DAYS = 10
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
    history, system = data.history, data.system
    counted = np.flatnonzero(~np.isnan(history.counts).all(axis=(1, 2))) + history.first_hour
    if len(counted) < FEWEST_DAYS * 20:  # a night may lack rows
        raise InvalidInputError(f"training needs {FEWEST_DAYS} days of counts, and there are {len(counted)} hours")
    placed = [(s.latitude, s.longitude) for s in data.stations if s.latitude is not None and s.longitude is not None]
    if placed and (system.latitude is None or system.longitude is None):
        latitude, longitude = map(fmean, zip(*placed, strict=True))
        system = system.model_copy(update={"latitude": latitude, "longitude": longitude})
    return replace(data, system=system, history=history.between(int(counted[0]), int(counted[-1]) + 1))


def train(
    data: DataSet,
    name: str,
    store: Store,
    seed: int = 0,
    promote: bool | None = None,
    effort: float = 1.0,
    progress: Progress = lambda done: None,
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
    trial = fit(until(data, origins[0]), seed, effort * _TRIAL_EFFORT, part_of(progress, 0, 0.27)).load()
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
        full_trial = fit(until(data, unseen[0]), new.manifest["seed"], effort, lambda done: None).load()
        head_to_head = promotion.head_to_head(current, new, full_trial, data, origins)
    if head_to_head and head_to_head.is_worse:
        objections.append(f"it forecasts worse: {head_to_head}")
    if loss := loss_to_the_weekly_mean(new.manifest["scores"]):
        objections.append(f"it {loss}")
    return objections, head_to_head


def _validation_origins(data: DataSet) -> range:
    """Returns the starts of the last days with trips. They take at most a quarter of the hours that have any."""
    busy = np.flatnonzero((data.history.counts > 0).any(axis=(1, 2))) + data.history.first_hour
    if len(busy) < 24:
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
        "sha256": digest.hexdigest(),
        "synthetic": data.system.synthetic,
    }
