"""`bikecast forecast`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bikecast.cli.options import (
    DateOrderOption,
    HoursOption,
    StoreOption,
    WeatherZoneOption,
    open_observations,
    open_store,
    parse_hour,
)
from bikecast.errors import InvalidInputError

if TYPE_CHECKING:
    from bikecast.clock import Clock
    from bikecast.data.weather import WeatherRow


def forecast(
    name: str,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The first hour. Default: the current one.")] = None,
    hours: HoursOption = 24,
    weather: Annotated[Path | None, typer.Option(metavar="FILE", help="Any weather file that import reads.")] = None,
    weather_timezone: WeatherZoneOption = None,
    date_order: DateOrderOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .parquet or .json file. Default: CSV, printed.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: the current one.")] = None,
    store: StoreOption = None,
) -> None:
    """Forecast without a server, from the stored version and whatever the service has observed."""
    from bikecast.files import write_atomically, writing
    from bikecast.model.demand.export import FORMATS
    from bikecast.model.demand.forecaster import Forecaster
    from bikecast.model.demand.model import DemandModel
    from bikecast.model.demand.request import ForecastRequest
    from bikecast.store.loading import load

    if (export := FORMATS.get(out.suffix.lower() if out else ".csv")) is None:
        raise InvalidInputError(f"cannot write {out}: its name must end in one of {', '.join(FORMATS)}")
    models = open_store(store)
    if not isinstance(model := load(models.read(name, version)), DemandModel):
        raise InvalidInputError(f"{name} is a table model; only demand models forecast")
    clock = model.system.clock
    first = clock.current_hour() if start is None else parse_hour(start, clock, "--start")
    rows = _weather(weather, weather_timezone, date_order, clock, first, hours) if weather else ()
    with open_observations(models) as observations:
        forecaster = Forecaster(model, observations.of(name))
        observations.refresh()  # a database that is away is an error here, not a forecast without recent counts
        answer = forecaster.forecast(ForecastRequest(start=clock.time(first), hours=hours, weather=rows))
    if model.weather_columns and (typical := answer.weather.count("typical")):
        typer.echo(f"{typical} of {hours} hours have no weather, so they are forecast for typical weather", err=True)
    content = export(answer, forecaster.stations())
    if out is None:
        sys.stdout.buffer.write(content)
        return
    with writing(out):
        write_atomically(out, content)
    typer.echo(f"Wrote {hours} hours from {clock.iso(first)} to {out}", err=True)


def _weather(
    path: Path, timezone: str | None, date_order: DateOrderOption, clock: "Clock", first: int, hours: int
) -> tuple["WeatherRow", ...]:
    from bikecast.data.weather_files import read_weather
    from bikecast.model.demand.weather import HOURS_AFTER, HOURS_BEFORE

    weather = read_weather(path, clock, timezone, date_order)
    if not weather.rows(clock, first, first + hours):
        raise InvalidInputError(f"{path} has no weather for the {hours} hours from {clock.iso(first)}")
    return tuple(weather.rows(clock, first - HOURS_BEFORE, first + hours + HOURS_AFTER))
