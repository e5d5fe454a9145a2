"""`bikecast import`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from bikecast.cli.options import DateOrderOption, WeatherZoneOption
from bikecast.cli.progress import progress_bar


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", help="Trip exports or hourly counts.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The data set folder to write.")],
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The system's zone, such as Europe/Oslo.")],
    holidays: Annotated[str | None, typer.Option(metavar="CODE", help="A country or region: NO, US-DC.")] = None,
    weather: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Open-Meteo, Meteostat, or a table. Repeatable.")
    ] = None,
    weather_timezone: WeatherZoneOption = None,
    stations: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="GBFS station_information, or a table. Repeatable.")
    ] = None,
    date_order: DateOrderOption = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=HEADER", help="Such as start_time=Begin. Repeatable.")
    ] = None,
    input_timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of trips' and counts' times, if they are not local.")
    ] = None,
    whole_system: Annotated[bool, typer.Option("--whole-system", help="Count trips without their stations.")] = False,
) -> None:
    """Turn trip exports or hourly counts, with weather and stations, into a data set for `train`."""
    from bikecast.importing import Options, import_files

    options = Options(
        timezone=timezone,
        holidays=holidays,
        weather=weather or (),
        weather_timezone=weather_timezone,
        stations=stations or (),
        date_order=date_order,
        columns=column or (),
        input_timezone=input_timezone,
        whole_system=whole_system,
    )
    with progress_bar("Importing") if sys.stderr.isatty() else nullcontext(lambda done: None) as progress:
        report = import_files(files, out, options, progress)
        progress(1)
    typer.echo(f"{report}\nWrote {out}. Next: bikecast train {out} --name NAME")
