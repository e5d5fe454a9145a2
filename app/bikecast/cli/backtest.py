"""`bikecast backtest`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from bikecast.cli.options import HoursOption, SeedOption, StoreOption
from bikecast.cli.progress import progress_bar

_STATIONS_SHOWN = 20
_HEADINGS = {"wql": "quantile loss", "weekly_mean_wql": "weekly mean's", "gain": "gain", "mae": "error an hour"}


def backtest(
    data: Annotated[Path, typer.Argument(help="A data set folder, or the UCI hour.csv.")],
    days: Annotated[int, typer.Option(min=1, help="How many of the last days to forecast.")] = 28,
    hours: HoursOption = 24,
    start_hour: Annotated[int, typer.Option(min=0, max=23, help="The hour of the day at which it is made.")] = 0,
    weather: Annotated[bool, typer.Option(help="Give each forecast the weather that then happened.")] = True,
    vans: Annotated[int, typer.Option(min=0, help="Also replay the days with so many vans following plans.")] = 0,
    events_of: Annotated[str | None, typer.Option(metavar="NAME", help="Apply this model's stored events.")] = None,
    store: StoreOption = None,
    seed: SeedOption = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, for every station, as JSON.")] = False,
) -> None:
    """Train on all but the last days, forecast those one by one as the service would, and score the forecasts."""
    import bikecast

    with progress_bar("Backtesting") as progress:
        figures = bikecast.backtest(
            data,
            days=days,
            hours=hours,
            start_hour=start_hour,
            weather=weather,
            vans=vans,
            events_of=events_of,
            store=store,
            seed=seed,
            progress=progress,
        ).document()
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
    if vans:
        _show_vans(figures["vans"])


def _show_vans(runs: dict[str, dict[str, int]]) -> None:
    without = runs["no vans"]
    typer.echo(f"\nThe same days' {without['trips']:,} trips, with vans at work from 06:00 to 22:00:")
    headings = "vans", "failed trips", "avoided", "km", "stops", "bikes moved"
    typer.echo(" " * 22 + "".join(f"{heading:>14}" for heading in headings))
    for label, run in runs.items():
        avoided = without["failed_trips"] - run["failed_trips"]
        cells = run["vans"], run["failed_trips"], avoided, run["km"], run["stops"], run["bikes_moved"]
        typer.echo(f"  {label:<20}" + "".join(f"{cell:>14,}" for cell in cells))


def _show(title: str, rows: dict[str, dict[str, Any]]) -> None:
    width = max(map(len, [title, *rows]))
    typer.echo(f"\n{title:<{width}}" + "".join(f"{heading:>15}" for heading in (*_HEADINGS.values(), "in 80% band")))
    for label, row in rows.items():
        cells = [f"{row[score]:.0%}" if score == "gain" else f"{row[score]:.3f}" for score in _HEADINGS]
        typer.echo(f"{label:<{width}}" + "".join(f"{cell:>15}" for cell in (*cells, f"{1 - row['outside_80']:.0%}")))
