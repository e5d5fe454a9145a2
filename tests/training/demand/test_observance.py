from dataclasses import replace
from datetime import date, datetime

import pytest

from bikecast.data.simulation import SYSTEM
from bikecast.model.demand.inputs.hours import hours_of
from bikecast.model.demand.settings import default_settings
from bikecast.training.demand.examples import examples
from bikecast.training.demand.pretrained import SharedInputs


def test_a_holiday_that_riders_ignored_is_a_working_day_next_year_and_one_they_took_is_not(city):
    ignored, taken = [date(2025, 5, 6), date(2026, 5, 5)], [date(2025, 5, 26), date(2026, 5, 25)]
    system = SYSTEM.model_copy(update={"extra_holidays": tuple(ignored)})
    encoder = examples(replace(city.data, system=system), [0, 1], default_settings(), SharedInputs()).calendar_encoder
    noons = [system.clock.hour(datetime(day.year, day.month, day.day, 12)) for day in ignored + taken]
    rest = [encoder.columns(hours_of(system, noon, 1))["day_off"].item() for noon in noons]
    assert rest == pytest.approx([0, 0, 1, 1], abs=0.15)
