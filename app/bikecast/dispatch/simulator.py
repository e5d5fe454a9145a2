"""A town in which riders make their trips and vans follow their routes. Times are Unix seconds.

A rider who finds no bike gives up. One who finds no dock rides on to the nearest free one. Each is a failed trip.
A driver does as much of a stop as bikes and docks allow, and finishes a drive before taking up a new route.
"""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.arrays import Integers, Reals
from bikecast.data.geography import points_in_space
from bikecast.data.history import FLOWS, SHARES, History
from bikecast.data.system import Station
from bikecast.dispatch.plans.answer import PlannedStop
from bikecast.dispatch.plans.request import Pace

VAN_CAPACITY = 20
_SHORTEST_TRIP_SECONDS = 120


class Ride(NamedTuple):
    start: float
    end: float
    origin: int
    destination: int


class Order(NamedTuple):
    """A stop as a driver is told it."""

    station: int
    bikes: int
    not_before: float = 0.0


@dataclass
class SimulatedVan:
    station: int
    """Where it stands or is driving to."""
    free: float
    """When it can next act there."""
    bikes: int = 0
    orders: list[Order] = field(default_factory=list)


@dataclass
class Totals:
    trips: int = 0
    failed_pickups: int = 0
    failed_returns: int = 0
    stops: int = 0
    bikes_moved: int = 0
    km: float = 0.0


def trips_from_counts(history: History, clock: Clock, random: np.random.Generator) -> Iterator[Ride]:
    """Yields trips that have these hourly counts: each day's departures are paired in order with its arrivals.

    Where a day has fewer arrivals or more, some are used twice or left out, so that no bike is lost or made.
    """
    for first in range(0, len(history.counts), 24):
        counts = np.nan_to_num(history.counts[first : first + 24]).round().astype(np.int64)
        day_start = clock.start(history.first_hour + first)
        starts, origins = _moments(counts[..., 0], day_start, random)
        ends, destinations = _moments(counts[..., 1], day_start, random)
        if len(starts) and len(ends):
            paired = np.arange(len(starts)) * len(ends) // len(starts)
            ends = np.maximum(ends[paired], starts + _SHORTEST_TRIP_SECONDS)
            columns = starts, ends, origins, destinations[paired]
            yield from map(Ride, *(column.tolist() for column in columns), strict=True)


def _moments(counts: Integers, start: int, random: np.random.Generator) -> tuple[Reals, Integers]:
    """Draws a moment in its hour for each of hours x stations `counts`. Returns them in order, with the stations."""
    hours, stations = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    moments = start + HOUR_SECONDS * (hours + random.random(len(hours)))
    order = moments.argsort()
    return moments[order], stations[order]


