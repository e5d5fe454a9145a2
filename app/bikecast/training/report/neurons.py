"""What a model's main neurons do: over a demand model's last week, and where a table model missed most."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import DataSet, Floats
from bikecast.model import torchscript
from bikecast.model.demand.model import DemandModel
from bikecast.model.inspection import table
from bikecast.model.inspection.demand_survey import hidden_layers, system_groups
from bikecast.model.inspection.dissection import Residuals
from bikecast.model.inspection.groups import Group
from bikecast.model.inspection.sample_year import weather_inputs
from bikecast.model.inspection.trace import output_weights
from bikecast.model.table.model import TableModel
from bikecast.training.report import charts
from bikecast.training.report.findings import HeldOut
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.wording import format_number

_WEEK = 168
_DISSECTED_ROWS = 72
_GROUPS_DRAWN, _GROUPS_LISTED, _INPUTS_LISTED = 5, 10, 3
_SILENCING = (
    "What a group adds is the prediction less the same with that group silenced, so the figures do not add up. The"
    " dashboard's Forecast view shows the same for any hour or row, and silences a group at the press of a button."
)


def demand_neurons(model: DemandModel, data: DataSet) -> Section:
    """Returns what each group of the system's neurons added in the last week of `data`, in its recorded weather."""
    week = data.history.between(data.history.end_hour - _WEEK, data.history.end_hour)
    with torchscript.running():
        calendar = model.network.calendar(model.hours(week.first_hour, len(week.weather))).inputs
        weather = weather_inputs(model, week.first_hour, week.weather)
    values, (weights, bias) = hidden_layers(model, calendar, weather)[-1], output_weights(model)
    contributions, flow = values * weights[:, 0], model.flows[0]
    expected = np.exp(contributions.sum(axis=1) + bias[0])
    added = {
        group: expected * -np.expm1(-contributions[:, group.neurons].sum(axis=1)) for group in system_groups(model)
    }
    groups = sorted(added, key=lambda group: -np.abs(added[group]).sum())[:_GROUPS_LISTED]

    times = [data.system.clock.iso(hour)[:16].replace("T", " ") for hour in range(week.first_hour, week.end_hour)]
    hours = int(expected.argmax()), int(expected.argmin())
    rows = [["The whole network", *(format_number(expected[hour]) for hour in hours)]]
    rows += [[f"{_name(group)}. {_about(group)}", *(_signed(added[group][hour]) for hour in hours)] for group in groups]
    headers = ["Group", "Busiest hour", "Quietest hour"]
    lines = {_name(group): added[group] for group in groups[:_GROUPS_DRAWN]}
    chart = charts.neuron_chart(times, {"the whole network": expected}, lines, f"{flow} an hour")
    notes = [
        f"The chart shows the system's {flow} that the network expects in the last days of the data, from the calendar"
        " and the weather alone, and what its main groups of neurons add to that. The network is several small ones"
        " averaged, so it holds many near copies of a few neurons: those that respond alike are one group. A neuron"
        " that goes below zero works the other way, so one that empties the night may also raise the rush hour.",
        _SILENCING,
    ]
    caption = f"The {flow} that each group adds at {times[hours[0]]} and at {times[hours[1]]}"
    return Section("neurons", "What the main neurons do", "", notes, chart, [Table(headers, rows, caption)])


def table_neurons(model: TableModel, inputs: Floats, targets: NDArray[Any], held_out: HeldOut) -> Section:
    """Returns the dissection of the test rows around the worst: which neurons follow the curve, and which to blame.

    `inputs` are the scaled test rows, and `targets` their true outputs, as rows x outputs.
    """
    worst = held_out.worst_days()
    own = [row for row, day in enumerate(held_out.days) if worst and day == worst[0].name] or [0]
    first = max(0, min(own[len(own) // 2] - _DISSECTED_ROWS // 2, len(inputs) - _DISSECTED_ROWS))
    chosen = slice(first, first + _DISSECTED_ROWS)
    layers, outputs = model.trace(inputs[chosen])
    anatomy, values, expected = table.anatomy(model), layers[-1], model.target.expected
    last, predicted = anatomy.layers[-1], expected(outputs)[:, -1]
    contributions = np.array([values[:, g.neurons] @ anatomy.output_weights[list(g.neurons)] for g in last.groups])
    added = predicted - expected(outputs - contributions)[..., -1]
    swings = np.array([last.swings[list(group.neurons)].mean() for group in last.groups])
    blame, scales = Residuals(targets[chosen], lambda change: expected(outputs + change)).blame(contributions, swings)

    rows, lines = [], {}
    for place in np.argsort(-np.abs(added).sum(axis=1))[:_GROUPS_LISTED].tolist():
        group = last.groups[place]
        lines[_name(group)] = activation = values[:, group.neurons].mean(axis=1)
        effects = anatomy.describe(last.name, group.neurons[0])["layers"][0]["neurons"][0]["input_effects"]
        figures = _signed(added[place].mean()), _correlation(activation, predicted), f"{blame[place]:.0%}"
        rows.append([f"{_name(group)}. {_about(group)} {_largest(effects)}", *figures, f"{scales[place]:.2f}"])
    headers = ["Neuron", "Adds on average", "Follows the prediction", "Blame for the miss", "At this scale"]
    quantity = f"probability of {held_out.classes[-1]}" if held_out.classes else held_out.quantity
    curves = {"actual": targets[chosen, -1], "predicted": predicted}
    chart = charts.neuron_chart((held_out.point_names or held_out.days)[chosen], curves, lines, quantity, "activation")
    where = f" around the worst, {worst[0].name}" if worst else ""
    notes = [
        f"This is a dissection of {len(predicted)} test rows{where}. The thin lines are the activations of the last"
        " hidden layer, on the right axis; in a wide layer, neurons that respond alike are one group. A neuron follows"
        " the prediction if its correlation with it is near 1. Its blame is the share of the squared miss that"
        " scaling it alone would remove.",
        f"{_SILENCING} docs/dissection.md goes through such a miss step by step.",
    ]
    return Section("neurons", "What the main neurons do", "", notes, chart, [Table(headers, rows, "The dissection")])


def _name(group: Group) -> str:
    typical, *others = group.neurons
    return f"neuron {typical}" + (f" and {len(others)} like it" if others else "")


def _about(group: Group) -> str:
    return f"Responds to: {group.label}." + (f" Below zero: {group.dip_label}." if group.dip_label else "")


def _largest(effects: Mapping[str, float]) -> str:
    names = sorted(effects, key=lambda name: -abs(effects[name]))[:_INPUTS_LISTED]
    return f"Moves most with: {', '.join(f'{name} ({effects[name]:+.2g})' for name in names)}."


def _signed(value: float) -> str:
    rounded = round(float(value), 2) + 0  # adding 0 turns -0 into 0
    return ("+" if rounded > 0 else "") + format_number(rounded)


def _correlation(one: NDArray[Any], other: NDArray[Any]) -> str:
    return f"{np.corrcoef(one, other)[0, 1]:.2f}" if min(one.std(), other.std()) > 1e-6 else "n/a"
