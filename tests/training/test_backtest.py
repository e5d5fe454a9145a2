import numpy as np
import pytest

from bikecast.errors import InvalidInputError
from bikecast.training.backtest import replay, until
from bikecast.training.evaluation import evaluate
from tests.conftest import END
from tests.demand import editable, fitted


def test_changing_the_future_cannot_change_a_forecast(town):
    origins, other = range(END - 5 * 24, END, 24), editable(town.data)
    future = other.history.between(origins[2], END)
    future.counts[:], future.shares[24:], future.weather[24:] = 99, 0.5, 0
    usual, changed = (replay(fitted(until(data, origins[0])), data, origins) for data in (town.data, other))
    assert np.array_equal(usual.mean[:3], changed.mean[:3])
    assert np.array_equal(usual.dispersion[:3], changed.dispersion[:3])
    assert changed.mean[3].sum() != pytest.approx(usual.mean[3].sum(), rel=0.1)
    weeks_before = town.data.history.between(origins[0] - 672, origins[0]).counts.reshape(4, 168, 12, 2)
    assert usual.weekly_mean[0, :, 1:] == pytest.approx(weeks_before.mean(axis=0)[:24])


def test_figures_come_by_lead_hour_and_station_with_the_failed_trips(town):
    figures = evaluate(town.data, days=7, hours=48, start_hour=12, effort=0.2)
    assert figures["first"] == "2025-05-26T12:00:00-04:00"
    assert list(figures["by_lead"]) == ["1", "2 to 3", "4 to 6", "7 to 12", "13 to 24", "25 to 48"]
    assert (len(figures["by_hour"]), tuple(figures["by_station"])) == (24, town.data.history.station_ids)
    assert figures["overall"]["stations"]["gain"] > 0
    failed = figures["failed_trips"]
    assert failed["best in hindsight"] < failed["bikecast targets"] < failed["half full"]


def test_more_days_than_the_data_can_spare_are_refused(city):
    with pytest.raises(InvalidInputError, match="leave 69 days"):
        evaluate(city.data, days=70)
