"""The time that advice or a plan looks at, and the forecast for exactly that time."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.arrays import Integers
from bikecast.data.history import Floats
from bikecast.dispatch.demand import Demand
from bikecast.model.demand.request import Closure, ForecastRequest, WindowRequest


class Window:
    """`hours` long from any minute, so it may touch one more hour of the clock. Times are Unix seconds."""

    def __init__(self, clock: Clock, request: WindowRequest, hours: int | None = None) -> None:
        self.clock, self._request = clock, request
        self.asked = time.time() if request.start is None else clock.seconds(request.start, "start")
        self.start = int(self.asked // 60) * 60
        self.end = self.start + (hours or request.hours) * HOUR_SECONDS
        self.first_hour = clock.hour_at(self.start)
        later_hours = range(self.first_hour + 1, clock.hour_at(self.end - 1) + 1)
        self.hour_starts = np.array([self.start, *map(clock.start, later_hours)])

    def whole_hours(self) -> ForecastRequest:
        """Returns the request for every hour that the window touches, without closures."""
        start, hours = self.clock.time(self.first_hour), len(self.hour_starts)
        return ForecastRequest.model_construct(start=start, hours=hours, weather=self._request.weather, quantiles=())

    def forecast_request(self, model_ids: Mapping[str, str]) -> ForecastRequest:
        """Returns the request for the window itself. `model_ids` translates the ids that closures use.

        The minutes outside the window are asked for as closures, so that no real closure is counted twice.
        """
        before = self.clock.start(self.first_hour), self.start
        after = self.end, self.clock.start(self.first_hour + len(self.hour_starts))
        closures = [
            Closure(from_=self._time(begin), until=self._time(end)) for begin, end in (before, after) if begin < end
        ]
        for closure in self._request.closures:
            named = closure.stations and tuple(model_ids.get(name, name) for name in closure.stations)
            closures.append(closure.model_copy(update={"stations": named}))
        return self.whole_hours().model_copy(update={"closures": tuple(closures)})

    def demand(self, mean: Floats, dispersion: Floats, period_starts: Integers) -> Demand:
        """Shares out a forecast's hours x stations x flows over other periods, keeping its variance."""
        period_ends, hour_ends = (np.append(starts[1:], self.end) for starts in (period_starts, self.hour_starts))
        overlap = np.minimum.outer(period_ends, hour_ends) - np.maximum.outer(period_starts, self.hour_starts)
        parts = (overlap.clip(min=0) / (hour_ends - self.hour_starts)).astype(np.float32)
        period_mean = np.tensordot(parts, mean, 1)
        excess_variance = np.tensordot(parts, dispersion * mean**2, 1)
        return Demand.of(period_mean, excess_variance / np.maximum(period_mean**2, 1e-12))

    def iso(self, moments: Sequence[int]) -> list[str]:
        return [self._time(seconds).isoformat() for seconds in moments]

    def _time(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(seconds, self.clock.zone)
