"""`bikecast train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bikecast.cli.options import SeedOption, StoreOption, open_observations, open_store, parse_hour
from bikecast.cli.progress import progress_bar
from bikecast.errors import InvalidInputError

if TYPE_CHECKING:
    from bikecast.store.store import Store


def train(
    data: Annotated[Path, typer.Argument(help="A data set folder, the UCI hour.csv, or with --recipe any table.")],
    name: Annotated[str, typer.Option(help="The model's name in the store.")],
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Learn only from the hours before this.")] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME_OR_FILE", help="Train a table model instead.")] = None,
    seed: SeedOption = 0,
    promote: Annotated[bool, typer.Option(help="Make the new version current.")] = True,
    with_observations: Annotated[
        bool, typer.Option("--with-observations", help="Add what the service was sent for this model.")
    ] = False,
    shareable: Annotated[
        bool, typer.Option("--shareable", help="Keep no rows of the data in the version: no last weeks, no report.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Train a model, score it on held-out data, and store it as a new version."""
    models = open_store(store)
    if recipe is None:
        _train_demand(data, name, models, until, seed, promote, with_observations, shareable)
    elif until or with_observations:
        raise InvalidInputError("--until and --with-observations are for demand models, not for a --recipe")
    else:
        _train_table(data, name, models, recipe, seed, promote, shareable)


def _train_demand(
    path: Path, name: str, store: "Store", until: str | None, seed: int, promote: bool, observed: bool, shareable: bool
) -> None:
    from bikecast.data.folder import read_data_set

    data = read_data_set(path)
    end = None if until is None else parse_hour(until, data.system.clock, "--until")

    from bikecast.training import backtest
    from bikecast.training.demand.train import train

    if observed:
        from bikecast.training.demand.observed import with_observations

        with open_observations(store) as observations:
            data = with_observations(data, observations, name)
    if end is not None:
        data = backtest.until(data, end)
    with progress_bar("Training") as progress:
        trained = train(data, name, store, seed, promote, progress=progress, keep_counts=not shareable)
    if scores := trained.scores:
        typer.echo(
            f"Day-ahead forecasts of the last {trained.validation_days} days, by a model that had not seen them:"
        )
        typer.echo(f"  quantile loss  {scores['wql']:.3f}   weekly mean {scores['weekly_mean_wql']:.3f}")
        typer.echo(f"  error an hour  {scores['mae']:.2f}   weekly mean {scores['weekly_mean_mae']:.2f}")
        typer.echo(f"  {scores['system_outside_80']:.0%} of the system's hours fell outside the 80% interval")
    _say_stored(store, name, trained.version, trained.warnings)
    if promote and not trained.promoted:
        raise InvalidInputError(
            f"version {trained.version} scores worse than the weekly mean, so version {store.current(name)} stays"
            f" current; to serve it all the same, run: bikecast models promote {name} {trained.version}"
        )


def _train_table(path: Path, name: str, store: "Store", recipe: str, seed: int, promote: bool, shareable: bool) -> None:
    from bikecast.training.recipes.train import train_recipe

    with progress_bar("Training") as progress:
        trained = train_recipe(path, recipe, name, store, seed, promote, progress, keep_report=not shareable)
    typer.echo(trained.summary())
    _say_stored(store, name, trained.version, trained.warnings)


def _say_stored(store: "Store", name: str, version: str, warnings: list[str]) -> None:
    from bikecast.training.report.page import REPORT_FILE

    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    folder = store.folder(name, version)
    typer.echo(f"{name} version {version} is in {folder}" + " and is current" * (store.current(name) == version))
    if (folder / REPORT_FILE).exists():
        typer.echo(f"Report: {folder / REPORT_FILE}")
