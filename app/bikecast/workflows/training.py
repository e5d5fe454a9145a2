"""`bikecast.train`."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from bikecast.data.history import DataSet
from bikecast.errors import InvalidInputError, NotFoundError
from bikecast.live.observations import Observations
from bikecast.model.demand.model import DemandModel
from bikecast.predictor.checks import whole_number
from bikecast.predictor.inputs import Time, parse_hour
from bikecast.progress import Progress, ignore_progress
from bikecast.settings import Settings
from bikecast.store.store import Store
from bikecast.training import backtest
from bikecast.training.demand import observed
from bikecast.training.demand import train as demand
from bikecast.training.promotion import check_kind, served_model
from bikecast.training.recipes.train import train_recipe
from bikecast.workflows.arguments import MAX_SEED, check_effort
from bikecast.workflows.events import with_events
from bikecast.workflows.promoting import claim_observations
from bikecast.workflows.sources import Location, Source, as_files, data_set


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """A new version. It is stored whether or not it was `promoted` to be the current one."""

    name: str
    version: str
    folder: Path
    promoted: bool
    scores: dict[str, float]
    """On held-out data."""
    summary: str
    """The scores in words."""
    warnings: list[str]
    objections: list[str] = field(default_factory=list)
    """Why it should not replace the version that was current."""

    def __repr__(self) -> str:
        stored = f"{self.name} version {self.version} is stored, and is {'' if self.promoted else 'not '}current"
        return "\n".join([self.summary, *self.warnings, stored, *(f"  - {reason}" for reason in self.objections)])


def train(
    data: Source | DataSet | None = None,
    name: str | None = None,
    *,
    store: Location | None = None,
    until: Time | None = None,
    recipe: Location | None = None,
    seed: int = 0,
    promote: bool | None = None,
    with_observations: bool = False,
    shareable: bool = False,
    effort: float = 1.0,
    progress: Progress = ignore_progress,
) -> TrainingResult:
    """Trains a demand model on a data set folder, or with `recipe` a table model on a table, and stores it.

    With no `data`, `with_observations` trains on what the current version holds and what was observed.

    The version becomes current unless there are `objections`; `promote=True` or `False` decides instead. The options
    are those of `bikecast train`. An `effort` below 1 gives a quicker and rougher demand model, for trials.
    """
    if name is None:
        raise InvalidInputError("name: give the model's name", "name")
    if data is None and not with_observations:
        raise InvalidInputError("give DATA, or --with-observations to learn from what the service has seen", "data")
    settings = Settings(store=store)
    models, seed = Store(settings.store), whole_number(seed, "seed", 0, MAX_SEED)
    if recipe is not None:
        if data is None or until is not None or with_observations:
            raise InvalidInputError("--until and --with-observations are for demand models, not for a --recipe")
        with as_files([data], "data") as (table,):
            made = train_recipe(table, str(recipe), name, models, seed, promote is not False, progress, not shareable)
        folder = models.folder(name, made.version)
        return TrainingResult(
            name, made.version, folder, promote is not False, made.scores, made.summary(), made.warnings
        )

    current = served_model(models, name) if with_observations else None
    learned, effort = _held(current, models, name) if data is None else data_set(data), check_effort(effort)
    end = None if until is None else parse_hour(until, learned.system.clock, "until")
    claim_observations(settings, name)
    if with_observations:
        with closing(Observations(settings.database)) as observations:
            learned = observed.with_observations(learned, observations, name, judge=current)
    learned = with_events(learned, settings, name)
    warnings = _lost_history(current, learned) if current and data is None else []
    if end is not None:
        learned = backtest.until(learned, end)
    trained = demand.train(learned, name, models, seed, promote, effort, progress, keep_counts=not shareable)
    return TrainingResult(
        name=name,
        version=trained.version,
        folder=models.folder(name, trained.version),
        promoted=trained.promoted,
        scores=trained.scores,
        summary=_summary(trained),
        warnings=warnings + trained.warnings,
        objections=trained.objections,
    )


def _held(current: DemandModel | None, models: Store, name: str) -> DataSet:
    if current is None:
        check_kind(models, name, "demand")
        raise NotFoundError(f"{name} has no current version to learn from; give DATA, or run `bikecast init`", "name")
    return observed.held_by(current)


def _lost_history(current: DemandModel, data: DataSet) -> list[str]:
    """Warns if the current version learned from days that neither it nor the observations hold."""
    if days := observed.hours_lost(current, data.history) // 24:
        lacks = f"lacks {days:,} of the days that version {current.version} was trained on"
        return [f"This version {lacks}. To keep imported days, give their data set as DATA."]
    return []


def _summary(trained: demand.Trained) -> str:
    lines = []
    if scores := trained.scores:
        lines += [
            f"Day-ahead forecasts of the last {trained.validation_days} days, by a model that had not seen them:",
            f"  quantile loss  {scores['wql']:.3f}   weekly mean {scores['weekly_mean_wql']:.3f}",
            f"  error an hour  {scores['mae']:.2f}   weekly mean {scores['weekly_mean_mae']:.2f}",
            f"  {scores['system_outside_80']:.0%} of the system's hours fell outside the 80% interval",
        ]
    if trained.head_to_head:
        lines.append(f"Beside the current version: {trained.head_to_head}")
    return "\n".join(lines)
