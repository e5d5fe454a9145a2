"""What the local clock, the holidays and the sun say about each hour.

A calendar input is one named column in `CalendarEncoder.columns`. Training takes every column that varies in its data.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from bikecast.data.system import System
from bikecast.model.demand.inputs.hours import Hours
from bikecast.model.demand.inputs.observance import Observance

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
YEAR_DAYS = 365.2425


class Calendar(NamedTuple):
    """Each field has a row for each hour."""

    day: Tensor
    """The local date, in days since 1970-01-01."""
    hour: Tensor
    weekday: Tensor
    off: Tensor
    """Whether most riders have the day off."""
    festive: Tensor
    """Whether it is a holiday or the end of the year."""
    inputs: Tensor
    """hours x `CalendarEncoder.names`."""


def waves(name: str, turns: Tensor, harmonics: int) -> dict[str, Tensor]:
    """Sines and cosines of a cycle, named like `day_sin_1`."""
    columns: dict[str, Tensor] = {}
    for harmonic in range(1, harmonics + 1):
        columns[f"{name}_sin_{harmonic}"] = torch.sin(2 * math.pi * harmonic * turns)
        columns[f"{name}_cos_{harmonic}"] = torch.cos(2 * math.pi * harmonic * turns)
    return columns


def slots(calendar: Calendar) -> Tensor:
    """Each hour's place among the 24 of a working day and then the 24 of a day off."""
    return calendar.hour + 24 * calendar.off


def week_hours(calendar: Calendar) -> Tensor:
    """Each hour's place among the 168 of a week, from Monday."""
    return calendar.hour + 24 * calendar.weekday


class CalendarEncoder(nn.Module):
    """Turns hours into the calendar inputs in `names`."""

    names: list[str]
    position: list[float]
    month_starts: Tensor

    def __init__(self, system: System, observance: Observance, names: Sequence[str] = ("day_off",)) -> None:
        super().__init__()
        self.names, self.observance = list(names), observance
        placed = system.latitude is not None and system.longitude is not None
        self.position = [float(degrees or 0) for degrees in (system.latitude, system.longitude) if placed]
        self.weekdays, self.year_days = list(WEEKDAYS), YEAR_DAYS
        self.half_months = [f"{half}_{month}" for month in MONTHS for half in ("early", "late")]
        months = np.arange("1970-01", "2110-01", dtype="datetime64[M]")
        self.register_buffer("month_starts", torch.from_numpy(months.astype("datetime64[D]").astype(np.int64)), False)

    def forward(self, hours: Hours, with_holidays: bool = True) -> Calendar:
        """The calendar of these hours. Without holidays, the end of the year is ordinary too."""
        wall = (hours.starts + hours.utc_offsets) // 3600
        columns = self.columns(hours, with_holidays)
        return Calendar(
            day=wall // 24,
            hour=wall % 24,
            weekday=_weekday(wall // 24),
            off=columns["day_off"] > 0.5,
            festive=(columns["holiday"] > 0.25) | (columns["year_end"] > 0),
            inputs=torch.stack([columns[name].float() for name in self.names], -1),
        )

    def columns(self, hours: Hours, with_holidays: bool = True) -> dict[str, Tensor]:
        """Every input that a network may read, by name."""
        wall = (hours.starts + hours.utc_offsets) // 3600
        # A day's inputs look up to four days around it. `today` is each hour's place in `days`.
        days = torch.arange(int(wall.min()) // 24 - 4, int(wall.max()) // 24 + 5)
        today = wall // 24 - days[0]
        official = torch.isin(days, hours.holidays) & with_holidays
        holiday = official * self.observance(days)
        rest = torch.maximum(holiday, (_weekday(days) >= 5).float())

        columns = self._time_of_week(wall, today, rest)
        by_day = self._holidays(days, official, holiday, rest)
        by_hour = torch.stack(list(by_day.values()))[:, today] * with_holidays
        for row, name in enumerate(by_day.keys()):
            columns[name] = by_hour[row]
        columns.update(waves("year", wall.double() / 24 / self.year_days, 2))
        if len(self.position) > 0:
            columns["daylight"] = self._daylight(hours.starts)
        return columns

    def _time_of_week(self, wall: Tensor, today: Tensor, rest: Tensor) -> dict[str, Tensor]:
        hour, weekday, day_off = wall % 24, _weekday(wall // 24), rest[today]
        by_hour = one_hot(hour, 24).float()
        columns = {f"hour_{number}": column for number, column in enumerate(by_hour.unbind(1))}
        for number, column in enumerate((by_hour * day_off[:, None]).unbind(1)):
            columns[f"hour_{number}_off"] = column
        columns.update(waves("day", (hour.double() + 0.5) / 24, 2))
        for name, column in zip(self.weekdays, one_hot(weekday, 7).float().unbind(1)):  # noqa: B905 (TorchScript)
            columns[name] = column
        columns["day_off"] = day_off
        columns["day_off_tomorrow"] = rest[today + 1]
        columns["day_off_yesterday"] = rest[today - 1]
        return columns

    def _holidays(self, days: Tensor, official: Tensor, holiday: Tensor, rest: Tensor) -> dict[str, Tensor]:
        """A value for each of `days`. `holiday` and `rest` say how far riders take each one off."""
        off = rest > 0.5
        month = torch.searchsorted(self.month_starts, days, right=True) - 1
        nearest_january = (torch.searchsorted(self.month_starts, days + 183, right=True) - 1) // 12 * 12
        from_new_year = days - self.month_starts[nearest_january]
        columns = {
            "holiday": holiday,
            "holiday_tomorrow": holiday.roll(-1),
            "holiday_yesterday": holiday.roll(1),
            "bridge_day": ~off * rest.roll(1) * rest.roll(-1),
            "holiday_weekend": off * torch.stack([holiday.roll(apart) for apart in [-2, -1, 1, 2]]).amax(0),
            "year_end": (from_new_year >= -9) & (from_new_year <= 1),
            "late_december": torch.exp(-(((from_new_year + 7) / 1.5) ** 2)),
        }
        # Holidays differ. Their half of the month tells them apart, and unlike a name it is the same in every release.
        number = torch.arange(days.size(0))
        latest = (number * official).cummax(0).values
        half_month = (2 * (month % 12) + (days - self.month_starts[month] >= 14))[latest]
        long_weekend = holiday[latest] * (~official & (number - latest <= 3) & (off | (columns["bridge_day"] > 0.5)))
        for prefix, chosen in {"holiday": holiday, "after_holiday": long_weekend}.items():
            for half, column in enumerate((one_hot(half_month, 24) * chosen[:, None]).unbind(1)):
                columns[f"{prefix}_{self.half_months[half]}"] = column
        return columns

    def _daylight(self, starts: Tensor) -> Tensor:
        """The sun's height in the middle of each hour, squashed to -1 at night and 1 by day."""
        latitude, longitude = math.radians(self.position[0]), self.position[1]
        days = (starts.double() / 3600 + 0.5) / 24
        declination = math.radians(-23.44) * torch.cos(2 * math.pi * (days + 10) / self.year_days)
        from_midnight = 2 * math.pi * (days + longitude / 360)
        height = math.sin(latitude) * declination.sin() - math.cos(latitude) * declination.cos() * from_midnight.cos()
        return torch.tanh(6 * height)


def _weekday(days: Tensor) -> Tensor:
    """0 is Monday."""
    return (days + 3) % 7
