"""What vans would have been worth: a data set's last days, replayed with no vans, a rule of thumb, and the plans."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from bikecast.clock import HOUR_SECONDS
from bikecast.data.history import FLOWS, DataSet
from bikecast.data.hourly_weather import Weather
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.plans.planner import plan
from bikecast.dispatch.plans.problem import Tuning
from bikecast.dispatch.plans.request import FORECAST_HOURS, MAX_VANS, PlanRequest
from bikecast.dispatch.simulator import VAN_CAPACITY, Order, Simulator, trips_from_counts
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.progress import Progress, ignore_progress

# Given the town and the end of the shift, a dispatcher returns each van's orders.
Dispatcher = Callable[[Simulator, float], Sequence[Sequence[Order]]]

SHIFT_HOURS = range(6, 22)
_REPLAN_SECONDS = 1800
_RULE_EDGE = 0.15  # the rule of thumb tends stations that are this near to empty or full
_RULE_ELSEWHERE = 0.05  # what a bike counts for at any other station


def replay_vans(
    model: DemandModel,
    data: DataSet,
    first_hour: int,
    vans: int,
    seed: int = 0,
    progress: Progress = ignore_progress,
    with_weather: bool = True,
) -> dict[str, dict[str, int]]:
    """Returns the failed trips and the vans' work from `first_hour` on, for each way to run the vans.

    `model` was trained on the hours before. It is told only the trips that were served, as it would be in service.
    """
    replay = Replay(data, first_hour, seed)
    if not 1 <= vans < MAX_VANS:
        raise InvalidInputError(f"vans must be from 1 to {MAX_VANS - 1}", "vans")
    figures = {"no vans": replay.run(0, rule_of_thumb), "rule of thumb": replay.run(vans, rule_of_thumb)}
    for run, label in enumerate(["plans", "plans, one more van"]):
        with planning(model, data, with_weather) as dispatcher:
            figures[label] = replay.run(vans + run, dispatcher, lambda done, run=run: progress((run + done) / 2))  # type: ignore[misc]
    return figures


class Replay:
    """The trips of a data set's last hours, between those of its stations that have a position and a capacity."""

    def __init__(self, data: DataSet, first_hour: int, seed: int) -> None:
        columns = [column for column, s in enumerate(data.stations) if s.capacity and s.latitude is not None]
        history = data.history.between(first_hour, data.history.end_hour)
        if len(columns) < 2 or np.isnan(history.counts).all(axis=(0, 1)).any():
            needs = f"{' and '.join(FLOWS)} by station, and the stations' positions and capacities"
            raise InvalidInputError(f"replaying vans needs {needs}", "vans")
        self._stations, self._clock = [data.stations[column] for column in columns], data.system.clock
        self._hours = range(history.first_hour, history.end_hour)
        counted = replace(history, counts=history.counts[:, columns])
        self.trips = list(trips_from_counts(counted, self._clock, np.random.default_rng(seed)))

    def run(self, vans: int, dispatcher: Dispatcher, progress: Progress = ignore_progress) -> dict[str, int]:
        """Replays the trips, while the dispatcher gives the vans new orders every half hour of the shift."""
        clock, hours = self._clock, self._hours
        town = Simulator(self._stations, clock, hours.start, self.trips, vans)
        for hour, wall_hour in zip(hours, (clock.wall_hours(hours.start, len(hours)) % 24).tolist(), strict=True):
            shift_end = clock.start(hour + SHIFT_HOURS.stop - wall_hour)
            for moment in range(clock.start(hour), clock.start(hour + 1), _REPLAN_SECONDS):
                town.advance(moment)
                town.assign(dispatcher(town, shift_end) if wall_hour in SHIFT_HOURS else [[]] * vans)
            progress((hour + 1 - hours.start) / len(hours))
        town.advance(clock.start(hours.stop))
        totals = {name: round(total) for name, total in asdict(town.totals).items()}
        return {"vans": vans, "failed_trips": totals["failed_pickups"] + totals["failed_returns"], **totals}


def rule_of_thumb(town: Simulator, shift_end: float) -> list[list[Order]]:
    """Needs no forecast: each van in turn brings nearly empty or full stations back to half, the quickest first."""
    fill, wanted, pace = town.stock / town.docks, town.docks // 2 - town.stock, town.pace
    urgency = np.where(np.minimum(fill, 1 - fill) <= _RULE_EDGE, 1, _RULE_ELSEWHERE)
    vans = [replace(van, free=max(van.free, town.now), orders=[]) for van in town.vans]
    working = list(vans)
    while working:
        van = min(working, key=lambda van: van.free)
        bikes = wanted.clip(van.bikes - VAN_CAPACITY, van.bikes)
        work_seconds = 60 * (pace.stop_minutes + pace.minutes_per_bike * abs(bikes))
        seconds = town.km_from(van.station) / pace.speed_kmh * HOUR_SECONDS + work_seconds
        best = int((urgency * abs(bikes) / seconds).argmax())
        if not bikes[best] or van.free > town.now + _REPLAN_SECONDS or van.free + seconds[best] > shift_end:
            working = [other for other in working if other is not van]
            continue
        van.orders.append(Order(best, int(bikes[best])))
        van.station, van.free, van.bikes = best, van.free + seconds[best], van.bikes - int(bikes[best])
        wanted[best] = 0
    return [van.orders for van in vans]


@contextmanager
def planning(
    model: DemandModel, data: DataSet, with_weather: bool = True, tuning: Tuning | None = None
) -> Iterator[Dispatcher]:
    """Yields a dispatcher that posts the town's counts to a database of its own, and then asks for a plan."""

    happened = Weather.of(np.arange(data.history.first_hour, data.history.end_hour), data.history.weather)

    def weather(first: int, end: int) -> list[WeatherRow]:
        return happened.rows(data.system.clock, first, end)

    def dispatch(
        observations: Observations, forecaster: Forecaster, town: Simulator, shift_end: float
    ) -> list[list[Order]]:
        hour = town.clock.hour_at(town.now)
        if counts := town.take_counts():
            past = weather(hour - len(counts) // len(town.ids), hour)
            observations.add(model, ObservationsRequest.model_validate({"counts": counts, "weather": past}))
        ahead = weather(hour, hour + FORECAST_HOURS) if with_weather else []
        request = PlanRequest.model_validate(town.plan_request(shift_end) | {"hours": 1, "weather": ahead})
        return town.orders_of(route["stops"] for route in plan(forecaster, request, tuning=tuning)["routes"])

    with TemporaryDirectory() as folder, closing(Observations(f"sqlite:///{folder}/replay.sqlite")) as observations:
        for event in data.events:
            observations.put_event(model, event)
        yield partial(dispatch, observations, Forecaster(model, observations.of(model)))
