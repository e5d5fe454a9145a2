"""Turns a request for a plan into numbers, and refuses one that cannot be planned."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.data.gbfs_status import Position
from bikecast.dispatch.demand import MAX_WORK
from bikecast.dispatch.plans.problem import DepotStock, RoutingProblem, Spell, Stations, Van
from bikecast.dispatch.plans.request import DEFAULT_SHIFT_HOURS, FORECAST_HOURS, PlanRequest, VanRequest
from bikecast.dispatch.plans.travel import Travel, TravelTimes
from bikecast.dispatch.situation import Situation
from bikecast.dispatch.stock_checks import position_of
from bikecast.dispatch.stock_request import MAX_DOCKS
from bikecast.errors import InvalidInputError, TooLargeError

# Minutes from the start: finest where the plan will be followed, and on every leg's end.
_BOUNDARIES = np.concatenate(
    [np.arange(0, 120, 15), np.arange(120, 480, 30), np.arange(480, 60 * FORECAST_HOURS + 1, 60)]
)
_JOBS_OF_REPAIRS = 9  # at most, at one station
_MAX_JOB_BIKES = 4_000_000  # their worths then take about 250 MB


@dataclass(frozen=True)
class Place:
    """Somewhere that a van can stand."""

    station_id: str | None
    name: str | None
    position: Position | None
    matrix_row: int
    """Its row of the operator's travel times, or -1."""

    @property
    def is_reachable(self) -> bool:
        return self.position is not None or self.matrix_row >= 0


