"""`bikecast forecast`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bikecast.cli.options import HoursOption, StoreOption, parse_hour
from bikecast.errors import InvalidInputError


def forecast(
    name: str,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The first hour. Default: the current one.")] = None,
    hours: HoursOption = 24,
    weather: Annotated[Path | None, typer.Option(metavar="FILE", help="Any weather file that import reads.")] = None,
    weather_timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of weather times that name none.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .parquet or .json file. Default: CSV, printed.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: the current one.")] = None,
    store: StoreOption = None,
) -> None:
    """Forecast without a server, from the stored version and whatever the service has observed."""
    from bikecast.files import write_atomically, writing
    from bikecast.live.offline import open_forecaster
    from bikecast.model.demand.export import FORMATS
    from bikecast.model.demand.request import ForecastRequest
    from bikecast.model.demand.weather import weather_rows

    if (export := FORMATS.get(out.suffix.lower() if out else ".csv")) is None:
        raise InvalidInputError(f"cannot write {out}: its name must end in one of {', '.join(FORMATS)}")
    forecaster = open_forecaster(name, version, store)
    clock = forecaster.model.system.clock
    first = clock.current_hour() if start is None else parse_hour(start, clock, "--start")
    rows = ()
    if weather:
        raise NotImplementedError
    answer = forecaster.forecast(ForecastRequest(start=clock.time(first), hours=hours, weather=rows))
    if forecaster.model.weather_columns and (typical := answer.weather.count("typical")):
        typer.echo(f"{typical} of {hours} hours have no weather, so they are forecast for typical weather", err=True)
    content = export(answer, forecaster.stations())
    if out is None:
        sys.stdout.buffer.write(content)
        return
    with writing(out):
        write_atomically(out, content)
    typer.echo(f"Wrote {hours} hours from {clock.iso(first)} to {out}", err=True)
