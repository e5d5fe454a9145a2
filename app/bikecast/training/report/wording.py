"""Figures in the report's words."""

from collections.abc import Sequence
from itertools import groupby

UNKNOWN = "n/a"
_SAME_WITHIN = 0.02  # seeds differ by about as much


def format_number(value: float) -> str:
    """Returns three significant digits, or a whole number if it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percentage(part: float, whole: float) -> str:
    """Returns `part` as a percentage of `whole`, which may be 0."""
    return f"{part / whole:.0%}" if whole else UNKNOWN


def is_higher(error: float, other: float) -> bool:
    """Returns whether an error is above another by enough to mention."""
    return bool(error > (1 + _SAME_WITHIN) * other)


def difference(error: float, other: float) -> str:
    """Returns how one error compares with another, such as "12% lower"."""
    if not other:
        return UNKNOWN
    if abs(error / other - 1) <= _SAME_WITHIN:
        return "about the same"
    return f"{abs(error / other - 1):.0%} {'lower' if error < other else 'higher'}"


def compared_with(error: float, other: float, whose: str) -> str:
    """Returns a phrase such as "12% lower than the weekly mean's"."""
    if not other:
        return f"higher than {whose}" if error else f"the same as {whose}"
    words = difference(error, other)
    return f"{words} {'as' if words.endswith('same') else 'than'} {whose}"


def miss(forecast: float, counted: float) -> str:
    """Returns how far a total of trips was off, such as "20% too high" or "4.2 times too low"."""
    side = "too high" if forecast > counted else "too low"
    smaller, larger = sorted((forecast, counted))
    if smaller < 1:
        return f"{larger - smaller:,.0f} {side}" if larger - smaller >= 1 else "right"
    if larger >= 2 * smaller:
        return f"{larger / smaller:.1f} times {side}"
    return f"{abs(forecast / counted - 1):.0%} {side}" if abs(forecast / counted - 1) >= 0.005 else "right"


def counted(number: int, noun: str) -> str:
    """Returns a number with its noun, such as "1 day" or "2 days"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """Returns "a", "a and b" or "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def hours_of_day(hours: Sequence[int]) -> str:
    """Returns ascending hours as spans, such as "02:00 to 05:00 and 17:00 to 18:00"."""
    runs = [[hour for _, hour in run] for _, run in groupby(enumerate(hours), lambda pair: pair[1] - pair[0])]
    return listed([f"{run[0]:02}:00 to {run[-1] + 1:02}:00" for run in runs])
