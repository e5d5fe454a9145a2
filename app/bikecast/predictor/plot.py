"""A forecast as a Plotly figure."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
from plotly import graph_objects as go
from plotly.subplots import make_subplots

from bikecast.data.history import FLOWS, History
from bikecast.data.system import Station, station_index
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster

_HOURS_OF_COUNTS = 48
_INK, _BLUE, _PALE_BLUE = "#24303c", "#1769c2", "rgba(23, 105, 194, 0.18)"


def forecast_figure(forecast: Forecast, forecaster: Forecaster, station_id: str | int | None) -> go.Figure:
    """Returns a panel for each flow: the counts, the mean, and the band between the outermost quantiles."""
    model, document = forecaster.model, forecast.document()
    station = _chosen_station(forecast, forecaster, station_id)
    series = document["stations"][forecast.station_ids.index(station.station_id)] if station else document["system"]
    first, end = forecast.first_hour, forecast.first_hour + len(document["times"])
    counted = forecaster.counts(first - _HOURS_OF_COUNTS, end)
    # Plotly has no time zones, so it is given the wall clock.
    times = [model.system.clock.time(hour).replace(tzinfo=None) for hour in range(counted.first_hour, end)]

    figure = make_subplots(rows=len(model.flows), shared_xaxes=True, vertical_spacing=0.06)
    for row, flow in enumerate(model.flows, 1):
        traces = _forecast_traces(series[flow], times[first - counted.first_hour :])
        if not np.isnan(counts := _counts(counted, station, flow)).all():
            traces.append(go.Scatter(x=times, y=counts, name="counted", line={"color": _INK, "width": 1.5}))
        for trace in traces:
            trace.update(legendgroup=trace.name, showlegend=row == 1 and trace.showlegend is not False)
            figure.add_trace(trace.update(mode="lines" if len(trace.x) > 1 else "markers"), row=row, col=1)
        figure.update_yaxes(title_text=f"{flow} an hour", rangemode="tozero", row=row, col=1)
    place = " ".join(filter(None, (station.station_id, station.name))) if station else "the whole system"
    return figure.update_layout(
        title=html.escape(f"{model.name} version {model.version}: {place}", quote=False),  # Plotly reads tags
        template="plotly_white",
        hovermode="x unified",
        height=180 + 180 * len(model.flows),
        margin={"t": 60, "b": 50, "l": 70, "r": 20},
    )


def _chosen_station(forecast: Forecast, forecaster: Forecaster, station_id: str | int | None) -> Station | None:
    if station_id is None and len(forecast.station_ids) != 1:
        return None
    name = forecast.station_ids[0] if station_id is None else str(station_id)
    stations = forecaster.stations()
    position = station_index(stations).get(name)
    if position is None or stations[position].station_id not in forecast.station_ids:
        raise InvalidInputError(f"station: this forecast has no station {name!r}", "station")
    return stations[position]


def _forecast_traces(flow: Mapping[str, Any], times: list[Any]) -> list[go.Scatter]:
    traces = []
    if len(levels := sorted(flow["quantiles"], key=float)) > 1:
        low, high = levels[0], levels[-1]
        band = {"x": times, "name": f"{float(high) - float(low):.0%} interval", "line": {"width": 0, "color": _BLUE}}
        traces.append(go.Scatter(y=flow["quantiles"][low], showlegend=False, **band))
        traces.append(go.Scatter(y=flow["quantiles"][high], fill="tonexty", fillcolor=_PALE_BLUE, **band))
    return [*traces, go.Scatter(x=times, y=flow["mean"], name="forecast", line={"color": _BLUE})]


def _counts(history: History, station: Station | None, flow: str) -> Any:
    """Returns a station's counts or the system's, NaN where the hour has none."""
    counts = history.counts[..., FLOWS.index(flow)]
    if station:
        return counts[:, history.station_ids.index(station.station_id)]
    return np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1))
