"""The time that advice covers, cut at each hour of the clock and where the first van can arrive."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.history import Floats
from bikecast.dispatch.request import RebalanceRequest
from bikecast.errors import InvalidInputError
from bikecast.model.demand.request import Closure, ForecastRequest


class Window:
    """`hours` long from any minute, so it may touch one more hour of the clock. Times are Unix seconds."""

    def __init__(self, clock: Clock, request: RebalanceRequest) -> None:
        if request.lead_minutes >= 60 * request.hours:
            message = f"no van can arrive within the {request.hours} hours asked for; ask for more hours"
            raise InvalidInputError(message, "lead_minutes")
        self.clock, self._request = clock, request
        asked = time.time() if request.start is None else clock.seconds(request.start, "start")
        self.start = int(asked // 60) * 60
        self.end = self.start + request.hours * HOUR_SECONDS
        self.earliest_move = -int(-asked // 60) * 60 + 60 * request.lead_minutes
        self.first_hour = clock.hour_at(self.start)
        hours = range(self.first_hour, clock.hour_at(self.end - 1) + 1)
        self.hour_starts = np.array([self.start, *map(clock.start, hours[1:])])
        lead = self.start + 60 * request.lead_minutes
        self.period_starts = np.union1d(self.hour_starts, lead)
        self.lead = int(self.period_starts.searchsorted(lead))
        self.hour_of_period = self.hour_starts.searchsorted(self.period_starts, "right") - 1

    def whole_hours(self) -> ForecastRequest:
        start, hours = self.clock.time(self.first_hour), len(self.hour_starts)
        return ForecastRequest.model_construct(start=start, hours=hours, weather=self._request.weather, quantiles=())

    def forecast_request(self, model_ids: Mapping[str, str]) -> ForecastRequest:
        """The minutes outside the window are asked for as closures, so that no real closure is counted twice."""
        hours, closures = len(self.hour_starts), []
        outside = (self.clock.start(self.first_hour), self.start), (self.end, self.clock.start(self.first_hour + hours))
        for begin, end in outside:
            if begin < end:
                closures.append(Closure.model_validate({"from": self._time(begin), "until": self._time(end)}))
        for closure in self._request.closures:
            named = closure.stations and tuple(model_ids.get(name, name) for name in closure.stations)
            closures.append(closure.model_copy(update={"stations": named}))
        return self.whole_hours().model_copy(update={"closures": tuple(closures)})

    def by_period(self, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """Shares out each hour's demand, keeping its variance."""
        lengths = np.diff(self.period_starts, append=self.end)
        hour_lengths = np.diff(self.hour_starts, append=self.end)[self.hour_of_period]
        part = (lengths / hour_lengths).astype(np.float32)[:, None, None]
        return mean[self.hour_of_period] * part, dispersion[self.hour_of_period] / part

    def period_nearest(self, moment: datetime | None, field: str) -> int:
        """The period whose start is nearest, or the number of periods for the window's end."""
        seconds = self.start if moment is None else self.clock.seconds(moment, field)
        return int(np.abs(np.append(self.period_starts, self.end) - seconds).argmin())

    def iso(self, moments: Sequence[int]) -> list[str]:
        return [self._time(seconds).isoformat() for seconds in moments]

    def _time(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(seconds, self.clock.zone)