class Simulator:
    """`stations` all have a position and a capacity, and start half full. `trips` are in order of their start."""

    def __init__(
        self, stations: Sequence[Station], clock: Clock, first_hour: int, trips: Iterable[Ride], vans: int
    ) -> None:
        self.ids, self.clock, self.pace = [station.station_id for station in stations], clock, Pace()
        self.docks = np.array([station.capacity for station in stations], np.int64)
        self.stock, self.now, self.totals = self.docks // 2, float(clock.start(first_hour)), Totals()
        self._points = points_in_space(np.array([(s.latitude, s.longitude) for s in stations], np.float64))
        from_the_middle = np.linalg.norm(self._points - self._points.mean(axis=0), axis=1).argsort()
        self.vans = [SimulatedVan(int(station), self.now) for station in np.resize(from_the_middle, vans)]
        self._trips = iter(trips)
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()
        self._served, self._open_minutes = np.zeros((2, len(FLOWS), len(stations)), np.int64)
        self._finished_hours: list[tuple[int, Integers, Reals]] = []
        self._at(self.now + 60, self._end_minute)
        self._await_rider()

    def km_from(self, station: int) -> Reals:
        km: Reals = np.linalg.norm(self._points - self._points[station], axis=1)
        return km

    def advance(self, until: float) -> None:
        """Lets everything happen that is due by `until`."""
        while self._events[0][0] <= until:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = max(self.now, until)

    def assign(self, routes: Sequence[Sequence[Order]]) -> None:
        """Replaces each van's orders."""
        for van, orders in zip(self.vans, routes, strict=True):
            van.orders, van.free = list(orders), max(van.free, self.now)
            self._at(van.free, partial(self._work, van))

    def plan_request(self, shift_end: float) -> dict[str, Any]:
        """Returns the body with which a dispatch system would now ask for a plan."""
        stock = zip(self.ids, self.stock.tolist(), self.docks.tolist(), strict=True)
        return {
            "start": _iso(self.now),
            "stations": [{"station_id": name, "bikes": bikes, "capacity": docks} for name, bikes, docks in stock],
            "vans": [
                {
                    "id": str(number),
                    "capacity": VAN_CAPACITY,
                    "bikes": van.bikes,
                    "station_id": self.ids[van.station],
                    "from": _iso(van.free),
                    "until": _iso(shift_end),
                    "next_station_id": self.ids[van.station]
                    if van.orders and van.orders[0].station == van.station
                    else None,
                }
                for number, van in enumerate(self.vans, 1)
            ],
        }

    def orders_of(self, routes: Iterable[Sequence[PlannedStop]]) -> list[list[Order]]:
        """Returns each van's planned stops as orders."""
        stations = {name: station for station, name in enumerate(self.ids)}
        return [
            [
                Order(stations[stop["station_id"]], stop["bikes"], datetime.fromisoformat(stop["arrive"]).timestamp())
                for stop in stops
            ]
            for stops in routes
        ]

    def take_counts(self) -> list[dict[str, Any]]:
        """Returns the served trips of the hours that have ended since the last call, as rows of observations."""
        hours, self._finished_hours = self._finished_hours, []
        columns = "station_id", *FLOWS, *SHARES
        return [
            dict(zip(columns, row, strict=True), time=self.clock.iso(hour))
            for hour, served, shares in hours
            for row in zip(self.ids, *served.tolist(), *shares.round(3).tolist(), strict=True)
        ]

    def _at(self, moment: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (moment, next(self._numbers), action))

    def _end_minute(self) -> None:
        self._open_minutes += self.stock > 0, self.stock < self.docks
        hour = self.clock.hour_at(self.now)
        if self.now == self.clock.start(hour):
            # Each served trip shows a moment of service that the samples may have missed.
            shares = np.maximum(self._open_minutes, self._served.clip(max=60)) / 60
            self._finished_hours.append((hour - 1, self._served, shares))
            self._served, self._open_minutes = np.zeros((2, *self._served.shape), np.int64)
        self._at(self.now + 60, self._end_minute)

    def _await_rider(self) -> None:
        if trip := next(self._trips, None):
            self._at(trip.start, partial(self._depart, trip))

    def _depart(self, trip: Ride) -> None:
        self._await_rider()
        self.totals.trips += 1
        if not self.stock[trip.origin]:
            self.totals.failed_pickups += 1
            return
        self.stock[trip.origin] -= 1
        self._served[0, trip.origin] += 1
        self._at(trip.end, partial(self._arrive, trip.destination))

    def _arrive(self, station: int) -> None:
        if self.stock[station] == self.docks[station]:
            self.totals.failed_returns += 1
            station = int(np.where(self.stock < self.docks, self.km_from(station), np.inf).argmin())
        self.stock[station] += 1
        self._served[1, station] += 1

    def _work(self, van: SimulatedVan) -> None:
        """Begins a van's next drive or stop, unless it is busy or early."""
        if not van.orders or van.free > self.now:
            return
        station, bikes, not_before = van.orders[0]
        km = float(self.km_from(van.station)[station])
        drive_seconds = km / self.pace.speed_kmh * HOUR_SECONDS
        if (leave := not_before - drive_seconds) > self.now + 1:
            self._at(leave, partial(self._work, van))
            return
        if station != van.station:
            self.totals.km += km
            van.station, van.free = station, self.now + drive_seconds
        else:
            del van.orders[0]
            can_take = min(self.stock[station], VAN_CAPACITY - van.bikes)
            can_leave = min(van.bikes, self.docks[station] - self.stock[station])
            bikes = int(np.clip(bikes, -can_take, can_leave))
            self.stock[station] += bikes
            van.bikes -= bikes
            van.free = self.now + 60 * (self.pace.stop_minutes + self.pace.minutes_per_bike * abs(bikes))
            self.totals.stops += 1
            self.totals.bikes_moved += max(bikes, 0)
        self._at(van.free, partial(self._work, van))


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
