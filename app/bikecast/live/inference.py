"""Departures and arrivals, inferred from how the stations' stock changes between samples.

A sample shows only a station's net change. Two things stand between that and its trips: a van moves bikes that nobody
rode, and a departure and an arrival between the same two samples cancel out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bikecast.data.arrays import Flags
from bikecast.data.history import Floats

STOCK = np.dtype([("bikes", "<i2"), ("unusable", "<i2"), ("renting", "?"), ("returning", "?")])
"""A StationStock in an array. It is part of the database format."""
UNKNOWN_STOCK = np.array((-1, 0, False, False), STOCK)
LONGEST_GAP_MINUTES = 15
"""Over a longer time without a sample, a van cannot be told from riders."""

_ROUNDS = 30
_LEAST_MINUTES_FOR_A_RATE = 30
Stocks = NDArray[np.void]


class StationStock(NamedTuple):
    """What a sample says of one station. `bikes` can be ridden, and `unusable` ones are broken or flat."""

    bikes: int
    unusable: int = 0
    renting: bool = True
    returning: bool = True


@dataclass(frozen=True)
class VanRule:
    """When a change is a van's. The values are from `python -m benchmarks.inference --set`."""

    fewest_bikes: int = 3
    evidence: float = 9.0
    """The log likelihood ratio by which a change must exceed what the station's riders are doing."""
    evidence_a_minute: float = 0.5
    """What each further minute adds to that, since riders too come in waves."""
    longest_minutes: int = 10
    usual_times: float = 5.0
    """A minute counts towards the riders' rate with a bike and this many times the mean, so one van hides no other."""
    prior_trips: float = 1.5
    """Added to the riders that were seen, since a group may come to the quietest station."""


class _Intervals(NamedTuple):
    """Stations x minutes. Each minute has the values of the interval between two samples that it lies in."""

    change: Floats
    minutes: Floats
    known: Flags
    """Where it is false, `change` is 0."""


def infer_trips(stock: Stocks, minutes: slice, rule: VanRule | None = None) -> tuple[Floats, Floats]:
    """Returns the trips in some minutes, as stations x FLOWS, and for each station the part of them that is known.

    `stock` is stations x consecutive minutes, UNKNOWN_STOCK where there is no sample. Minute m runs from sample m to
    sample m + 1. The samples on either side of `minutes` show how busy each station is.
    """
    intervals = _intervals(stock)
    riding = intervals.known & ~_van_minutes(intervals, rule or VanRule())
    change = np.where(riding, intervals.change, 0)
    seen = np.stack([-change, change]).clip(min=0) / intervals.minutes
    trips, both = seen.copy(), seen.any(axis=2).all(axis=0)  # where one flow is 0, so is what it hides
    trips[:, both] += _cancelled_trips(seen[:, both], change[both], intervals.minutes[both], riding[both])

    # Riders keep coming while a van is there, at the rate of the other minutes.
    known, ridden = intervals.known[:, minutes].sum(axis=1), riding[:, minutes].sum(axis=1)
    rates = trips.sum(axis=2) / riding.sum(axis=1).clip(min=1)
    totals = trips[:, :, minutes].sum(axis=2) + rates * (known - ridden)
    return totals.T.astype(np.float32), (known / riding[:, minutes].shape[1]).astype(np.float32)


def _intervals(stock: Stocks) -> _Intervals:
    """Returns the change that riders or a van made between each two samples of a station."""
    count = stock.shape[1]
    is_sampled, position = stock["bikes"] >= 0, np.arange(count)
    earlier = np.maximum.accumulate(np.where(is_sampled, position, -count), axis=1)[:, :-1]
    later = np.minimum.accumulate(np.where(is_sampled, position, 2 * count)[:, ::-1], axis=1)[:, -2::-1]
    known = (earlier >= 0) & (later < count) & (later - earlier <= LONGEST_GAP_MINUTES)
    before, after = (np.take_along_axis(stock, ends.clip(0, count - 1), axis=1) for ends in (earlier, later))

    # A bike that breaks or is mended stays in its dock, and an unusable one that goes was not ridden away.
    unusable = after["unusable"].astype(np.float32) - before["unusable"]
    change = unusable + after["bikes"] - before["bikes"]
    change -= np.maximum(change, unusable).clip(max=0)
    is_open = np.where(change < 0, before["renting"] | after["renting"], before["returning"] | after["returning"])
    return _Intervals(np.where(known & is_open, change, 0), (later - earlier).astype(np.float32), known)


