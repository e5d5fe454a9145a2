from datetime import date

import pytest

from bikecast.data.system import System
from bikecast.errors import InvalidInputError
from tests.data.importer import rides, table


def days_off(code):
    return System(timezone="UTC", holidays=code).holiday_dates([2025])


@pytest.mark.parametrize("code", ["ES-Barcelona", "es-barcelona"])
def test_a_subdivision_is_found_in_any_case(code):
    assert date(2025, 9, 24) in days_off(code) - days_off("ES-CT")


def test_customary_days_off_count_and_sundays_do_not():
    assert {date(2025, 6, 20), date(2025, 12, 24)} <= days_off("SE")
    assert date(2025, 3, 2) not in days_off("SE")
    assert date(2025, 1, 2) in days_off("JP")


def test_an_unknown_region_lists_the_known_ones():
    with pytest.raises(InvalidInputError, match="the regions of GB are ENG, NIR, SCT, WLS"):
        days_off("GB-London")


@pytest.mark.parametrize(("code", "needs_one"), [("GB", True), ("GB-ENG", False), ("NO", False)])
def test_a_country_that_needs_a_subdivision_says_so(importer, code, needs_one):
    report = importer(table(rides("2025-05-01", 1)), holidays=code).report
    assert ("lacks days off such as 2025-04-21; name a region (subdivision): GB-ENG" in report) == needs_one
