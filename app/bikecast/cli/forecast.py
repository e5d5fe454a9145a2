"""`bikecast forecast`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import bikecast
from bikecast.cli.import_ import ColumnOption, EncodingOption, UnitOption
from bikecast.cli.options import DateOrderOption, HoursOption, StoreOption, WeatherZoneOption, parse_hour


def forecast(
    name: str,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="The first hour. Default: the current one.")] = None,
    hours: HoursOption = 24,
    weather: Annotated[Path | None, typer.Option(metavar="FILE", help="Any weather file that import reads.")] = None,
    weather_timezone: WeatherZoneOption = None,
    date_order: DateOrderOption = None,
    column: ColumnOption = None,
    unit: UnitOption = None,
    encoding: EncodingOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv, .parquet or .json file. Default: CSV, printed.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: the current one.")] = None,
    store: StoreOption = None,
) -> None:
    """Forecast without a server, from the stored version and whatever the service has observed."""
    from bikecast.files import write_atomically, writing
    from bikecast.model.demand.export import check_suffix
    from bikecast.predictor.inputs import weather_from_file

    suffix = out.suffix if out else ".csv"
    check_suffix(suffix)
    with bikecast.load(name, store, version) as predictor:
        model = predictor.forecaster.model
        clock = model.system.clock
        first = clock.current_hour() if start is None else parse_hour(start, clock, "--start")
        rows = None
        if weather:
            reading = {"columns": column or (), "units": unit or (), "encoding": encoding}
            rows = weather_from_file(weather, clock, first, hours, weather_timezone, date_order, **reading)
        result = predictor.forecast(start=clock.time(first), hours=hours, weather=rows)
    if model.weather_columns and (typical := result.weather.count("typical")):
        typer.echo(f"{typical} of {hours} hours have no weather, so they are forecast for typical weather", err=True)
    if doubted := result.doubted_hours:
        typer.echo(f"The counts of {len(doubted)} hours are doubted, up to {doubted[-1]['time']}", err=True)
    if result.doubted_inputs:
        typer.echo(f"Is the weather in the right unit? Doubted: {', '.join(result.doubted_inputs)}", err=True)
    if result.unfamiliar_inputs:
        typer.echo(f"No training saw such weather: {', '.join(result.unfamiliar_inputs)}", err=True)
    content = result.to_bytes(suffix)
    if out is None:
        sys.stdout.buffer.write(content)
        return
    with writing(out):
        write_atomically(out, content)
    typer.echo(f"Wrote {hours} hours from {clock.iso(first)} to {out}", err=True)
