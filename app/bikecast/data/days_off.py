"""The days off of a country or region, from the `holidays` package."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING

from bikecast.errors import InvalidInputError

if TYPE_CHECKING:
    from holidays import HolidayBase

# Most people are off on these days too, though no law says so: Japan's New Year, Brazil's Carnival, Christmas Eve.
_CUSTOMARY_CATEGORY = {"JP": "bank", "BR": "optional", "DK": "optional"}
_MOST_REGIONS = 2 / 3


def days_off(code: str, years: Iterable[int]) -> HolidayBase:
    """Returns the holidays for a code such as NO, US-DC or ES-Barcelona, in any case."""
    import holidays  # slow to import, and a system may have none

    country, _, region = code.strip().partition("-")
    country = country.upper()
    try:
        national = holidays.country_holidays(country)
    except NotImplementedError:
        message = f"unknown holidays code {code!r}; use a country or region such as US or US-DC"
        raise InvalidInputError(message, "holidays") from None
    regions = {name.casefold(): name for name in (*national.subdivisions, *national.subdivisions_aliases)}
    if region and region.casefold() not in regions:
        known = ", ".join(national.subdivisions) or "none"
        raise InvalidInputError(f"unknown holidays code {code!r}; the regions of {country} are {known}", "holidays")
    wanted = (national.default_category, "de_facto", _CUSTOMARY_CATEGORY.get(country))
    categories = tuple(category for category in national.supported_categories if category in wanted)
    return holidays.country_holidays(country, regions.get(region.casefold()), years, categories=categories)


def why_region_is_needed(code: str, year: int) -> str | None:
    """Returns a sentence if `code` is a whole country, and lacks a day off that most of its regions keep."""
    national = days_off(code, [year])
    if national.subdiv:
        return None
    regions = [f"{code.upper()}-{region}" for region in national.subdivisions]
    missing = Counter[date]()
    for region in regions:
        missing.update(day for day in days_off(region, [year]) if day not in national and day.weekday() < 5)
    days = sorted(day for day, count in missing.items() if count >= _MOST_REGIONS * len(regions))
    if not days:
        return None
    return f"{code} alone lacks days off such as {days[0]}; name a region (subdivision): {', '.join(regions)}"
