"""The `bikecast` command."""

import sys

import typer

from bikecast.cli import backtest, demo, forecast, import_, init, models, observations, plan, serve, simulate, train
from bikecast.errors import BikecastError

app = typer.Typer(
    help="Hourly demand forecasts and stock advice for bike-share dispatch.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(init.init)
app.command("import")(import_.import_)
app.command()(train.train)
app.command()(backtest.backtest)
app.command()(forecast.forecast)
app.command()(plan.plan)
app.command()(simulate.simulate)
app.command()(serve.serve)
app.command()(demo.demo)
app.add_typer(models.app, name="models")
app.add_typer(observations.app, name="observations")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="bikecast")
    except (BikecastError, OSError) as error:
        sys.exit(f"error: {error}")
