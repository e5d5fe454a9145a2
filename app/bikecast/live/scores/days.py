"""A system's local days, and how far its counts reach."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from bikecast.clock import Clock
from bikecast.model.demand.forecaster import Forecaster

_LIVE_HOURS = 8 * 168


@dataclass(frozen=True)
class Day:
    """From one local midnight to the next: 23 or 25 hours when the clocks change."""

    clock: Clock
    date: date

    @classmethod
    def of(cls, clock: Clock, hour: int) -> Self:
        """Returns the day that an hour lies in."""
        return cls(clock, clock.time(hour).date())

    @property
    def first(self) -> int:
        """The first hour. Where the clocks skip midnight, it is the hour that they skip to."""
        return self.clock.hour_at(datetime.combine(self.date, time(), self.clock.zone).timestamp())

    @property
    def end(self) -> int:
        return self.plus(1).first

    def plus(self, days: int) -> Day:
        return Day(self.clock, self.date + timedelta(days))

    def last_days(self, count: int) -> list[Day]:
        """Returns `count` days in order, of which this is the last."""
        return [self.plus(offset) for offset in range(1 - count, 1)]


def observed_until(forecaster: Forecaster, before: int) -> int | None:
    """Returns the end of the latest hour with observed counts, of those earlier than `before`."""
    latest = forecaster.observed.latest_hour(before) if forecaster.observed else None
    return None if latest is None else latest + 1


def counted_until(forecaster: Forecaster, before: int) -> int | None:
    """Returns the end of the latest hour with counts, trained on or observed, of those earlier than `before`."""
    ends = forecaster.model.metadata.counted_until(before), observed_until(forecaster, before)
    return max((end for end in ends if end is not None), default=None)


def last_observed_day(forecaster: Forecaster) -> Day | None:
    """Returns the day of the latest observed counts."""
    clock = forecaster.model.system.clock
    end = observed_until(forecaster, clock.current_hour() + 1)
    return None if end is None else Day.of(clock, end - 1)


def has_observed_counts(forecaster: Forecaster, day: Day) -> bool:
    return (observed_until(forecaster, day.end) or 0) > day.first


def is_live(forecaster: Forecaster) -> bool:
    """Returns True if the counts are of the present, so that the clock tells which day is next."""
    now = forecaster.model.system.clock.current_hour()
    end = counted_until(forecaster, now + 1)
    return end is not None and now - end < _LIVE_HOURS
