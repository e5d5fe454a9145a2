"""`bikecast simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from bikecast.cli.options import SeedOption, parse_hour
from bikecast.errors import InvalidInputError


def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    stations: Annotated[int, typer.Option(min=0, max=20_000, help="0 gives the system's total alone.")] = 30,
    days: Annotated[int, typer.Option(min=1, max=3660)] = 180,
    trips: Annotated[bool, typer.Option("--trips", help="Monthly trip exports, in place of a data set.")] = False,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Where it ends. Default: the current hour.")] = None,
    hidden_demand: Annotated[
        bool, typer.Option("--hidden-demand", help="Stations run empty and full, and the shares say for how long.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Write a synthetic town whose true rates are known: commuters, weather, holidays and growth."""
    from bikecast.data import simulation
    from bikecast.data.simulated_files import write_town

    if trips and (hidden_demand or not stations):
        raise InvalidInputError("--trips needs at least one station, and cannot show --hidden-demand")
    system = simulation.SYSTEM
    end = None if until is None else parse_hour(until, system.clock, "--until")
    write_town(simulation.simulate(stations, days, seed, end, hidden_demand), out, trips, seed)
    step = f"import {out} --out DIR --timezone {system.timezone}" if trips else f"train {out} --name NAME"
    typer.echo(f"Wrote a synthetic town of {stations:,} stations over {days:,} days to {out}. Next: bikecast {step}")
