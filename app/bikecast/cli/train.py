"""`bikecast train`."""

from pathlib import Path
from typing import Annotated

import typer

import bikecast
from bikecast.cli.options import SeedOption, StoreOption, naming_the_option
from bikecast.cli.progress import progress_bar
from bikecast.errors import InvalidInputError


def train(
    name: Annotated[str, typer.Option(help="The model's name in the store.")],
    data: Annotated[
        Path | None,
        typer.Argument(
            help="A data set folder, the UCI hour.csv, or with --recipe any table. --with-observations needs none."
        ),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Learn only from the hours before this.")] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME_OR_FILE", help="Train a table model instead.")] = None,
    seed: SeedOption = 0,
    promote: Annotated[
        bool | None,
        typer.Option(
            "--promote/--no-promote",
            help="Make the new version current, or do not. Default: only if it is no worse than the current one.",
        ),
    ] = None,
    with_observations: Annotated[
        bool, typer.Option("--with-observations", help="Add what the service was sent or inferred for this model.")
    ] = False,
    shareable: Annotated[
        bool, typer.Option("--shareable", help="Keep no rows of the data in the version: no last weeks, no report.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Train a model, score it on held-out data, and store it as a new version."""
    from bikecast.training.report.page import REPORT_FILE

    with progress_bar("Training") as progress, naming_the_option("until"):
        trained = bikecast.train(
            data,
            name,
            store=store,
            until=until,
            recipe=recipe,
            seed=seed,
            promote=promote,
            with_observations=with_observations,
            shareable=shareable,
            progress=progress,
        )
    typer.echo(trained.summary)
    for warning in trained.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(
        f"{name} version {trained.version} is in {trained.folder}{' and is current' if trained.promoted else ''}"
    )
    if (report := trained.folder / REPORT_FILE).exists():
        typer.echo(f"Report: {report}")

    reasons = "".join(f"\n  - {objection}" for objection in trained.objections)
    if reasons and trained.promoted:
        typer.echo(f"warning: --promote made it current, although{reasons}", err=True)
    elif reasons:
        raise InvalidInputError(
            f"version {trained.version} was not made current, because{reasons}\n"
            f"To serve it all the same, run: bikecast models promote {name} {trained.version}"
        )
