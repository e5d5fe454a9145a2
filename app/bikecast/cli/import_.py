"""`bikecast import`."""

import gc
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from bikecast.cli.options import DateOrderOption, WeatherZoneOption
from bikecast.cli.progress import progress_bar
from bikecast.progress import ignore_progress

ColumnOption = Annotated[
    list[str] | None, typer.Option(metavar="ROLE=HEADER", help="Names a column, as in time=Begin. Repeatable.")
]
UnitOption = Annotated[
    list[str] | None, typer.Option(metavar="ROLE=UNIT", help="Such as temperature_c=F or wind_kmh=m/s. Repeatable.")
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the text files, such as cp1252 or big5. Default: detected.")
]


def import_(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The data set folder to write.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE_OR_FOLDER...", help="Ride exports or hourly counts.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The system's zone, such as Europe/Oslo. --append needs none.")
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to the data set in DIR.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Write over the data set in DIR, whatever is lost.")
    ] = False,
    holidays: Annotated[str | None, typer.Option(metavar="CODE", help="A country or region: NO, US-DC.")] = None,
    weather: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Open-Meteo, Meteostat, or a table. Repeatable.")
    ] = None,
    weather_timezone: WeatherZoneOption = None,
    stations: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="GBFS station_information, or a table. Repeatable.")
    ] = None,
    date_order: DateOrderOption = None,
    column: ColumnOption = None,
    unit: UnitOption = None,
    encoding: EncodingOption = None,
    input_timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of trips' and counts' times, if they are not local.")
    ] = None,
    whole_system: Annotated[bool, typer.Option("--whole-system", help="Count trips without their stations.")] = False,
) -> None:
    """Turn trip exports or hourly counts, with weather and stations, into a data set for `train`."""
    from bikecast import import_data

    gc.freeze()  # every collection would otherwise walk through pandas and Arrow, while the other threads wait
    with progress_bar("Importing") if sys.stderr.isatty() else nullcontext(ignore_progress) as progress:
        result = import_data(
            files or (),
            out,
            timezone=timezone,
            holidays=holidays,
            weather=weather,
            weather_timezone=weather_timezone,
            stations=stations,
            date_order=date_order,
            columns=column or (),
            units=unit or (),
            encoding=encoding,
            input_timezone=input_timezone,
            whole_system=whole_system,
            append=append,
            replace=replace,
            progress=progress,
        )
        progress(1)
    typer.echo(f"{result.report}\nWrote {out}. Next: bikecast train {out} --name NAME")
