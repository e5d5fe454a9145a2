"""`bikecast models`: list and compare versions, and choose the one that is served."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bikecast
from bikecast.cli.options import StoreOption, open_store
from bikecast.errors import DamagedVersionError

if TYPE_CHECKING:
    from bikecast.store.store import Store

app = typer.Typer(help="List, compare, promote and roll back model versions.", no_args_is_help=True)

# The rows of `compare`: each figure's key, label and format.
_DATA_ROWS = (
    ("version", "version", ""),
    ("data_from", "data from", ""),
    ("data_to", "data to", ""),
    ("days_of_counts", "days of counts", ","),
    ("stations", "stations", ","),
    ("capacities", "with a capacity", ","),
    ("flows", "flows", ""),
    ("weather_fields", "weather fields", ""),
    ("holidays", "holidays", ""),
)
_SCORE_ROWS = (
    ("days_seen", "days trained on", ""),
    ("wql", "quantile loss", ".3f"),
    ("weekly_mean_wql", "weekly mean's", ".3f"),
    ("mae", "error an hour", ".2f"),
    ("bias", "bias", "+.1%"),
    ("coverage_80", "in 80% band", ".0%"),
)


@app.command("list")
def list_versions(store: StoreOption = None) -> None:
    """Show every version with its data and scores. A star marks the current one."""
    models = open_store(store)
    names = models.names()
    if not names:
        typer.echo(f"{models.path} has no models; `bikecast train` adds one")
    width = max(map(len, names), default=0)
    for name in names:
        try:
            current = models.current(name)
        except DamagedVersionError as error:
            current = None
            typer.echo(error)
        for version in models.versions(name):
            star = "*" if version == current else " "
            typer.echo(f"{star} {name:<{width}} {version:>3}  {_describe(models, name, version)}")


@app.command()
def compare(
    name: str,
    first: Annotated[str, typer.Argument(metavar="VERSION")],
    second: Annotated[str, typer.Argument(metavar="VERSION")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A data set to score on. Default: the newer version's, and observations."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Show two versions side by side: what each was built on, and its scores on the same days."""
    comparison = bikecast.compare(name, first, second, data=data, store=store)
    versions = comparison.document()["versions"]
    _show_side_by_side(_DATA_ROWS, versions)
    if days := comparison.days:
        typer.echo(f"\nDay-ahead forecasts of {days['count']} days, from {days['first'][:16]}:")
        _show_side_by_side(_SCORE_ROWS, versions)
        if versions[0]["days_seen"] != versions[1]["days_seen"]:
            typer.echo(
                "A version scores better on days that it was trained on. Later days, with --data, would be fair."
            )
    if lacks := comparison.second_lacks:
        typer.echo(f"\nVersion {second}, beside version {first}:" + "".join(f"\n  - {lack}" for lack in lacks))


@app.command()
def promote(name: str, version: str, store: StoreOption = None) -> None:
    """Make a version current. Running servers take it up by themselves."""
    bikecast.promote(name, version, store=store)
    typer.echo(f"{name} version {version} is current")


@app.command()
def rollback(name: str, store: StoreOption = None) -> None:
    """Restore the version that was current before."""
    typer.echo(f"{name} version {bikecast.rollback(name, store=store)} is current again")


def _show_side_by_side(rows: tuple[tuple[str, str, str], ...], versions: list[dict[str, Any]]) -> None:
    for key, label, style in rows:
        cells = ["none" if version[key] is None else format(version[key], style) for version in versions]
        typer.echo(f"{label:<16}" + "".join(f"{cell:>14}" for cell in cells))


def _describe(store: Store, name: str, version: str) -> str:
    """Returns a version's kind, date, data and scores on one line, or its damage."""
    try:
        manifest = store.read(name, version).manifest
    except DamagedVersionError as error:
        return str(error)
    parts = [f"{manifest.get('kind', ''):<6}", f"trained {manifest['created'][:16]}Z"]
    if (data := manifest.get("data", {})).get("untrained"):
        parts.append("no counts yet")
    elif data.get("first"):
        parts.append(f"data {str(data['first'])[:10]} to {str(data['last'])[:10]}")
    if data.get("inferred_hours"):
        parts.append(f"{data['inferred_hours']:,} hours inferred")
    parts += [f"{score}={value:.4g}" for score, value in manifest.get("scores", {}).items() if value is not None]
    return "  ".join(parts)
