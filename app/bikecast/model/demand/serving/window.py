"""The hours of a forecast, prepared once for all requests that ask about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch

from bikecast.clock import Clock
from bikecast.data.events import CLOSURE
from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model.demand.corrections.state import Summary
from bikecast.model.demand.doubts import Doubt, DoubtedHour, Reason, doubt_documents
from bikecast.model.demand.events.effects import Schedule
from bikecast.model.demand.events.spans import EventSpan
from bikecast.model.demand.events.substitution import Closing
from bikecast.model.demand.inputs.hours import Hours
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.whole import WindowFeatures
from bikecast.model.demand.request import HOURS_AFTER, HOURS_BEFORE, Closure
from bikecast.model.demand.serving.recent_counts import GivenWeather, RecentCounts
from bikecast.model.demand.serving.stations import ForecastStations

DOUBTS_LISTED_HOURS = 168  # an answer lists those of the last week of counts


@dataclass(frozen=True, eq=False)
class PreparedWindow:
    stations: ForecastStations
    first_hour: int
    times: list[str]
    observed_until: str | None
    doubted_hours: list[DoubtedHour]
    statuses: list[str]
    weather: Floats
    """A batch of one for the hours and their margins, known only before the first hour."""
    hours: Hours
    features: WindowFeatures
    events: list[EventSpan]
    schedule: Schedule
    closing: Closing | None
    """The stored closures."""

    def closing_with(self, model: DemandModel, closures: Sequence[Closure]) -> Closing | None:
        """The stored closures together with a request's. Needs `torchscript.running()`."""
        if not closures:
            return self.closing
        spans = [*self.events, *(self._span(closure, model.system.clock) for closure in closures)]
        closing: Closing | None = model.network.closing(self.hours, self.schedule, self.stations.added, spans)
        return closing

    def _span(self, closure: Closure, clock: Clock) -> EventSpan:
        start, until = clock.seconds(closure.from_, "closures.from"), clock.seconds(closure.until, "closures.until")
        if until <= start:
            raise InvalidInputError(f"a closure ends at {closure.until.isoformat()}, before it begins", "closures")
        columns = None
        if closure.stations is not None:
            columns = torch.tensor(self.stations.find(closure.stations, "closures.stations"), dtype=torch.int64)
        return EventSpan(CLOSURE, round(start), round(until), columns, None)


def prepare_window(
    model: DemandModel, recent: RecentCounts, stations: ForecastStations, first: int, hours: int, given: GivenWeather
) -> PreparedWindow:
    """Reads the counts from before `first`, and applies them to the hours. Needs `torchscript.running()`."""
    clock, summary = model.system.clock, recent.summary(stations, first, given)
    asked, events = model.hours(first, hours), stations.spans(first, first + hours)
    features = model.network.prepare(asked, summary, stations.added)
    schedule = model.network.schedule(asked, features, summary, stations.added, events)
    until, status = recent.counted_until(first), features.status
    earlier_weather = recent.weather(first - HOURS_BEFORE, first)
    listed_from = summary.end_hour - DOUBTS_LISTED_HOURS if summary else 0
    return PreparedWindow(
        stations=stations,
        first_hour=first,
        times=[clock.iso(hour) for hour in range(first, first + hours)],
        observed_until=None if until is None else clock.iso(until),
        doubted_hours=doubt_documents(clock, (doubt for doubt in doubts_of(summary) if doubt.hour >= listed_from)),
        statuses=np.where(status.quiet.numpy(), "quiet", np.where(status.new.numpy(), "new", "active")).tolist(),
        weather=np.pad(earlier_weather, ((0, hours + HOURS_AFTER), (0, 0)), constant_values=np.nan)[None],
        hours=asked,
        features=features,
        events=events,
        schedule=schedule,
        closing=model.network.closing(asked, schedule, stations.added, events) if events else None,
    )


def doubts_of(summary: Summary | None) -> list[Doubt]:
    """The hours that a summary left out, in order."""
    by_reason = summary.doubts.items() if summary else ()
    return sorted(Doubt(hour, cast(Reason, reason)) for reason, hours in by_reason for hour in hours.tolist())
