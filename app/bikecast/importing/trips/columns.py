"""The columns of a trip file. No other column is ever read, so riders' details go nowhere."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bikecast.data.local_times import DAY_SECONDS
from bikecast.data.trips import FALSE_START_SECONDS
from bikecast.importing.tables.cells import matches, numbers, text
from bikecast.importing.tables.columns import Choices, ColumnRoles
from bikecast.importing.tables.headers import Meaning, meaning
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import wall_seconds
from bikecast.importing.units import UNITS, Unit

SIDES = ("start", "end")
_PARTS = ("time", "station_id", "station_name", "latitude", "longitude", "hour")
TRIP_ROLES = (*(f"{side}_{part}" for side in SIDES for part in _PARTS), "duration", "trip_id", "bike_id")
_UNIT_MEANINGS = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hour"}
_USUAL_TRIP_SECONDS = 800
_FEWEST_TIMES_FOR_FIVE_MINUTES = 20


@dataclass(frozen=True)
class Export:
    """What a trip file can tell of its trips."""

    time_step: int
    """The seconds to which its times are rounded."""
    key: Literal["trip_id", "bike_id"] | None
    has_arrivals: bool
    has_station_ids: bool

    @property
    def is_coarse(self) -> bool:
        """Says whether one bike can make two trips that show the same times."""
        return self.time_step > FALSE_START_SECONDS


class TripColumns(ColumnRoles):
    def __init__(self, table: Table, choices: Choices) -> None:
        super().__init__(table, TRIP_ROLES, choices)
        if not table.has_header:
            self._find_by_position()
        for side in SIDES:
            self._find_side(side)
        self.find("duration", lambda it: it.has("duration") and not it.unknown, self._holds_durations)
        self.find("duration", lambda it: it.has("seconds", "minutes") and not it.unknown, self._holds_durations)
        self.find("trip_id", lambda it: it.has("id") and it.only("id", "trip", "rental"), self._is_unique)
        self.find("trip_id", lambda it: it.has("id", "number") and it.only("number", "trip", "rental"), self._is_unique)
        self.find("bike_id", lambda it: it.has("bike") and it.only("bike", "id", "number", "name"), self._varies)
        self.find_time("start_time", "start_hour", lambda it: not it.side and it.has("time", "date", "hour"))
        self.is_trips = "start_time" in self and (
            self.is_off_the_hour
            or bool(self.keys() & {"end_station_id", "end_station_name", "duration", "bike_id"})
            or "start_time" in choices
        )
        if not self.has_station("start") and not self.has_station("end"):
            self._find_station("start", None)

    def has_station(self, side: str) -> bool:
        return f"{side}_station_id" in self or f"{side}_station_name" in self

    @property
    def may_hide_stations(self) -> bool:
        """It has no known station, but says something else of the start than its time and position."""
        others = (meaning(header) for header in self.table.headers if header not in self.values())
        return not self.has_station("start") and any(it.side == "start" and it.unknown for it in others)

    def ignore_stations(self) -> None:
        for role in [role for role in self if "station" in role or role.endswith("itude")]:
            del self[role]

    @property
    def has_arrivals(self) -> bool:
        return ("end_time" in self or "duration" in self) and (self.has_station("end") or not self.has_station("start"))

    def lacks_time_of_day(self, side: str) -> bool:
        """Says whether this end shows midnight in every row. With rounded times, the first rows alone may do so."""
        header = self.get(f"{side}_time")
        if not header or f"{side}_hour" in self or self.holds_moments(header):
            return False
        return not any((wall_seconds(rows[header]) % DAY_SECONDS > 0).any() for rows in self.table.batches([header]))

    @property
    def time_step(self) -> int:
        """Seconds: 1, 60, or more for times that were rounded further, as some operators do for privacy."""
        headers = [self.get(f"{side}_hour", self[f"{side}_time"]) for side in SIDES if f"{side}_time" in self]
        shown = np.nan_to_num(np.concatenate([self.seconds_shown(header) for header in headers]))
        steps = (900, 300, 60, 1) if len(shown) >= _FEWEST_TIMES_FOR_FIVE_MINUTES else (900, 60, 1)
        return next(step for step in steps if not (shown % step).any())

    def duration_unit(self, given: Unit | None) -> tuple[Unit, str]:
        """Returns the unit of a duration that is a number, and how it is known."""
        header = self["duration"]
        stated = [unit for unit in UNITS["duration"] if meaning(header).has(_UNIT_MEANINGS[unit.name])]
        if given and not stated:
            return given, "from --unit"
        sample = numbers(self.table.sample[header])
        usual = np.median(sample[sample > 0]) if (sample > 0).any() else 1
        units = stated or [unit for unit in UNITS["duration"] if unit.name != "h"]
        likeliest = min(units, key=lambda unit: abs(np.log(usual * unit.scale / _USUAL_TRIP_SECONDS)))
        return likeliest, "from its header" if stated else "from its values"

    def _find_side(self, side: str) -> None:
        def is_time(it: Meaning) -> bool:
            return it.side == side and not it.has("station")

        if side == "end" and "start_hour" in self:
            self.find_time("end_time", "end_hour", is_time, undated=False)
            if "end_hour" in self and "start_time" in self:  # one date may serve both ends of the trip
                self.setdefault("end_time", self["start_time"])
        else:
            self.find_time(f"{side}_time", f"{side}_hour", is_time)
        self.find(f"{side}_latitude", lambda it: it.side == side and it.has("latitude"))
        self.find(f"{side}_longitude", lambda it: it.side == side and it.has("longitude"))
        self._find_station(side, side)

    def _find_station(self, side: str, named_side: str | None) -> None:
        id_role, name_role = f"{side}_station_id", f"{side}_station_name"

        def find(
            role: str, kind: str | None, place: str | None, unknown: int = 0, holds_names: bool | None = None
        ) -> None:
            def fits(it: Meaning) -> bool:
                wanted = {word for word in (kind, place) if word}
                allowed = {*wanted, *(("rental", "trip", "place") if place else ())}
                return it.side == named_side and wanted <= it.known <= allowed and it.unknown <= unknown

            def holds(header: str) -> bool:
                is_named = self.holds(header, r"\pL.*\s|\s.*\pL|^\D+$")
                return (
                    not self.holds_dates(header)
                    and not self.holds(header, r"^\d+:|^[{(]")
                    and holds_names in (None, is_named)
                )

            if place or named_side:
                self.find(role, fits, holds)

        for place in ("station", "place", None):
            for kind in ("id", "number"):
                find(id_role, kind, place)
            find(name_role, "name", place)
            if place != "station" and self.has_station(side):
                return  # beside a station, a dock's number is the slot within it
            find(name_role, None, place, holds_names=True)
            find(id_role, None, place, holds_names=False)
            if place:
                find(id_role, "id", place, unknown=1)
                find(name_role, "name", place, unknown=1)
            if self.has_station(side):
                find(id_role, "id", None)
                find(name_role, "name", None)
                return

    def _find_by_position(self) -> None:
        """Finds the columns of a file without headers: a time and a station, then a later time and a station."""
        headers = self.table.headers
        times = [position for position, header in enumerate(headers) if self.holds_moments(header)]
        if not self and len(times) == 2 and times[1] == times[0] + 2 < len(headers) - 1:
            start, end = (self.seconds_shown(headers[position]) for position in times)
            if np.nanmedian(start) < np.nanmedian(end) or start[0] < end[0]:
                roles = ("start_time", "start_station_id", "end_time", "end_station_id")
                self.update(zip(roles, headers[times[0] :], strict=False))

    def _holds_durations(self, header: str) -> bool:
        return self.holds_numbers(header) or self.holds(header, r"^\d+:\d\d:\d\d")

    def _is_unique(self, header: str) -> bool:
        """Says whether ids differ from trip to trip, which a spreadsheet's rounding undoes. Rows may come twice."""
        cells = self.table.sample[header].drop_null()
        return len(cells.unique()) >= 0.45 * len(cells) > 0

    def _varies(self, header: str) -> bool:
        cells = text(self.table.sample[header]).drop_null().unique()
        return len(cells) > 1 and bool(matches(cells, r"\d").mean() > 0.5)
