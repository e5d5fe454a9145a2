"""`bikecast observations`: remove what a model was sent."""

from typing import Annotated

import typer

from bikecast.cli.options import StoreOption, open_observations, open_store, parse_hour
from bikecast.errors import InvalidInputError

app = typer.Typer(help="Change the observations that models were sent.", no_args_is_help=True)


@app.command()
def delete(
    name: str,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="The first hour to delete.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The first hour to keep again.")] = None,
    station: Annotated[str | None, typer.Option(metavar="ID", help="Delete at this station only.")] = None,
    store: StoreOption = None,
) -> None:
    """Delete the observations of some hours, or of a station. Running servers follow by themselves."""
    from bikecast.model.demand.model import DemandModel
    from bikecast.store.loading import load

    if start is None and until is None and station is None:
        raise InvalidInputError("say what to delete, with at least one of --from, --until and --station")
    models = open_store(store)
    model = load(models.read(name))
    if not isinstance(model, DemandModel):
        raise InvalidInputError(f"{name} is a table model, which has no observations")
    clock = model.system.clock
    start_time = None if start is None else clock.time(parse_hour(start, clock, "--from"))
    until_time = None if until is None else clock.time(parse_hour(until, clock, "--until"))
    with open_observations(models) as observations:
        receipt = observations.delete(model, start_time, until_time, station)
    place = name if station is None else f"{name} at station {station}"
    typer.echo(f"Deleted the observations of {place} in {receipt.hours:,} hour{'' if receipt.hours == 1 else 's'}")
    for station_id in receipt.withdrawn_stations:
        typer.echo(f"Station {station_id} is no longer announced")
