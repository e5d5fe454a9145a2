"""A synthetic town whose true rates are known: commuter flows, weather, holidays and growth."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import WHOLE_SYSTEM, DataSet, Floats, History, check_size
from bikecast.data.system import Station, System
from bikecast.data.weather import WEATHER_COLUMNS

Reals = NDArray[np.float64]

SYSTEM = System(timezone="America/New_York", holidays="US", latitude=40.0, longitude=-76.0, synthetic=True)
_YEARLY_GROWTH = 0.15
_TRIPS_A_STATION_HOUR = 2.0
_STATIONS_BEHIND_A_TOTAL = 60
_STREETS = ("Alder", "Birch", "Cedar", "Dock", "Elm", "Ferry", "Garden", "Harbor", "Iron", "Juniper", "Kiln", "Mill")


@dataclass(frozen=True)
class Town:
    data: DataSet
    rates: Floats
    """Like the counts: the true mean demand, before empty and full stations hide any of it."""


def simulate(stations: int, days: int, seed: int = 0, end: int | None = None, hidden_demand: bool = False) -> Town:
    """Draws a town's counts and weather for some days, up to the hour `end`: by default the current one.

    `stations=0` gives the system's total alone.
    With `hidden_demand`, stations are often empty or full at their busiest, and the shares say for how long.
    """
    hours = 24 * days
    check_size(hours, stations)
    first = (SYSTEM.clock.current_hour() if end is None else end) - hours
    for_places, for_weather, for_counts = np.random.default_rng(seed).spawn(3)
    wall = SYSTEM.clock.wall_hours(first, hours)
    places, habits = _places(stations or _STATIONS_BEHIND_A_TOTAL, for_places)
    if not stations:
        places, habits = (), habits.sum(axis=1, keepdims=True)
    history = History.unknown(first, hours, tuple(place.station_id for place in places) or (WHOLE_SYSTEM,))

    weather = _weather(wall, for_weather)
    for column, values in weather.items():
        history.weather[:, WEATHER_COLUMNS.index(column)] = values
    comfort = np.exp(-(((weather["temperature_c"] - 23) / 22) ** 2))
    dryness = 0.25 + 0.75 * np.exp(-0.9 * weather["precipitation_mm"])
    growth = (1 + _YEARLY_GROWTH) ** (np.arange(-hours, 0) / 8766)
    purposes = _purposes(wall) * (comfort * dryness * growth)[:, None]
    rates: Floats = np.tensordot(purposes.astype(np.float32), habits.astype(np.float32), 1)

    usual = rates.mean(axis=0)
    for start in range(0, hours, 1000):  # in blocks, because numpy draws 64-bit numbers
        block = slice(start, start + 1000)
        met = rates[block]
        if hidden_demand:
            short = (met > 1.5 * usual) & (for_counts.random(met.shape) < 0.6)
            history.shares[block] = np.where(short, for_counts.integers(0, 10, met.shape) / 10, 1)
            met = met * history.shares[block]
        history.counts[block] = for_counts.poisson(met)
    return Town(DataSet(SYSTEM, places, history), rates)


def _places(count: int, random: np.random.Generator) -> tuple[tuple[Station, ...], Reals]:
    """Stations, and each one's trips by purpose (to work, home, leisure) x station x flow. Work is in the middle."""
    radius_km = 0.3 * np.sqrt(count)
    outward, bearing = np.sqrt(random.random(count)), random.uniform(0, 2 * np.pi, count)
    size = random.lognormal(0, 0.45, count)
    homes, jobs, parks = size * (0.1 + outward**2), size * (1.1 - outward**2), size * random.gamma(4, 1, count)
    habits = np.array([(homes, jobs), (jobs, homes), (parks, parks)]).transpose(0, 2, 1)
    habits *= _TRIPS_A_STATION_HOUR * count / habits.sum(axis=1, keepdims=True)
    north, east = radius_km * outward * np.sin(bearing), radius_km * outward * np.cos(bearing)
    stations = tuple(
        Station(
            station_id=str(101 + number),
            name=f"{_STREETS[number % len(_STREETS)]} St & Avenue {number // len(_STREETS) + 1}",
            latitude=round((SYSTEM.latitude or 0) + north[number] / 111, 5),
            longitude=round((SYSTEM.longitude or 0) + east[number] / 85, 5),
            capacity=int(np.clip(12 + 12 * size[number], 15, 60)),
        )
        for number in range(count)
    )
    return stations, habits


def _purposes(wall: NDArray[np.int64]) -> Reals:
    """Returns how much each purpose draws riders out: hours x (to work, home, leisure)."""
    epoch, hour, day = date(1970, 1, 1), wall % 24, wall // 24
    years = range((epoch + timedelta(int(day[0]))).year, (epoch + timedelta(int(day[-1]))).year + 1)
    holidays = [(holiday - epoch).days for holiday in SYSTEM.holiday_dates(years)]
    off = ((day + epoch.weekday()) % 7 >= 5) | np.isin(day, holidays)

    def peak(at: float, width: float) -> Reals:
        return np.asarray(np.exp(-0.5 * (((hour - at + 12) % 24 - 12) / width) ** 2))

    commuting = np.where(off, 0.08, 1)
    leisure = 0.04 + np.where(off, 2.6, 1.1) * peak(14.5, 3.8)
    return np.stack([4 * commuting * peak(8, 1.1), 3.2 * commuting * peak(17.4, 1.4), leisure], axis=1)


def _weather(wall: NDArray[np.int64], random: np.random.Generator) -> dict[str, Reals]:
    def spells(lasting_hours: int) -> Reals:
        """Noise of variance 1 that changes over about that many hours."""
        memory = np.exp(-np.arange(5 * lasting_hours) / lasting_hours)
        noise = random.normal(size=len(wall) + len(memory) - 1)
        return np.asarray(np.convolve(noise, memory / np.linalg.norm(memory), "valid"))

    summer, afternoon = np.cos(2 * np.pi * (wall / 8766 - 0.55)), np.cos(2 * np.pi * (wall - 15) / 24)
    damp = spells(8)
    weather = {
        "temperature_c": 13 + 11 * summer + 4 * afternoon + 3.5 * spells(60),
        "precipitation_mm": 3 * np.maximum(damp - 1.25, 0),
        "humidity_pct": np.clip(65 + 14 * damp - 10 * afternoon, 15, 100),
        "wind_kmh": 11 * np.exp(0.4 * spells(12)),
    }
    return {column: values.round(1) for column, values in weather.items()}
