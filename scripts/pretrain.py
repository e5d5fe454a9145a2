"""Fits the weights that every demand model starts from. docs/pretraining.md says when and how."""

from pathlib import Path
from typing import Annotated

import torch
import typer

from bikecast.training.demand.pretrained import SHIPPED, shipped
from bikecast.training.pretraining.fit import pretrain
from bikecast.training.pretraining.periods import read_without_periods


def main(
    folders: Annotated[list[Path], typer.Argument(help="Data sets of several systems.")],
    leave_out: Annotated[
        Path | None, typer.Option(help="A TOML file of periods to leave out: tables of `set`, `start` and `days`.")
    ] = None,
    credit: Annotated[list[str] | None, typer.Option(help="A source of the data. Default: those shipped.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write.")] = SHIPPED,
    effort: Annotated[float, typer.Option(min=0.01, help="Scales the steps of every fit.")] = 1,
) -> None:
    """Fit what the systems have in common."""
    torch.set_num_threads(1)
    data_sets = [read_without_periods(folder, leave_out) for folder in folders]
    pretrain(data_sets, credit or shipped().about.credit, effort).write(out)
    typer.echo(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
