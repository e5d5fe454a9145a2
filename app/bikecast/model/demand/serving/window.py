"""The hours of a forecast, prepared once for all requests that ask about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.history import Floats
from bikecast.errors import InvalidInputError
from bikecast.model.demand.corrections.state import Summary
from bikecast.model.demand.doubts import Doubt, DoubtedHour, Reason, doubt_documents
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
    features: WindowFeatures

    def open_shares(self, closures: Sequence[Closure], clock: Clock) -> Floats:
        """The part of each hour in which the system, and then each station, is open: hours x series."""
        start, hours = clock.start(self.first_hour), np.arange(len(self.times))
        # One bit a minute, so that closures that overlap are not counted twice.
        shut = np.zeros((len(hours), 1 + len(self.stations.ids)), np.uint64)
        for closure in closures:
            span = [clock.seconds(closure.from_, "closures.from"), clock.seconds(closure.until, "closures.until")]
            if span[1] <= span[0]:
                raise InvalidInputError(f"a closure ends at {closure.until.isoformat()}, before it begins", "closures")
            minutes = (np.array(span)[:, None] - start - HOUR_SECONDS * hours) / 60
            begun, ended = np.uint64(1) << minutes.round().clip(0, 60).astype(np.uint64)
            series: slice | NDArray[np.int64] = slice(None)
            if closure.stations is not None:
                series = 1 + np.array(self.stations.find(closure.stations, "closures.stations"), np.int64)
            shut[:, series] |= (ended - begun)[:, None]
        return 1 - np.bitwise_count(shut).astype(np.float32) / np.float32(60)


def prepare_window(
    model: DemandModel, recent: RecentCounts, stations: ForecastStations, first: int, hours: int, given: GivenWeather
) -> PreparedWindow:
    """Reads the counts from before `first`, and applies them to the hours. Needs `torchscript.running()`."""
    clock, summary = model.system.clock, recent.summary(stations, first, given)
    features = model.network.prepare(model.hours(first, hours), summary, stations.added)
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
        features=features,
    )


def doubts_of(summary: Summary | None) -> list[Doubt]:
    """The hours that a summary left out, in order."""
    by_reason = summary.doubts.items() if summary else ()
    return sorted(Doubt(hour, cast(Reason, reason)) for reason, hours in by_reason for hour in hours.tolist())
