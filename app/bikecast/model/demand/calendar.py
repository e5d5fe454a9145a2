"""What the local clock, the holidays and the sun say about each hour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import Floats
from bikecast.data.system import System
from bikecast.model.demand.observance import NONE_SEEN, YEAR_DAYS, Observance

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_HALF_MONTHS = [f"{half}_{month}" for month in _MONTHS for half in ("early", "late")]
_MARGIN_DAYS = 4  # how far a day's inputs look at the days around it

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Calendar:
    """Consecutive hours. `topics` holds every input that a network may read, by what a dispatcher would call it."""

    day: NDArray[np.int64]
    hour: NDArray[np.int64]
    weekday: NDArray[np.int64]
    off: NDArray[np.bool_]
    festive: NDArray[np.bool_]
    topics: dict[str, Columns]

    def inputs(self, names: Sequence[str]) -> Floats:
        columns = {name: column for topic in self.topics.values() for name, column in topic.items()}
        return np.array([columns[name] for name in names], np.float32).T.copy()


def calendar(system: System, first_hour: int, hours: int, observance: Observance = NONE_SEEN) -> Calendar:
    wall = system.clock.wall_hours(first_hour, hours)
    hour, day = wall % 24, wall // 24
    days = np.arange(day.min() - _MARGIN_DAYS, day.max() + _MARGIN_DAYS + 1)
    dates, today = days.astype("datetime64[D]"), day - days[0]
    years = np.unique(dates.astype("datetime64[Y]").astype(int)) + 1970
    official = np.isin(days, [found for year in years.tolist() for found in _holidays(system, year)])
    holiday, weekday = official * observance.of(days), (days + 3) % 7
    rest = np.maximum(holiday, weekday >= 5)
    off = rest[today] > 0.5
    # Days from the nearest 1 January.
    new_year = (dates - (dates + 183).astype("datetime64[Y]")).astype(int)[today]
    year_end = (new_year >= -9) & (new_year <= 1)

    time_of_week: Columns = {f"hour_{h}": hour == h for h in range(24)}
    time_of_week |= {f"hour_{h}_off": (hour == h) * rest[today] for h in range(24)}
    time_of_week |= waves("day", (hour + 0.5) / 24, 2)
    time_of_week |= {name: weekday[today] == number for number, name in enumerate(WEEKDAYS)}
    time_of_week |= {"day_off": rest[today], "day_off_tomorrow": rest[today + 1], "day_off_yesterday": rest[today - 1]}
    holidays = {
        "holiday": holiday[today],
        "holiday_tomorrow": holiday[today + 1],
        "holiday_yesterday": holiday[today - 1],
        "bridge_day": ~off * rest[today - 1] * rest[today + 1],
        "holiday_weekend": off * np.max([holiday[today + apart] for apart in (-2, -1, 1, 2)], axis=0),
        "year_end": year_end,
        "late_december": np.exp(-(((new_year + 7) / 1.5) ** 2)),
    }
    # Holidays differ. Their half of the month tells them apart, and unlike a name it is the same in every release.
    latest = np.maximum.accumulate(np.where(official, np.arange(len(days)), 0))[today]
    months = dates.astype("datetime64[M]")
    half_month = (2 * (months.astype(int) % 12) + ((dates - months).astype(int) >= 14))[latest]
    long_weekend = holiday[latest] * (~official[today] & (today - latest <= 3) & (off | (holidays["bridge_day"] > 0.5)))
    for prefix, chosen in {"holiday": holiday[today], "after_holiday": long_weekend}.items():
        holidays |= {f"{prefix}_{name}": chosen * (half_month == number) for number, name in enumerate(_HALF_MONTHS)}
    season = waves("year", wall / 24 / YEAR_DAYS, 2)
    daylight = _daylight(system, first_hour, hours)
    topics = {"time of week": time_of_week, "holiday": holidays, "season": season | daylight}
    return Calendar(day, hour, weekday[today], off, (holiday[today] > 0.25) | year_end, topics)


def waves(name: str, turns: NDArray[Any], harmonics: int) -> Columns:
    return {
        f"{name}_{wave.__name__}_{harmonic}": wave(2 * np.pi * harmonic * turns)
        for harmonic in range(1, harmonics + 1)
        for wave in (np.sin, np.cos)
    }


@lru_cache(maxsize=256)
def _holidays(system: System, year: int) -> list[int]:
    days: list[int] = np.array(sorted(system.holiday_dates([year])), "datetime64[D]").astype(int).tolist()
    return days


def _daylight(system: System, first_hour: int, hours: int) -> Columns:
    if system.latitude is None or system.longitude is None:
        return {}
    days = (system.clock.start(first_hour) / 3600 + np.arange(hours) + 0.5) / 24
    declination = np.radians(-23.44) * np.cos(2 * np.pi * (days + 10) / YEAR_DAYS)
    latitude, from_midnight = np.radians(system.latitude), 2 * np.pi * (days + system.longitude / 360)
    height = np.sin(latitude) * np.sin(declination) - np.cos(latitude) * np.cos(declination) * np.cos(from_midnight)
    return {"daylight": np.tanh(6 * height)}
