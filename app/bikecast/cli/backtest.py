"""`bikecast backtest`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from bikecast.cli.options import HoursOption, SeedOption
from bikecast.cli.progress import progress_bar

_STATIONS_SHOWN = 20
_HEADINGS = {"wql": "quantile loss", "weekly_mean_wql": "weekly mean's", "gain": "gain", "mae": "error an hour"}


def backtest(
    data: Annotated[Path, typer.Argument(help="A data set folder, or the UCI hour.csv.")],
    days: Annotated[int, typer.Option(min=1, help="How many of the last days to forecast.")] = 28,
    hours: HoursOption = 24,
    start_hour: Annotated[int, typer.Option(min=0, max=23, help="The hour of the day at which it is made.")] = 0,
    weather: Annotated[bool, typer.Option(help="Give each forecast the weather that then happened.")] = True,
    seed: SeedOption = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, for every station, as JSON.")] = False,
) -> None:
    """Train on all but the last days, forecast those one by one as the service would, and score the forecasts."""
    from bikecast.data.folder import read_data_set

    data_set = read_data_set(data)

    from bikecast.training.evaluation import evaluate

    with progress_bar("Backtesting") as progress:
        figures = evaluate(data_set, days, hours, start_hour, weather, seed, progress)
    if as_json:
        typer.echo(json.dumps(figures, indent=1))
        return
    typer.echo(f"{figures['forecasts']} forecasts of {hours} hours, from {figures['first'][:16]}")
    _show("Overall", figures["overall"])
    _show("Hours ahead", figures["by_lead"])
    _show("Hour of day", figures["by_hour"])
    if stations := figures["by_station"]:
        worst = sorted(stations, key=lambda station: -stations[station]["mae"])[:_STATIONS_SHOWN]
        _show("Station", {station: stations[station] for station in worst})
        if len(stations) > len(worst):
            typer.echo(f"These are the {len(worst)} of {len(stations)} with the largest errors; --json has them all.")
    if failed := figures["failed_trips"]:
        typer.echo("\nFailed pickups and returns, had each window begun at these stocks:")
        for targets, trips in failed.items():
            typer.echo(f"  {targets:<20}{trips:>10,}")
    elif stations:
        typer.echo("\nFailed trips are not scored: that needs both flows and the stations' capacities.")


def _show(title: str, rows: dict[str, dict[str, Any]]) -> None:
    width = max(map(len, [title, *rows]))
    typer.echo(f"\n{title:<{width}}" + "".join(f"{heading:>15}" for heading in (*_HEADINGS.values(), "in 80% band")))
    for label, row in rows.items():
        cells = [f"{row[score]:.0%}" if score == "gain" else f"{row[score]:.3f}" for score in _HEADINGS]
        typer.echo(f"{label:<{width}}" + "".join(f"{cell:>15}" for cell in (*cells, f"{1 - row['outside_80']:.0%}")))
