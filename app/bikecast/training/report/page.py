"""The report as one HTML file that opens anywhere, with no network."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from bikecast.training.report import charts
from bikecast.training.report.findings import Findings, HeldOut, figure

REPORT_FILE = "report.html"
_WORST_DAYS = 5
_WRONG_LISTED = 200


class Day(NamedTuple):
    """Means over the day's points that have an actual."""

    name: str
    actual: float
    predicted: float
    error: float


def render(findings: Findings) -> bytes:
    held_out = findings.held_out
    worst = worst_days(held_out)
    wrong = np.flatnonzero(held_out.actual != held_out.predicted) if held_out.classes else np.array([], int)
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters["figure"] = figure
    page = templates.get_template("page.html").render(
        findings=findings,
        held_out=held_out,
        worst=worst,
        coverage=coverage(held_out),
        wrong=wrong[:_WRONG_LISTED],
        wrong_count=len(wrong),
        charts={
            "losses": charts.losses(findings.losses),
            "predictions": charts.predictions(held_out, [day.name for day in worst]),
        },
        plotly=get_plotlyjs(),
    )
    return page.encode()


def worst_days(held_out: HeldOut) -> list[Day]:
    """By mean absolute error, or for classes by the share that is wrong. The worst comes first."""
    known = ~np.isnan(held_out.actual)
    actual, predicted = held_out.actual[known], held_out.predicted[known]
    errors = actual != predicted if held_out.classes else np.abs(actual - predicted)
    names, day = np.unique(np.array(held_out.days, str)[known], return_inverse=True)
    means = [np.bincount(day, values) / np.bincount(day) for values in (actual, predicted, errors)]
    days = sorted((Day(*row) for row in zip(names.tolist(), *means, strict=True)), key=lambda day: -day.error)
    return [day for day in days[: min(_WORST_DAYS, (len(days) + 3) // 4)] if day.error]


def coverage(held_out: HeldOut) -> dict[str, float] | None:
    """The shares of actuals below, inside and above the interval."""
    known = ~np.isnan(held_out.actual)
    if held_out.low is None or held_out.high is None or not known.any():
        return None
    below, above = (held_out.actual < held_out.low)[known].mean(), (held_out.actual > held_out.high)[known].mean()
    return {"below": below, "inside": 1 - below - above, "above": above}
