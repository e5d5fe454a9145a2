"""Fits the numbers in model/demand/events/substitution.toml. docs/events.md says what they mean."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tomli_w
import typer

from bikecast.model.demand.events.settings import SUBSTITUTION_FILE
from bikecast.training.pretraining.periods import read_without_periods
from bikecast.training.pretraining.substitution import blocks, fit_block, fit_substitution


def main(
    folders: Annotated[list[Path], typer.Argument(help="Data sets that have all of their stations, with positions.")],
    leave_out: Annotated[
        Path | None, typer.Option(help="A TOML file of periods to leave out: tables of `set`, `start` and `days`.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The file to write.")] = SUBSTITUTION_FILE,
) -> None:
    """Fit where riders go when a station closes or opens, and print the shares that follow in each system."""
    systems = [list(blocks(read_without_periods(folder, leave_out))) for folder in folders]
    if not all(systems):
        raise typer.BadParameter(f"no station opened or closed in {folders[systems.index([])]}")
    settings = fit_substitution(systems)
    for folder, system in zip(folders, systems, strict=True):
        fits = [fit_block(block, settings) for block in system]
        closed, opened = np.sum([fit.moved for fit in fits], axis=0) / np.sum([fit.missing for fit in fits], axis=0)
        typer.echo(f"{folder.name}: {closed:.0%} of closed stations' trips moved, and {opened:.0%} of new ones'")
    fitted = {name: value for name, value in settings._asdict().items() if name not in settings._field_defaults}
    out.write_text(tomli_w.dumps(fitted), "utf-8")
    typer.echo(f"Wrote {fitted} to {out}")


if __name__ == "__main__":
    typer.run(main)
