"""Stock advice: a target for each station, and moves between pairs of them."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.history import Floats
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.answer import Advice, Failures, MoveAdvice, StationAdvice
from bikecast.dispatch.distances import Distances
from bikecast.dispatch.margins import station_margins
from bikecast.dispatch.moves import choose_moves
from bikecast.dispatch.pending import Pending
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.risk import Risk
from bikecast.dispatch.situation import Situation
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster

_FAILURES: Final = "pickups", "returns"
_TOLERATED_FAILURES = 0.5
_TOLERATED_PART = 0.25  # of what a move would avoid


def advise(
    forecaster: Forecaster,
    request: RebalanceRequest,
    feed: SystemStatus | None = None,
    provided: Sequence[WeatherRow] = (),
) -> Advice:
    """Returns targets and moves. `feed` is the stock for a request that has none, `provided` a provider's weather."""
    if request.lead_minutes >= 60 * request.hours:
        message = f"no van can arrive within the {request.hours} hours asked for; ask for more hours"
        raise InvalidInputError(message, "lead_minutes")
    situation = Situation.of(forecaster, request, feed, provided)
    window, stations = situation.window, situation.stock.stations
    positions = [station.position or (None, None) for station in stations]
    if request.depot and stations:
        positions.append((request.depot.latitude, request.depot.longitude))  # type: ignore[arg-type]
    distances = Distances(np.array(positions, float).reshape(-1, 2))
    adviser = _Adviser(request, situation) if stations else None
    return Advice(
        **situation.basis(),
        times=window.iso(window.hour_starts.tolist()),
        until=window.iso([window.end])[0],
        distance=distances.coverage,
        stations=adviser.stations() if adviser else [],
        moves=adviser.moves(distances) if adviser else [],
    )


class _Adviser:
    """Follows the stock in periods, which are cut at each hour of the clock and where the first van can arrive."""

    def __init__(self, request: RebalanceRequest, situation: Situation) -> None:
        self._request, self._situation = request, situation
        window, stations = situation.window, situation.stock.stations
        lead = window.start + 60 * request.lead_minutes
        self._period_starts = np.union1d(window.hour_starts, lead)
        self._lead = int(self._period_starts.searchsorted(lead))
        self._pending = Pending.of(request, situation, self._period_starts)
        self._bikes = np.array([station.bikes for station in stations])
        self._docks = np.array([station.docks for station in stations])
        unlimited = np.flatnonzero([station.unlimited for station in stations])
        risk = Risk(situation.demand(self._period_starts), self._docks, unlimited)
        self._curves = risk.curves(self._lead)
        self._trajectory = risk.trajectory(self._bikes, self._pending.delivered, self._lead)

    def stations(self) -> list[StationAdvice]:
        request, curves, trajectory = self._request, self._curves, self._trajectory
        window, forecast, stations = self._situation.window, self._situation.forecast, self._situation.stock.stations
        trips = forecast.mean.sum(axis=0)[[station.column for station in stations]]
        targets = curves.targets(request.failed_return_weight).tolist()
        lowest, highest = (ends.tolist() for ends in curves.safe_ranges(trips, request.service_level))
        now = _rounded(trajectory.failures.sum(axis=0))
        at_target = _rounded(curves.failures[np.arange(len(targets)), targets])

        hour_of_period = window.hour_starts.searchsorted(self._period_starts, "right") - 1
        ends_an_hour = np.diff(hour_of_period, append=-1) != 0
        empty, full = _rounded(trajectory.empty[ends_an_hour].T), _rounded(trajectory.full[ends_an_hour].T)
        act_by = [*window.iso(window.hour_starts[hour_of_period].tolist()), None]
        tolerable_periods = (trajectory.failures.sum(axis=-1).cumsum(axis=0) < _TOLERATED_FAILURES).sum(axis=0)
        until_then = np.arange(len(trajectory.failures))[:, None, None] <= tolerable_periods[:, None]
        first = (trajectory.failures * until_then).sum(axis=0).argmax(axis=-1)
        return [
            StationAdvice(
                station_id=station.station_id,
                model_station_id=forecast.station_ids[station.column],
                name=station.name,
                latitude=station.position[0] if station.position else None,
                longitude=station.position[1] if station.position else None,
                status=forecast.statuses[station.column],  # type: ignore[typeddict-item]
                bikes=station.bikes,
                broken_bikes=station.broken,
                flat_batteries=station.flat,
                usable_docks=None if station.unlimited else station.docks,
                target=targets[place],
                safe_range=(lowest[place], highest[place]) if lowest[place] <= highest[place] else None,
                failures_now=Failures(pickups=now[place][0], returns=now[place][1]),
                failures_at_target=Failures(pickups=at_target[place][0], returns=at_target[place][1]),
                chance_empty=empty[place],
                chance_full=full[place],
                act_by=act_by[tolerable_periods[place]],
                fails_first=_FAILURES[first[place]] if act_by[tolerable_periods[place]] else None,
            )
            for place, station in enumerate(stations)
        ]

    def moves(self, distances: Distances) -> list[MoveAdvice]:
        request, pending, window = self._request, self._pending, self._situation.window
        # What a van has yet to bring cannot be taken, and a dock that it has yet to free cannot be filled.
        spare = self._bikes - pending.leaving[:-1]
        room = self._docks - self._bikes - pending.coming[:-1]
        later = pending.delivered[self._lead + 1 :, :-1].sum(axis=0)
        found = self._trajectory.stock_at_lead
        margins = station_margins(self._curves, request.failed_return_weight, found, later, spare, room)
        names = [station.station_id for station in self._situation.stock.stations]
        if depot := request.depot:
            names.append(depot.id)
            depot_room = depot.capacity - depot.bikes - pending.coming[-1]
            margins = margins.with_depot(depot.bikes - pending.leaving[-1], depot_room)
        if not (moves := choose_moves(margins, distances, request.costs, request.max_bikes_moved)):
            return []

        # A move is due when its two ends begin to fail trips. None fails at the depot.
        sources, destinations = np.array([move.pair for move in moves]).T
        failing = np.pad(self._trajectory.failures.sum(axis=-1), [(0, 0), (0, 1)])
        lost = (failing[:, sources] + failing[:, destinations]).cumsum(axis=0)
        tolerated = [min(_TOLERATED_FAILURES, _TOLERATED_PART * move.failures_avoided) for move in moves]
        periods = (lost < tolerated).sum(axis=0).clip(max=len(lost) - 1)
        earliest = 60 * (math.ceil(window.asked / 60) + request.lead_minutes)
        due = window.iso(np.maximum(self._period_starts, earliest).tolist())
        km = distances.km(sources, destinations).round(2)
        return [
            {
                "from": names[move.source],
                "to": names[move.destination],
                "bikes": move.bikes,
                "by": due[period],
                "distance_km": distance if distances.placed[list(move.pair)].all() else None,
                "failures_avoided": round(move.failures_avoided, 3),
            }
            for move, period, distance in zip(moves, periods.tolist(), km.tolist(), strict=True)
        ]


def _rounded(values: Floats) -> list[list[float]]:
    rows: list[list[float]] = values.astype(np.float64).round(3).tolist()
    return rows
