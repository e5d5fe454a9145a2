"""Which column plays which role: the user's word first, then what the headers mean and the first rows hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, tzinfo
from functools import cache

import numpy as np

from bikecast.data.arrays import Flags, Reals
from bikecast.data.local_times import DAY_SECONDS
from bikecast.errors import InvalidInputError
from bikecast.importing.report import some_of
from bikecast.importing.tables.cells import matches, numbers
from bikecast.importing.tables.headers import Meaning, meaning, words
from bikecast.importing.tables.table import Table
from bikecast.importing.tables.times import time_of_day, wall_seconds

Choices = Mapping[str, str]
"""Role to header, as `--column` gives them."""

TIME_ROLES = ("time", "hour", "day", "month", "year")


def chosen_header(table: Table, choice: str) -> str | None:
    """Returns the header that a choice names, in any case and spacing. Without a header row, columns go by number."""
    wanted = words(choice if table.has_header or not choice.isdigit() else f"column {choice}")
    alike = (header for header in table.headers if wanted and words(header) == wanted)
    return choice if choice in table.headers else next(alike, None)


def choices_for(table: Table, choices: Iterable[tuple[str, str]]) -> Choices:
    """Returns the choices that apply to a table. A role may come once for each layout; no header turns it off."""
    return {role: header for role, header in choices if not header or chosen_header(table, header)}


class ColumnRoles(dict[str, str]):
    """Role to header. No header plays two roles, unless the user says so."""

    def __init__(self, table: Table, roles: Sequence[str], choices: Choices) -> None:
        chosen = {role: chosen_header(table, choices[role]) for role in roles if role in choices}
        super().__init__({role: header for role, header in chosen.items() if header})
        self.table, self._roles = table, tuple(roles)
        self._turned_off = {role for role, header in choices.items() if not header}
        self._wall = cache(lambda header: wall_seconds(table.sample[header].drop_null()[:100]))

    def find(self, role: str, fits: Callable[[Meaning], object], holds: Callable[[str], object] = bool) -> None:
        """Gives an open role to the fitting header that has the fewest other words."""
        if role not in self and role not in self._turned_off:
            free = [header for header in self.table.headers if header not in self.values()]
            fitting = [header for header in free if fits(meaning(header)) and holds(header)]
            if fitting:
                self[role] = min(fitting, key=lambda header: meaning(header).unknown)

    def find_meaning(
        self, role: str, *meanings: str, beside: Sequence[str] = (), holds: Callable[[str], object] = bool
    ) -> None:
        """Gives an open role to a header that has all of `meanings`, and no other than those `beside` them."""
        self.find(role, lambda it: it.known.issuperset(meanings) and it.only(*meanings, *beside), holds)

    def find_time(self, role: str, clock_role: str, fits: Callable[[Meaning], object], undated: bool = True) -> None:
        """A column of dates with times, or else one of dates and one of times of day.

        With `undated`, a time of day that has no date of its own takes any column of dates.
        """
        if clock_role not in self:
            self.find(role, fits, self.holds_moments)
        if role not in self or not self.holds_moments(self[role]):
            self.find(clock_role, lambda it: fits(it) and it.has("hour", "time"), self.holds_clock_times)
            self.find(clock_role, fits, lambda header: self.holds_clock_times(header) and self.holds(header, ":"))
            self.find(role, fits, self.holds_dates)
            self.find(role, lambda it: undated and clock_role in self and not it.side, self.holds_dates)

    def find_hourly_time(self) -> None:
        self.find_time("time", "hour", lambda it: it.side != "end" and it.has("time", "date", "hour", "day"))
        self.find_time("time", "hour", lambda it: it.side != "end")
        if "time" not in self:
            for part in ("day", "month", "year"):
                self.find_meaning(part, part, holds=self.holds_numbers)

    @property
    def has_hourly_time(self) -> bool:
        return "time" in self or {"year", "month", "day", "hour"} <= self.keys()

    @property
    def date_header(self) -> str:
        return self.get("start_time") or self.get("time") or self["day"]

    def holds(self, header: str, pattern: str) -> bool:
        return _mostly(matches(self.table.sample[header].drop_null(), pattern))

    def is_blank(self, header: str) -> bool:
        return bool(self.table.sample[header].null_count == len(self.table.sample[header]))

    def holds_numbers(self, header: str) -> bool:
        return _mostly(~np.isnan(numbers(self.table.sample[header].drop_null())))

    def holds_dates(self, header: str) -> bool:
        it = meaning(header)
        says_so = it.has("time", "date", "hour", "day") and not it.has("duration", "id")
        # `started_at` may be a count of days or of seconds.
        says_so |= it.only() and self.holds(header, r"^\d{5}[.,]\d{3}|^\d{10}")
        return (says_so or not self.holds_numbers(header)) and _mostly(~np.isnan(self._wall(header)))

    def holds_moments(self, header: str) -> bool:
        return self.holds_dates(header) and bool((self._wall(header) % DAY_SECONDS > 0).any())

    def holds_clock_times(self, header: str) -> bool:
        cells = self.table.sample[header].drop_null()
        return not self.holds_dates(header) and _mostly(~np.isnan(time_of_day(cells)))

    def seconds_shown(self, header: str) -> Reals:
        """The first rows of a column of times, with or without dates."""
        return self._wall(header) if self.holds_dates(header) else time_of_day(self.table.sample[header].drop_null())

    @property
    def is_off_the_hour(self) -> bool:
        """Most of its first times are not on the hour in any zone."""
        header = self.get("start_hour") or self.get("hour") or self.date_header
        return _mostly((self.seconds_shown(header) + 5) % 900 > 10)

    def says_utc(self, role: str) -> bool:
        return role in self and meaning(self[role]).has("utc")

    def zone(self, role: str, otherwise: tzinfo) -> tzinfo:
        """Returns the zone of a column's times that have no offset."""
        return UTC if self.says_utc(role) else otherwise

    def describe(self) -> str:
        return ", ".join(f"{role}={self[role]!r}" for role in self._roles if role in self)


def _mostly(answers: Flags) -> bool:
    return len(answers) > 0 and bool(answers.mean() > 0.5)


def unknown_layout(table: Table, kind: str, missing: Iterable[str], roles: Iterable[str]) -> InvalidInputError:
    headers = some_of([repr(header[:60]) for header in table.headers], 40)
    seen = (
        f"Its headers are {headers}"
        if table.has_header
        else f"It has no header row, so its columns are 1 to {len(table.headers)}"
    )
    example = " ".join(f"--column {role}={'HEADER' if table.has_header else 'NUMBER'}" for role in missing)
    return InvalidInputError(
        f"{table.name}: cannot find the columns of {kind}. {seen}. Name them, as in {example}."
        f" Roles: {', '.join(roles)}"
    )
