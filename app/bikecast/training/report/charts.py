"""The report's charts, as Plotly figures in plain data."""

import html
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.training.report.findings import HeldOut, Losses
from bikecast.training.report.sections import Figure

# The page's CSS variables, and two tints that suit both of its themes.
_INK, _BLUE, _ORANGE, _RED, _RULE, _PAPER = "--ink", "--blue", "--orange", "--red", "--rule", "--paper"
_BLUE_TINT, _RED_TINT = "#3d8be038", "#e04a4a28"
# For both themes, and far from the ink and blue of the two main curves.
_NEURON_COLOURS = (
    *("#d9822b", "#2e9e5b", "#b05cd6", "#d6456f", "#a89a1c"),
    *("#1fa8a0", "#a2694a", "#e87fc4", "#7fb338", "#e0533a"),
)
_TICKS = 7


def loss_chart(curves: Losses) -> Figure:
    """Draws the training and held-out losses, and marks the step that was kept."""
    steps = [int(step) for step in curves.steps]
    lines = [("training rows", curves.training, _BLUE), ("held-out rows", curves.held_out, _ORANGE)]
    data = [_line(name, np.array(values), colour) | {"x": steps} for name, values, colour in lines]
    positive = min(*curves.training, *curves.held_out) > 0
    scale = {"type": "log", "minorloglabels": "complete"} if positive else {}
    layout = _layout({"title": {"text": curves.unit}}, {"title": {"text": "loss"}, **scale})
    if curves.kept is not None:
        label = {"text": "kept", "textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}
        layout["shapes"] = [
            _span("line", curves.kept, curves.kept) | {"line": {"dash": "dot", "color": _INK}, "label": label}
        ]
    return {"data": data, "layout": layout}


def prediction_chart(held_out: HeldOut, marked_days: Sequence[str]) -> Figure:
    """Draws predictions against actuals, and shades the marked days. Points go by position: rows may have no time."""
    names = [_text(name) for name in held_out.point_names or held_out.days]
    data = []
    if held_out.low is not None and held_out.high is not None:
        edge = {"line": {"width": 0}, "hoverinfo": "skip"}
        band = {"fill": "tonexty", "fillcolor": _BLUE_TINT}
        data.append(_line("", held_out.low, _BLUE) | edge | {"showlegend": False})
        data.append(_line(f"{held_out.interval:.0%} interval", held_out.high, _BLUE) | edge | band)
    actual, predicted = _line("actual", held_out.actual, _INK), _line("predicted", held_out.predicted, _BLUE)
    y_axis: dict[str, Any] = {"title": {"text": _text(held_out.quantity)}}
    if held_out.classes:
        wrong = np.where(held_out.actual != held_out.predicted, held_out.predicted, np.nan)
        predicted = _line("wrong", wrong, _RED) | {"mode": "markers", "marker": {"symbol": "x"}}
        y_axis |= {"tickvals": list(range(len(held_out.classes))), "ticktext": list(map(_text, held_out.classes))}
    if held_out.weekly_mean is not None:
        data.append(_weekly_mean_line(held_out.weekly_mean))
    data += [actual | {"text": names, "hovertemplate": "%{y}  (%{text})"}, predicted]

    # A run is the positions of one day's points.
    runs = [list(run) for _, run in groupby(range(len(names)), held_out.days.__getitem__)]
    ticks = [run[0] for run in runs[:: len(runs) // _TICKS + 1]]
    layout = _layout({"tickvals": ticks, "ticktext": [_text(held_out.days[tick]) for tick in ticks]}, y_axis)
    shade = {"fillcolor": _RED_TINT, "line": {"width": 0}, "layer": "below"}
    marked = [run for run in runs if held_out.days[run[0]] in marked_days]
    layout["shapes"] = [_span("rect", run[0] - 0.5, run[-1] + 0.5) | shade for run in marked]
    return {"data": data, "layout": layout}


def average_day_chart(
    hours: Sequence[str], actual: NDArray[Any], predicted: NDArray[Any], weekly_mean: NDArray[Any], quantity: str
) -> Figure:
    """Draws the mean count, forecast and weekly mean at each hour of the day."""
    lines = _weekly_mean_line(weekly_mean), _line("actual", actual, _INK), _line("predicted", predicted, _BLUE)
    layout = _layout({"type": "category", "nticks": 8}, {"title": {"text": quantity}, "rangemode": "tozero"})
    return {"data": [line | {"x": list(hours)} for line in lines], "layout": layout}


def neuron_chart(
    points: Sequence[str],
    curves: Mapping[str, NDArray[Any]],
    neurons: Mapping[str, NDArray[Any]],
    quantity: str,
    neurons_quantity: str | None = None,
) -> Figure:
    """Draws one or two thick `curves` and thin neurons, these on an axis of their own if they have another quantity."""
    data = [
        _line(name, values, colour) | {"line": {"color": colour, "width": width}}
        for lines, colours, width in ((curves, (_INK, _BLUE), 3), (neurons, _NEURON_COLOURS, 1))
        for (name, values), colour in zip(lines.items(), colours, strict=False)
    ]
    names, ticks = list(map(_text, points)), range(0, len(points), 24)
    data[0] |= {"text": names, "hovertemplate": "%{y}  (%{text})"}
    x_axis = {"tickvals": list(ticks), "ticktext": [names[tick] for tick in ticks]}
    layout = _layout(x_axis, {"title": {"text": _text(quantity)}})
    if neurons_quantity:
        data[len(curves) :] = [line | {"yaxis": "y2"} for line in data[len(curves) :]]
        beside = {"overlaying": "y", "side": "right", "showgrid": False, "zeroline": False, "automargin": True}
        layout["yaxis2"] = beside | {"title": {"text": neurons_quantity}, "tickmode": "auto"}
    return {"data": data, "layout": layout}


def _weekly_mean_line(values: NDArray[Any]) -> Figure:
    return _line("weekly mean", values, _ORANGE) | {"line": {"color": _ORANGE, "width": 1, "dash": "dot"}}


def _text(text: str) -> str:
    """Escapes text, in which Plotly would read tags."""
    return html.escape(text, quote=False)


def _line(name: str, values: NDArray[Any], colour: str) -> Figure:
    points = [None if np.isnan(value) else float(f"{value:.5g}") for value in values.astype(float)]
    return {"name": name, "y": points, "mode": "lines", "line": {"color": colour, "width": 1.5}}


def _span(kind: str, begin: float, end: float) -> Figure:
    """Returns a line or rectangle over the chart's whole height."""
    return {"type": kind, "x0": begin, "x1": end, "yref": "paper", "y0": 0, "y1": 1}


def _layout(x_axis: Figure, y_axis: Figure) -> Figure:
    return {
        "xaxis": x_axis | {"automargin": True, "zeroline": False, "gridcolor": _RULE},
        "yaxis": y_axis | {"automargin": True, "gridcolor": _RULE, "zerolinecolor": _RULE},
        "paper_bgcolor": _PAPER,
        "plot_bgcolor": _PAPER,
        "font": {"family": "system-ui, sans-serif", "color": _INK},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "margin": {"l": 40, "r": 10, "t": 30, "b": 30},
        "hovermode": "x",
    }
