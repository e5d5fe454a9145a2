"""`bikecast plan`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bikecast.cli.options import StoreOption
from bikecast.errors import InvalidInputError

if TYPE_CHECKING:
    from bikecast.dispatch.plans.answer import Plan

_SUFFIXES = (".csv", ".json", ".html")
_ID_COLUMNS = ("id", "station_id", "next_station_id")


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


def plan(
    name: str,
    vans: Annotated[Path | None, _file("The vans: a CSV file, or a JSON list.")] = None,
    stock: Annotated[Path | None, _file("A GBFS station_status, a CSV file, or a JSON list.")] = None,
    station_information: Annotated[Path | None, _file("GBFS: adds other ids and positions.")] = None,
    request: Annotated[Path | None, _file("A body of POST plan, such as the depot and pace. Options win.")] = None,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Any minute. Default: now.")] = None,
    hours: Annotated[int | None, typer.Option(help="Plan only so far. Default: to the end of each shift.")] = None,
    weather: Annotated[Path | None, _file("Any weather file that import reads.")] = None,
    out: Annotated[list[Path] | None, _file("A .csv, .json or .html file; repeatable. Default: CSV, printed.")] = None,
    version: Annotated[str | None, typer.Option(help="Default: the current one.")] = None,
    store: StoreOption = None,
) -> None:
    """Plan each van's route without a server, and write the drivers' work orders."""
    for path in out or ():
        if path.suffix.lower() not in _SUFFIXES:
            raise InvalidInputError(f"cannot write {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    fields = _read_json(request) if request else {}
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{request} must hold a JSON object, as POST plan takes it")
    options = {"start": start, "hours": hours, "weather": weather, "vans": vans and _read_rows(vans)}
    if stock:
        rows = _read_rows(stock)
        options["station_status" if isinstance(rows, dict) else "stations"] = rows
        fields = {field: value for field, value in fields.items() if field not in ("stations", "station_status")}
    if station_information:
        options["station_information"] = _read_json(station_information)
    fields |= {field: value for field, value in options.items() if value is not None}
    if "vans" not in fields:
        raise InvalidInputError("give the vans with --vans or in --request")
    if not {"stations", "station_status"} & fields.keys():
        raise InvalidInputError("give the stock with --stock or in --request")

    import bikecast

    with bikecast.load(name, store, version) as predictor:
        answer: Plan = predictor.plan(**fields).document()  # type: ignore[assignment]
    _write(answer, out or [])
    _summarise(answer)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InvalidInputError(f"{path} is not JSON: {error}") from None


def _read_rows(path: Path) -> Any:
    """Returns a JSON file's content, or any other file as a table."""
    if path.suffix.lower() == ".json":
        return _read_json(path)
    import csv

    import pandas as pd

    try:
        ids_as_text = dict.fromkeys(_ID_COLUMNS, str)
        return pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=ids_as_text).dropna(how="all")
    except (ValueError, csv.Error) as error:
        raise InvalidInputError(f"{path} cannot be read as CSV in UTF-8: {error}") from None


def _write(answer: Plan, paths: list[Path]) -> None:
    from bikecast.dispatch.plans import orders
    from bikecast.files import write_atomically, writing

    if not paths:
        typer.echo(orders.to_csv(answer).encode(), nl=False)
    for path in paths:
        match path.suffix.lower():
            case ".csv":
                content = orders.to_csv(answer).encode("utf-8-sig")  # the mark tells Excel that it is UTF-8
            case ".html":
                content = orders.to_html(answer).encode()
            case _:
                content = json.dumps(answer, indent=1, ensure_ascii=False).encode()
        with writing(path):
            write_atomically(path, content)


def _summarise(answer: Plan) -> None:
    for route in answer["routes"]:
        work = f"{len(route['stops'])} stops, {route['drive_minutes']:.0f} minutes of driving"
        warning = f"; {route['warning']}" if route["warning"] else ""
        typer.echo(
            f"Van {route['van']}: {work}, {route['failures_avoided']:.0f} failed trips avoided{warning}", err=True
        )
    if left_out := len(answer["skipped"]) + len(answer["unrouted"]):
        typer.echo(f"{left_out} stations are left out; a .json file says which and why", err=True)
