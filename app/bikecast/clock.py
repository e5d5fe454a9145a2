"""A system's clock. Inside bikecast an hour is an integer: its start in Unix seconds, floor-divided by 3600.

Such numbers are consecutive through clock changes, and in half-hour zones too.
"""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from bikecast.errors import InvalidInputError

HOUR_SECONDS = 3600
FIRST_YEAR, LAST_YEAR = 2000, 2100


@dataclass(frozen=True)
class Clock:
    timezone: str
    zone: ZoneInfo = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "zone", ZoneInfo(self.timezone))
        except ZoneInfoNotFoundError, ValueError, OSError:
            message = f"unknown time zone {self.timezone!r}; use a name such as America/New_York"
            raise InvalidInputError(message, "timezone") from None

    def seconds(self, moment: datetime, field: str = "time") -> float:
        """Unix seconds of any moment. Without an offset it is local, and the first if it occurs twice."""
        if not FIRST_YEAR <= moment.year <= LAST_YEAR:
            raise InvalidInputError(f"{moment.isoformat()} is outside the years {FIRST_YEAR} to {LAST_YEAR}", field)
        if moment.tzinfo is not None:
            return moment.timestamp()
        seconds = moment.replace(tzinfo=self.zone, fold=0).timestamp()
        if datetime.fromtimestamp(seconds, self.zone).replace(tzinfo=None) != moment:
            message = f"{moment.isoformat()} never occurs in {self.timezone}: the clocks skip it"
            raise InvalidInputError(message, field)
        return seconds

    def hour(self, moment: datetime, field: str = "time") -> int:
        """The hour that starts exactly at `moment`."""
        seconds = self.seconds(moment, field)
        hour = int(seconds // HOUR_SECONDS)
        if self.start(hour) != seconds:
            raise InvalidInputError(f"{moment.isoformat()} is not on the hour in {self.timezone}", field)
        return hour

    def hour_at(self, seconds: float) -> int:
        """The hour that is running at a moment."""
        hour = int(seconds // HOUR_SECONDS)
        return hour if self.start(hour) <= seconds else hour - 1

    def current_hour(self) -> int:
        return self.hour_at(time.time())

    def start(self, hour: int) -> int:
        """Unix seconds at which an hour starts."""
        return hour * HOUR_SECONDS + -self._offset(hour) % HOUR_SECONDS

    def time(self, hour: int) -> datetime:
        return datetime.fromtimestamp(self.start(hour), self.zone)

    def iso(self, hour: int) -> str:
        return self.time(hour).isoformat()

    def wall_hours(self, first: int, count: int) -> NDArray[np.int64]:
        """What the wall clock shows, in hours since 1970-01-01T00:00: `% 24` is the hour, `// 24` the day."""
        return np.arange(first, first + count) - (-self.utc_offsets(first, count) // HOUR_SECONDS)

    def utc_offsets(self, first: int, count: int) -> NDArray[np.int64]:
        """How many seconds the wall clock is ahead of UTC in each hour."""
        return np.fromiter(map(self._offset, range(first, first + count)), np.int64, count)

    def _offset(self, hour: int) -> int:
        # The last second of the UTC hour lies within the local hour, whatever the zone's minutes.
        offset = datetime.fromtimestamp((hour + 1) * HOUR_SECONDS - 1, UTC).astimezone(self.zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0
