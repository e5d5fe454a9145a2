"""A system's stations as GBFS reports them, and what their reports together say: their age, and a closure."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median_high

from bikecast.clock import FIRST_YEAR

Position = tuple[float, float]
"""Latitude and longitude."""

_REPORTING_ROUND = timedelta(minutes=15)
"""Reports this close together are taken to be of one round."""
_NEARLY_ALL = 0.75
_SILENT_ON_SCHEDULE, _SILENT_ON_CHANGE = timedelta(days=1), timedelta(days=365)


@dataclass(frozen=True, slots=True)
class StationStatus:
    """One station's status, joined with its information and its vehicles."""

    station_id: str
    ids: dict[str, str]
    """Every id that it has, by the field that holds it."""
    name: str | None
    position: Position | None
    bikes: int | None
    """Those that can be ridden; None if the count is not valid."""
    broken: int
    flat: int
    free_docks: int | None
    """Those that take a bike; None if the feed sets no limit."""
    installed: bool
    renting: bool
    returning: bool
    valet: bool
    virtual: bool
    reported: datetime | None


@dataclass(frozen=True)
class SystemStatus:
    """A station_status document."""

    stations: list[StationStatus]
    updated: datetime | None
    """The header's `last_updated`, which may move on while the stations' reports stand still."""
    unreadable: list[str]
    """Where the entries that have no id are."""

    @cached_property
    def as_of(self) -> datetime | None:
        """The time of the stations' latest reports, or the header's if they give none."""
        times = self._report_times
        if not times:
            return self.updated
        # Where nearly all reported together, a straggler neither freshens nor ages the stock.
        middle = median_high(times)
        together = [time for time in times if abs(time - middle) <= _REPORTING_ROUND]
        if len(together) >= _NEARLY_ALL * len(times):
            return max(together)
        # A report from well after the header has a wrong clock.
        possible = [time for time in times if self.updated and time - self.updated <= _REPORTING_ROUND]
        return max(possible or times)

    @cached_property
    def reports_on_schedule(self) -> bool:
        """Whether most stations took part in the latest round. If not, they may report only on a change."""
        latest = [time for time in self._report_times if self.as_of and abs(self.as_of - time) <= _REPORTING_ROUND]
        return len(latest) > len(self._report_times) / 2

    @cached_property
    def reports_in_step(self) -> bool:
        """Whether nine in ten of the stations in use took part in the latest round, so that silence is a fault."""
        ages = [self.as_of - time for time in self._report_times if self.as_of]
        in_use = sum(age <= _SILENT_ON_SCHEDULE for age in ages)
        return sum(age <= _REPORTING_ROUND for age in ages) >= 0.9 * in_use

    @cached_property
    def shut(self) -> bool:
        """Whether nearly no station rents, as in a system that is shut for the night."""
        return _nearly_all([not station.renting for station in self.stations if station.installed])

    def is_silent(self, station: StationStatus) -> bool:
        """Whether a station has not reported for so long that its counts cannot be trusted."""
        longest = _SILENT_ON_SCHEDULE if self.reports_on_schedule else _SILENT_ON_CHANGE
        return bool(self.as_of and station.reported and self.as_of - station.reported > longest)

    def in_service(self, station: StationStatus) -> tuple[bool, bool]:
        """Whether a station rents, and takes returns, when the system is open."""
        renting, returning = station.renting or self.shut, station.returning or self._shut_to_returns
        return station.installed and renting, station.installed and returning

    @cached_property
    def _shut_to_returns(self) -> bool:
        return self.shut and _nearly_all([not station.returning for station in self.stations if station.installed])

    @cached_property
    def _report_times(self) -> list[datetime]:
        """The installed stations' times, without the 1970 of those that never reported."""
        times = (station.reported for station in self.stations if station.installed)
        return [time for time in times if time and time.year >= FIRST_YEAR]


def _nearly_all(flags: list[bool]) -> bool:
    return bool(flags) and sum(flags) >= _NEARLY_ALL * len(flags)
