from datetime import date, datetime

import pytest

from bikecast.data.system import System
from bikecast.model.demand.inputs.calendar import CalendarEncoder
from bikecast.model.demand.inputs.hours import hours_of
from bikecast.model.demand.inputs.observance import Observance


def day(system, *when, hours=24, names=("day_off",)):
    encoder = CalendarEncoder(system, Observance({}), names)
    return encoder(hours_of(system, system.clock.hour(datetime(*when)), hours))


def test_hours_follow_the_local_clock_through_its_changes():
    new_york = System(timezone="America/New_York")
    assert day(new_york, 2025, 3, 9, hours=4).hour.tolist() == [0, 1, 3, 4]
    assert day(new_york, 2025, 11, 2, hours=4).hour.tolist() == [0, 1, 1, 2]
    assert day(System(timezone="Asia/Kolkata"), 2025, 1, 1).hour.tolist() == list(range(24))


@pytest.mark.parametrize(("code", "is_off"), [("US-DC", True), ("US", False), (None, False)])
def test_a_regions_holiday_is_a_day_off_only_there(code, is_off):
    emancipation_day = day(System(timezone="America/New_York", holidays=code), 2012, 4, 16)
    assert emancipation_day.off.tolist() == [is_off] * 24


def test_an_extra_holiday_makes_the_friday_after_it_a_bridge_day():
    system = System(timezone="Europe/Paris", extra_holidays=(date(2025, 6, 5),))
    inputs = day(system, 2025, 6, 4, hours=72, names=["holiday_tomorrow", "holiday", "bridge_day"]).inputs
    assert inputs[::24].round().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_thanksgiving_and_its_weekend_are_told_from_veterans_day():
    names = ["holiday_early_nov", "holiday_late_nov", "after_holiday_late_nov"]
    november = day(System(timezone="America/New_York", holidays="US"), 2025, 11, 10, hours=22 * 24, names=names)
    inputs = november.inputs.numpy()[::24]
    assert [(column.nonzero()[0] + 10).tolist() for column in inputs.T] == [[11], [27], [28, 29, 30]]


def test_june_days_are_long_in_oslo_and_short_in_sydney():
    oslo = System(timezone="Europe/Oslo", latitude=59.9, longitude=10.8)
    sydney = System(timezone="Australia/Sydney", latitude=-33.9, longitude=151.2)
    light = [(day(system, 2025, 6, 21, names=["daylight"]).inputs > 0).sum().item() for system in (oslo, sydney)]
    assert light == [pytest.approx(18.5, abs=0.5), 10]
