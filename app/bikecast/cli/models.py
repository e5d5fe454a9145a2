"""`bikecast models`: list versions, and choose the one that is served."""

from typing import TYPE_CHECKING

import typer

from bikecast.cli.options import StoreOption, open_store
from bikecast.errors import DamagedVersionError

if TYPE_CHECKING:
    from bikecast.store.store import Store

app = typer.Typer(help="List, promote and roll back model versions.", no_args_is_help=True)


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
def promote(name: str, version: str, store: StoreOption = None) -> None:
    """Make a version current. Running servers take it up by themselves."""
    open_store(store).promote(name, version)
    typer.echo(f"{name} version {version} is current")


@app.command()
def rollback(name: str, store: StoreOption = None) -> None:
    """Restore the version that was current before."""
    typer.echo(f"{name} version {open_store(store).rollback(name)} is current again")


def _describe(store: "Store", name: str, version: str) -> str:
    try:
        manifest = store.read(name, version).manifest
    except DamagedVersionError as error:
        return str(error)
    parts = [f"{manifest.get('kind', ''):<6}", f"trained {manifest['created'][:16]}Z"]
    if (data := manifest.get("data", {})).get("first"):
        parts.append(f"data {str(data['first'])[:10]} to {str(data['last'])[:10]}")
    parts += [f"{score}={value:.4g}" for score, value in manifest.get("scores", {}).items() if value is not None]
    return "  ".join(parts)
