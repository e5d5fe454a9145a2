"""Trains a demand model, scores it on the last weeks, and stores it as a new version."""

import hashlib
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bikecast.data.history import DataSet
from bikecast.errors import InvalidInputError
from bikecast.store.store import Store
from bikecast.training.backtest import replay, until
from bikecast.training.demand.descent import Progress, part_of
from bikecast.training.demand.fit import fit
from bikecast.training.report.findings import Findings, HeldOut
from bikecast.training.report.page import REPORT_FILE, render
from bikecast.training.scores import Errors

FEWEST_DAYS = 10
_VALIDATION_DAYS = 21
_VALIDATION_EFFORT = 0.4  # its model is thrown away, so the scores are a little worse than the stored one's would be


@dataclass(frozen=True)
class Trained:
    version: str
    scores: dict[str, float]
    validation_days: int
    promoted: bool
    warnings: list[str]


def prepared(data: DataSet) -> DataSet:
    """Cut to the hours from the first count to the last, and placed where its stations are if it names no position."""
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
    promote: bool = True,
    effort: float = 1.0,
    progress: Progress | None = None,
    keep_counts: bool = True,
) -> Trained:
    """Without `keep_counts` the version holds no rows of the data, so it has no report and may be shared."""
    store.check_writable(name)
    data, progress = prepared(data), progress or (lambda done: None)
    history, clock = data.history, data.system.clock
    origins = _validation_origins(data)
    trial = fit(until(data, origins[0]), seed, effort * _VALIDATION_EFFORT, part_of(progress, 0, 0.27))
    replayed = replay(trial.load(), data, origins, progress=part_of(progress, 0.27, 0.33))
    errors = Errors(replayed)
    scores = errors.headline()
    final = fit(data, seed, effort, part_of(progress, 0.33, 1), keep_counts)

    first, last = clock.iso(history.first_hour), clock.iso(history.end_hour - 1)
    actual, mean, low, high = (
        values[:, :, 0, 0].ravel() for values in (replayed.actual, replayed.mean, errors.low, errors.high)
    )
    findings = Findings(
        title=name,
        facts={
            "Data": f"{first[:10]} to {last[:10]}" + (" (synthetic)" if data.system.synthetic else ""),
            "Stations": str(len(data.stations) or "none: the whole system"),
            "Held out": f"the last {len(origins)} days, each forecast a day ahead",
            "Seed": str(seed),
        },
        scores=scores,
        losses=final.losses,
        held_out=HeldOut(
            f"{final.manifest['flows'][0]} an hour",
            [clock.iso(hour)[:10] for hour in range(origins[0], origins[-1] + 24)],
            actual,
            mean,
            low,
            high,
        ),
        warnings=[_LOSES.format(**scores)] if scores.get("gain", 0) < 0 else [],
    )
    manifest = final.manifest | {
        "data": {"first": first, "last": last, "sha256": _digest(data), "synthetic": data.system.synthetic},
        "seed": seed,
        "scores": scores,
        "validation_days": len(origins),
        "credit": data.system.credit,
    }
    version = store.add(name, final.files | ({REPORT_FILE: render(findings)} if keep_counts else {}), manifest)
    promoted = promote and (scores.get("gain", 0) >= 0 or store.current(name) is None)
    if promoted:
        store.promote(name, version)
    return Trained(version, scores, len(origins), promoted, findings.all_warnings())


_LOSES = (
    "On the held-out days it scores worse than the weekly mean: a quantile loss of {wql} against {weekly_mean_wql}."
)


def _validation_origins(data: DataSet) -> range:
    """The last days with trips. They take at most a quarter of the hours that have any."""
    busy = np.flatnonzero((data.history.counts > 0).any(axis=(1, 2))) + data.history.first_hour
    if len(busy) < 24:
        raise InvalidInputError(f"the counts have trips in only {len(busy)} hours, too few to learn from")
    end = int(busy[-1]) + 1
    days = int(np.clip((end - busy[len(busy) * 3 // 4]) // 24, 1, _VALIDATION_DAYS))
    return range(end - 24 * days, end, 24)


def _digest(data: DataSet) -> str:
    digest = hashlib.sha256(f"{data.history.first_hour} {data.history.station_ids}".encode())
    for array in (data.history.counts, data.history.shares, data.history.weather):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
