"""What the report of a demand model says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bikecast.data.history import DataSet
from bikecast.model.demand.model import DemandModel
from bikecast.model.scoring import Comparison
from bikecast.training.backtest import Replayed
from bikecast.training.promotion import HeadToHead
from bikecast.training.report.findings import Findings, HeldOut, Losses


@dataclass(frozen=True)
class Trial:
    """A model that was trained without the last days, and its day-ahead forecasts of them."""

    model: DemandModel
    replayed: Replayed


def loss_to_the_weekly_mean(scores: Mapping[str, float]) -> str | None:
    """Returns the end of a sentence about a model that the weekly mean beats, and otherwise None."""
    if scores.get("gain", 0) >= 0:
        return None
    return f"scores worse than the weekly mean: a quantile loss of {scores['wql']} against {scores['weekly_mean_wql']}"


def demand_findings(
    model: DemandModel,
    data: DataSet,
    losses: Losses,
    trial: Trial,
    head_to_head: HeadToHead | None = None,
    objections: Sequence[str] = (),
) -> Findings:
    """Returns what the report shows of `model`, which was trained on `data`."""
    history, clock, replayed, scores = data.history, data.system.clock, trial.replayed, model.manifest["scores"]
    period = f"{clock.iso(history.first_hour)[:10]} to {clock.iso(history.end_hour - 1)[:10]}"
    facts = {
        "Data": period + (" (synthetic)" if data.system.synthetic else ""),
        "Stations": str(len(data.stations) or "none: the whole system"),
        "Held out": f"the last {len(replayed.origins)} days, each forecast a day ahead",
        "Seed": str(model.manifest["seed"]),
    }
    charted = np.s_[:, :, :1, :1]
    of_system = Comparison(
        replayed.actual[charted], replayed.mean[charted], replayed.dispersion[charted], replayed.weekly_mean[charted]
    )
    deciles = of_system.deciles()
    held_out = HeldOut(
        quantity=f"{model.flows[0]} an hour",
        days=[clock.iso(hour)[:10] for hour in range(replayed.origins[0], replayed.origins[-1] + 24)],
        actual=of_system.actual.ravel(),
        predicted=of_system.mean.ravel(),
        low=deciles[0].ravel(),
        high=deciles[-1].ravel(),
    )
    loss = loss_to_the_weekly_mean(scores)
    warnings = [f"On the held-out days it {loss}."] if loss else []
    return Findings(title=model.name, facts=facts, scores=scores, losses=losses, held_out=held_out, warnings=warnings)