class Formulation:
    """Holds the `problem`, and the `places` that its numbers stand for."""

    def __init__(self, request: PlanRequest, situation: Situation, times: TravelTimes | None) -> None:
        self._request, self._situation = request, situation
        stations, depot = situation.stock.stations, request.depot
        matrix_ids = times.station_ids if times else ()
        self._matrix_rows = {situation.columns.get(name): row for row, name in enumerate(matrix_ids)}
        self._by_column = {station.column: place for place, station in enumerate(stations)}
        self._skipped = {station.station_id for station in situation.stock.skipped}
        self.places = [Place(s.station_id, s.name, s.position, self._matrix_rows.get(s.column, -1)) for s in stations]
        if depot:
            row = matrix_ids.index(depot.id) if depot.id in matrix_ids else -1
            self.places.append(Place(depot.id, None, position_of(depot), row))
            if not self.places[-1].is_reachable:
                raise InvalidInputError("give the depot a position, or its id a row of the travel times", "depot")
        else:
            self.places.append(Place(None, None, None, -1))

        vans = tuple(self._van(van, f"vans[{number}]") for number, van in enumerate(request.vans))
        _check_distinct([van.id for van in request.vans], "vans", "id")
        positions = np.array([place.position or (None, None) for place in self.places], float)
        rows = np.array([place.matrix_row for place in self.places])
        self.problem = RoutingProblem(
            stations=self._stations(),
            demand=situation.demand(situation.window.start + 60 * _BOUNDARIES[:-1]),
            boundaries=_BOUNDARIES.astype(np.float64),
            vans=vans,
            depot=DepotStock(depot.bikes, depot.capacity - depot.bikes) if depot else None,
            travel=Travel(positions, request.pace.speed_kmh, times, rows),
            pace=request.pace,
            costs=request.costs,
            minutes=60 * request.hours,
        )
        _check_size(self.problem)

    def _stations(self) -> Stations:
        request, states = self._request, self._situation.stock.stations

        def each(field: str) -> Integers:
            return np.array([getattr(state, field) for state in states], np.int64)

        weights = np.stack([np.ones(len(states)), request.failed_return_weight * (1 - each("unlimited"))], axis=1)
        least, most = np.zeros(len(states), np.int64), np.full(len(states), 3 * MAX_DOCKS)
        for number, rule in enumerate(request.station_rules):
            if (place := self._station(rule.station_id, f"station_rules[{number}].station_id")) is not None:
                weights[place] *= rule.weight
                least[place] = rule.min_bikes
                most[place] = most[place] if rule.max_bikes is None else rule.max_bikes
        ruled = [self._situation.columns.get(rule.station_id, rule.station_id) for rule in request.station_rules]
        _check_distinct(ruled, "station_rules", "station_id")
        return Stations(
            each("bikes"), each("docks"), each("broken"), each("flat"), each("unlimited") > 0, weights, least, most
        )

    def _van(self, van: VanRequest, field: str) -> Van:
        if van.bikes + van.broken_bikes > van.capacity:
            message = f"van {van.id!r} holds {van.bikes + van.broken_bikes} bikes in a capacity of {van.capacity}"
            raise InvalidInputError(message, f"{field}.bikes")
        if van.end_at_depot and not self._request.depot:
            raise InvalidInputError(f"van {van.id!r} must end at the depot, and there is none", f"{field}.end_at_depot")
        allowed = None
        if van.stations is not None:
            places = [self._station(name, f"{field}.stations[{number}]") for number, name in enumerate(van.stations)]
            allowed = np.zeros(len(self._by_column), bool)
            allowed[[place for place in places if place is not None]] = True
        heading = None
        if van.next_station_id is not None:
            heading = self._station_or_depot(van.next_station_id, f"{field}.next_station_id")
        return Van(
            capacity=van.capacity,
            bikes=van.bikes,
            place=self._start_of(van, field),
            spells=self._spells(van, field),
            broken=van.broken_bikes,
            batteries=van.batteries,
            allowed=allowed,
            ends_at_depot=van.end_at_depot,
            heading=heading,
        )

    def _start_of(self, van: VanRequest, field: str) -> int:
        """Returns the place at which a van stands, which is added if it is none of the stock's."""
        if van.station_id is None:
            if van.latitude is None:
                raise InvalidInputError(
                    f"give van {van.id!r} a station_id, or latitude and longitude", f"{field}.station_id"
                )
            self.places.append(Place(None, None, position_of(van), -1))
            return len(self.places) - 1
        place = self._station_or_depot(van.station_id, f"{field}.station_id")
        if place is None:
            column = self._situation.columns.get(van.station_id)
            position = None if column is None else position_of(self._situation.known[column])
            row = -1 if column is None else self._matrix_rows.get(column, -1)
            self.places.append(Place(van.station_id, None, position, row))
            place = len(self.places) - 1
        if not self.places[place].is_reachable:
            message = f"station {van.station_id!r} has no position: give it one in the stock, or store travel times"
            raise InvalidInputError(message, f"{field}.station_id")
        return place

    def _spells(self, van: VanRequest, field: str) -> tuple[Spell, ...]:
        window = self._situation.window

        def minute(moment: datetime, name: str) -> float:
            return (window.clock.seconds(moment, f"{field}.{name}") - window.start) / 60

        now = (window.asked - window.start) / 60
        begin = now if van.from_ is None else max(now, minute(van.from_, "from"))
        end = begin + 60 * DEFAULT_SHIFT_HOURS if van.until is None else minute(van.until, "until")
        breaks = []
        for number, pause in enumerate(van.breaks):
            name = f"breaks[{number}]"
            breaks.append((minute(pause.from_, f"{name}.from"), minute(pause.until, f"{name}.until")))
            if breaks[-1][1] <= breaks[-1][0]:
                raise InvalidInputError("a break must end after it begins", f"{field}.{name}.until")
        spells = []
        for pause_begins, pause_ends in [*sorted(breaks), (end, end)]:
            if begin < min(pause_begins, end):
                spells.append(Spell(begin, min(pause_begins, end)))
            begin = max(begin, pause_ends)
        return tuple(spells)

    def _station_or_depot(self, name: str, field: str) -> int | None:
        depot = self._request.depot
        return len(self._by_column) if depot and name == depot.id else self._station(name, field)

    def _station(self, name: str, field: str) -> int | None:
        """Returns a station's place, or None if it is skipped. A name that nobody knows is an error."""
        if name not in self._situation.columns and name not in self._skipped:
            raise InvalidInputError(f"{name!r} is not a station of the model or of the stock", field)
        return self._by_column.get(self._situation.columns.get(name, -1))


def _check_size(problem: RoutingProblem) -> None:
    stations = problem.stations
    jobs = len(stations) + _JOBS_OF_REPAIRS * np.count_nonzero(stations.broken + stations.flat)
    too_much_work = problem.demand.most_trips().sum(axis=1) @ (stations.all_docks + 1) > MAX_WORK
    if too_much_work or jobs * problem.reach > _MAX_JOB_BIKES:
        raise TooLargeError("too many stations, docks and trips for one plan; plan each district by itself", "stations")


def _check_distinct(names: list[str] | list[str | int], rows: str, field: str) -> None:
    first_rows: dict[str | int, int] = {}
    for number, name in enumerate(names):
        if first_rows.setdefault(name, number) != number:
            raise InvalidInputError(f"this repeats {rows}[{first_rows[name]}]", f"{rows}[{number}].{field}")
