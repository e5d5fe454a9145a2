"""`bikecast init`."""

from pathlib import Path
from typing import Annotated

import typer

import bikecast
from bikecast.cli.options import StoreOption


def init(
    name: Annotated[str, typer.Argument(help="The new model's name in the store.")],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The system's zone, such as Europe/Oslo.")],
    holidays: Annotated[str | None, typer.Option(metavar="CODE", help="A country or region: NO, US-DC.")] = None,
    gbfs: Annotated[str | None, typer.Option(metavar="URL", help="The system's gbfs.json. It is remembered.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="To send to the feed. Repeatable.")
    ] = None,
    stations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of a feed: station_information, or a table.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Start a model for a system that has no counts yet, from its GBFS feed or a list of its stations."""
    headers = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in header or ())}
    made = bikecast.init(
        name, timezone=timezone, holidays=holidays, gbfs=gbfs, headers=headers, stations=stations, store=store
    )
    for warning in made.warnings:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(f"{name} version {made.version} has {made.stations:,} stations, is in {made.folder} and is current")
    typer.echo(f"Next: bikecast serve{f' --store {store}' if store else ''}")
