"""What the report of a table model says."""

from collections.abc import Mapping

import numpy as np

from bikecast.training.report import charts
from bikecast.training.report.findings import HeldOut
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.wording import compared_with, format_number

_WRONG_LISTED = 200
_SCORE_WORDS = {
    "mae": "Mean absolute error",
    "baseline_mae": "Error of guessing {baseline}",
    "last_epoch_mae": "Error at the last epoch",
    "training_mae": "Error on its training rows",
    "rmse": "Root mean squared error",
    "error_rate": "Wrong",
    "baseline_error_rate": "Wrong by guessing the commonest class",
    "last_epoch_error_rate": "Wrong at the last epoch",
    "training_error_rate": "Wrong on its training rows",
}


def table_sections(scores: Mapping[str, float], held_out: HeldOut, baseline: str | None) -> list[Section]:
    """Returns the scores, and then the test rows. `baseline` is the column that `baseline_mae` is the error of."""
    guess = "the commonest class" if held_out.classes else baseline or "the training mean"
    return [_scores(scores, held_out, guess), _classes(held_out) if held_out.classes else _numbers(held_out)]


def _scores(scores: Mapping[str, float], held_out: HeldOut, guess: str) -> Section:
    error, as_text = ("error_rate", "{:.1%}".format) if held_out.classes else ("mae", format_number)
    rows = [[_SCORE_WORDS[name].format(baseline=guess), as_text(score)] for name, score in scores.items()]
    gain = compared_with(scores[error], scores[f"baseline_{error}"], f"that of guessing {guess}")
    caption = f"On {len(held_out.actual):,} rows that it had not learned from"
    notes = [] if held_out.classes else [f"The errors are in the unit of {held_out.quantity}."]
    finding = f"Its error on the test rows is {as_text(scores[error])}, which is {gain}."
    return Section("scores", "Scores", finding, notes, tables=[Table(["Score", "Value"], rows, caption)])


def _numbers(held_out: HeldOut) -> Section:
    worst, findings = held_out.worst_days(), []
    if worst:
        predicted, actual = format_number(worst[0].predicted), format_number(worst[0].actual)
        findings.append(f"It was furthest off for {worst[0].name}, with {predicted} predicted and {actual} actual.")
    if coverage := held_out.coverage():
        findings.append(
            f"The {held_out.interval:.0%} interval held {coverage['inside']:.0%} of the actual values;"
            f" {coverage['below']:.0%} fell below it and {coverage['above']:.0%} above."
        )
    rows = [[day.name, *map(format_number, (day.actual, day.predicted, day.error))] for day in worst]
    table = Table(["Rows", "Mean actual", "Mean predicted", "Mean absolute error"], rows, "The worst")
    chart = charts.prediction_chart(held_out, [day.name for day in worst])
    notes = ["The chart shows the test rows in order, with the worst shaded."]
    return Section("predictions", "Predicted against actual", " ".join(findings), notes, chart, [table])


def _classes(held_out: HeldOut) -> Section:
    worst, names, classes = held_out.worst_days(), held_out.point_names or held_out.days, held_out.classes
    wrong = np.flatnonzero(held_out.actual != held_out.predicted).tolist()
    rows = [[names[row], classes[held_out.actual[row]], classes[held_out.predicted[row]]] for row in wrong]
    caption = f"The first {_WRONG_LISTED} that it gets wrong" if len(wrong) > _WRONG_LISTED else "Those it gets wrong"
    tables = [
        Table(["Rows", "Wrong"], [[day.name, f"{day.error:.0%}"] for day in worst], "The worst"),
        Table(["Row", "Actual", "Predicted"], rows[:_WRONG_LISTED], caption),
    ]
    finding = f"It gets {len(wrong):,} of {len(held_out.actual):,} test rows wrong."
    chart = charts.prediction_chart(held_out, [day.name for day in worst])
    notes = ["The chart shows the test rows in order, with the worst shaded."]
    return Section("predictions", "Predicted against actual", finding, notes, chart, tables)
