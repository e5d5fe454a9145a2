"""Work orders: a plan as a table, and as a page to print with a sheet for each driver."""

import csv
import io
from datetime import datetime
from typing import Any

from bikecast.dispatch.plans.answer import Plan, PlannedStop

COLUMNS = ("van", "stop", *PlannedStop.__annotations__)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def stop_rows(plan: Plan) -> list[dict[str, Any]]:
    """Returns a row of COLUMNS for each stop, van by van."""
    return [
        {"van": route["van"], "stop": number, **stop}
        for route in plan["routes"]
        for number, stop in enumerate(route["stops"], 1)
    ]


def to_csv(plan: Plan) -> str:
    """Returns the stops as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for row in stop_rows(plan):
        formulas = [name for name, cell in row.items() if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)]
        writer.writerow(row | {name: f"'{row[name]}" for name in formulas})
    return text.getvalue()


def to_html(plan: Plan) -> str:
    """Returns a page that needs no other file, and prints each van's stops on sheets of their own."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["time"] = lambda moment, layout: datetime.fromisoformat(moment).strftime(layout)
    return pages.get_template("orders.html").render(plan=plan)
