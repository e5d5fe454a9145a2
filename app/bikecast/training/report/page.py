"""The report as one HTML file that opens anywhere, with no network."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from bikecast.training.report import charts
from bikecast.training.report.findings import Findings, HeldOut, format_number

REPORT_FILE = "report.html"
_WORST_DAYS = 5
_WRONG_LISTED = 200


class DayError(NamedTuple):
    """How far off one day was: means over its points that have an actual."""

    name: str
    actual: float
    predicted: float
    error: float


def report_files(findings: Findings, version: str) -> dict[str, bytes]:
    """Returns the files that a version keeps of its report."""
    return {REPORT_FILE: render(findings, version)}


def render(findings: Findings, version: str) -> bytes:
    """Returns the report's HTML, with Plotly inside it."""
    held_out = findings.held_out
    worst = worst_days(held_out)
    wrong = np.flatnonzero(held_out.actual != held_out.predicted) if held_out.classes else np.array([], int)
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = format_number
    page = templates.get_template("page.html").render(
        findings=findings,
        version=version,
        held_out=held_out,
        worst=worst,
        coverage=coverage(held_out),
        wrong=wrong[:_WRONG_LISTED],
        wrong_count=len(wrong),
        charts={
            "losses": charts.loss_chart(findings.losses),
            "predictions": charts.prediction_chart(held_out, [day.name for day in worst]),
        },
        plotly=get_plotlyjs(),
    )
    return page.encode()


def worst_days(held_out: HeldOut) -> list[DayError]:
    """Returns the days with the largest mean absolute error, or for classes the most wrong, worst first."""
    known = ~np.isnan(held_out.actual)
    actual, predicted = held_out.actual[known], held_out.predicted[known]
    errors = actual != predicted if held_out.classes else np.abs(actual - predicted)
    points = pd.DataFrame({"actual": actual, "predicted": predicted, "error": errors}, dtype=float)
    days = points.groupby(np.array(held_out.days, str)[known]).mean()
    worst = days.nlargest(min(_WORST_DAYS, math.ceil(len(days) / 4)), "error")
    return [
        DayError(str(name), day["actual"], day["predicted"], day["error"])
        for name, day in worst.iterrows()
        if day["error"]
    ]


def coverage(held_out: HeldOut) -> dict[str, float] | None:
    """Returns the fractions of actuals below, inside and above the interval."""
    known = ~np.isnan(held_out.actual)
    if held_out.low is None or held_out.high is None or not known.any():
        return None
    below, above = (held_out.actual < held_out.low)[known].mean(), (held_out.actual > held_out.high)[known].mean()
    return {"below": below, "inside": 1 - below - above, "above": above}
