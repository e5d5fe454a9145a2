"""What the report of a demand model says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bikecast.data.history import DataSet
from bikecast.model.demand.model import DemandModel
from bikecast.training.backtest import Replayed
from bikecast.training.promotion import HeadToHead
from bikecast.training.report.accuracy import HeldOutDays
from bikecast.training.report.findings import Findings, Losses
from bikecast.training.report.lead_times import by_lead_time
from bikecast.training.report.neurons import demand_neurons
from bikecast.training.report.previous_version import beside_previous_version
from bikecast.training.report.stations import by_station
from bikecast.training.report.wording import counted

_ENOUGH_DAYS = 7
_UNTESTED = (
    "This model has too few days of counts to be tested: a fair test needs one day to learn from and another to"
    " forecast. Judge it by its live scores, and train it again when there are more counts."
)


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
    scores, facts = model.manifest.get("scores", {}), _facts(model, data)
    if not _is_telling(trial.replayed, data):
        sections = beside_previous_version(data, range(0), None, objections)
        return Findings(model.name, facts, losses, [_UNTESTED], sections=sections)

    days = HeldOutDays(data, trial.replayed, model.flows)
    sections = [days.overall(), days.by_day(), days.by_hour_of_day()]
    sections += by_lead_time(days, trial.model) + by_station(days)
    sections += beside_previous_version(data, days.origins, head_to_head, objections)
    sections.append(demand_neurons(model, data))
    loss = loss_to_the_weekly_mean(scores)
    return Findings(
        title=model.name,
        facts=facts,
        losses=losses,
        warnings=[f"On the held-out days it {loss}."] if loss else [],
        whose_scores=_whose_scores(days, trial.model),
        sections=sections,
    )


def _is_telling(replayed: Replayed, data: DataSet) -> bool:
    """Returns whether the held-out days have trips, and a day before them for the trial and the weekly mean."""
    return bool(replayed.origins[0] - data.history.first_hour >= 24 and (replayed.actual > 0).any())


def _facts(model: DemandModel, data: DataSet) -> dict[str, str]:
    history, clock = data.history, data.system.clock
    period = f"{clock.iso(history.first_hour)[:10]} to {clock.iso(history.end_hour - 1)[:10]}"
    facts = {
        "Data": period + (" (synthetic)" if data.system.synthetic else ""),
        "Stations": f"{len(data.stations):,}" if data.stations else "none: the whole system",
        "Seed": str(model.manifest["seed"]),
    }
    return facts | ({"Credit": data.system.credit} if data.system.credit else {})


def _whose_scores(days: HeldOutDays, trial: DemandModel) -> str:
    number, history = len(days.origins), days.data.history
    weather = history.between(days.origins[0], history.end_hour).weather
    text = (
        f"The stored model has learned from all of the data, so no day is left to test it on. These scores are of a"
        f" trial, trained more briefly and without the last {counted(number, 'day')} ({days.period}), and then"
        f" discarded. It forecast each of those days at {days.start_time}, from the counts until then"
    )
    if trial.weather_columns and not np.isnan(weather).all():
        text += " and the weather that then happened. In service it gets only a weather forecast, and may do worse."
    else:
        text += " and with no weather. Rain and cold therefore take it by surprise."
    if number < _ENOUGH_DAYS:
        text += f" With only {counted(number, 'day')} to go by, take every figure as rough."
    return text
