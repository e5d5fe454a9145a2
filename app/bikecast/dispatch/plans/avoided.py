"""The failed trips that each stop avoids, counted as `rebalance` counts them: in full, and with no later van."""

from collections.abc import Sequence

import numpy as np

from bikecast.dispatch.plans.problem import RoutingProblem, Stop
from bikecast.dispatch.walk import certain_stock, level_offsets, stock_to_come

_COUNTED_MINUTES = 24 * 60
_AFTER_THE_LAST_STOP_MINUTES = 12 * 60


def failures_avoided(problem: RoutingProblem, routes: Sequence[Sequence[Stop]]) -> list[list[float]]:
    """Returns what each stop of each route avoids, on top of the earlier stops at its station."""
    avoided = [[0.0] * len(route) for route in routes]
    visits = sorted(
        (stop.arrive, van, number)
        for van, route in enumerate(routes)
        for number, stop in enumerate(route)
        if stop.place != problem.depot_place
    )
    if not visits:
        return avoided
    stops = [routes[van][number] for _, van, number in visits]
    end = max(_COUNTED_MINUTES, stops[-1].arrive + _AFTER_THE_LAST_STOP_MINUTES)
    starts = problem.boundaries[:-1][problem.boundaries[:-1] < end]
    periods = np.abs(starts[:, None] - [stop.arrive for stop in stops]).argmin(axis=0)

    # A row for each station as it is, and then one for each stop: its station with all stops up to that one.
    stations = list(dict.fromkeys(stop.place for stop in stops))
    places = np.array(stations + [stop.place for stop in stops])
    docks, delivered = problem.stations.docks[places], np.zeros((len(places), len(starts)), np.int64)
    latest_rows, rows_before = {place: row for row, place in enumerate(stations)}, []
    for row, (stop, period) in enumerate(zip(stops, periods, strict=True), len(stations)):
        before, latest_rows[stop.place] = latest_rows[stop.place], row
        rows_before.append(before)
        docks[row] = docks[before] + stop.collected + stop.swapped
        delivered[row] = delivered[before]
        delivered[row, period] += stop.bikes + stop.swapped

    offsets, demand = level_offsets(docks), problem.demand.at(places).during(0, len(starts))
    now = certain_stock(offsets, problem.stations.bikes[places])
    _, figures = stock_to_come(demand, docks, offsets, now, delivered)
    failures = figures.failed_pickups + figures.failed_returns * ~problem.stations.unlimited[places]
    gains = (failures[:, rows_before] - failures[:, len(stations) :]) * (np.arange(len(starts))[:, None] >= periods)
    for (_, van, number), gain in zip(visits, gains.sum(axis=0).tolist(), strict=True):
        avoided[van][number] = gain
    return avoided
