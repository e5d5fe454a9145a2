"""Fits the numbers in model/demand/fitted.toml to several systems' counts. docs/model.md says when and how."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import tomli_w
import torch
import typer

from bikecast.data.folder import read_data_set
from bikecast.model.demand.settings import FITTED_FILE, default_settings
from bikecast.training.backtest import until
from bikecast.training.demand.tuning import fit_settings


def main(
    data: Annotated[list[str], typer.Argument(metavar="FOLDER[@UNTIL]...", help="Data sets, each up to a date.")],
    out: Annotated[Path, typer.Option(help="The file to write.")] = FITTED_FILE,
    effort: Annotated[float, typer.Option(min=0.01, help="Scales the steps of every fit.")] = 1,
) -> None:
    """Fit the settings that all demand models share, and print the held-out errors before and after."""
    torch.set_num_threads(1)
    data_sets = []
    for folder, _, end in (argument.partition("@") for argument in data):
        whole = read_data_set(Path(folder))
        data_sets.append(until(whole, whole.system.clock.hour(datetime.fromisoformat(end))) if end else whole)
    settings = default_settings()
    fitted, present = fit_settings(data_sets, settings, effort), settings.document()
    priors = {name: present[name] for name in ("prior_with_weather", "prior_without_weather")}
    for name, (prior, error, error_before) in fitted.priors.items():
        typer.echo(f"{name}: held-out error {error:.4f} a trip, against {error_before:.4f} with the present numbers")
        priors[name] = prior._asdict()
    out.write_text(tomli_w.dumps({"net_flow_weights": fitted.net_flow_weights, **priors}), "utf-8")
    typer.echo(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