def _van_minutes(intervals: _Intervals, rule: VanRule) -> Flags:
    """Marks the minutes in which bikes left or came much faster than the station's riders move them.

    A van may move its bikes at once, or one by one over several minutes, so each short run of minutes is tried.
    """
    is_van = np.zeros_like(intervals.known)
    known_minutes = intervals.known.sum(axis=1)
    for direction in (-1, 1):
        moved = (direction * intervals.change).clip(min=0)
        a_minute = moved / intervals.minutes
        rough_rate = a_minute.clip(max=1).sum(axis=1) / known_minutes.clip(min=1)
        usual = np.minimum(a_minute, 1 + rule.usual_times * rough_rate[:, None])
        all_usual = usual.sum(axis=1)
        rows, starts = np.nonzero(moved)
        bikes, minutes = moved[rows, starts], intervals.minutes[rows, starts]
        usual_bikes = usual[rows, starts] * minutes
        for length in range(1, rule.longest_minutes + 1):
            other_minutes = (known_minutes[rows] - minutes).clip(min=_LEAST_MINUTES_FOR_A_RATE)
            due = (all_usual[rows] - usual_bikes + rule.prior_trips) / other_minutes * minutes
            evidence = bikes * np.log(bikes / due) - (bikes - due)
            needed = rule.evidence + rule.evidence_a_minute * (length - 1)
            found = (bikes >= rule.fewest_bikes) & (bikes > due) & (evidence > needed)
            is_van[rows[found, None], starts[found, None] + np.arange(length)] = True

            # Only samples a minute apart show a van at work; it has gone when a minute passes with no bike moved.
            following = (starts + length).clip(max=moved.shape[1] - 1)
            goes_on = (starts + length == following) & (moved[rows, following] > 0) & (minutes == length)
            goes_on &= intervals.minutes[rows, following] == 1
            rows, starts, following = rows[goes_on], starts[goes_on], following[goes_on]
            bikes, minutes = bikes[goes_on] + moved[rows, following], minutes[goes_on] + 1
            usual_bikes = usual_bikes[goes_on] + usual[rows, following]
    return is_van


def _cancelled_trips(seen: Floats, change: Floats, minutes: Floats, riding: Flags) -> Floats:
    """Returns, as stations x minutes, the expected departures that an arrival hid, and so the arrivals too.

    With Poisson departures and arrivals at rates a and b, an interval of t minutes with a change of n hides
    x I(|n| + 1, 2x) / I(|n|, 2x) pairs, where x = t sqrt(ab). The rates include those pairs, so they are found by EM.
    """
    exposure = riding.sum(axis=1, keepdims=True).clip(min=1).astype(np.float32)
    seen_rates, size = seen.sum(axis=2, keepdims=True) / exposure, np.abs(change)
    hidden = np.zeros_like(change)
    for _ in range(_ROUNDS):
        rates = seen_rates + hidden.sum(axis=1, keepdims=True) / exposure
        x = minutes * np.sqrt(rates[0] * rates[1])
        hidden = riding * x * _bessel_ratio(size, 2 * x) / minutes
    return hidden


def _bessel_ratio(order: Floats, x: Floats) -> Floats:
    """Returns I(order + 1, x) / I(order, x) within 2%, far quicker than the two functions would."""
    next_ratio = x / (order + 1.5 + np.sqrt((order + 2.5) ** 2 + x**2))
    return np.asarray(x / (2 * (order + 1) + x * next_ratio), np.float32)
