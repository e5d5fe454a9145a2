import numpy as np

from bikecast.training.stock_backtest import failed_trips, failures_by_stock


def test_trips_are_replayed_from_each_starting_stock():
    five_out_then_six_in = np.array([[(5, 0), (0, 0)], [(0, 6), (1, 0)]])
    failed = failures_by_stock(five_out_then_six_in, np.array([4, 2]), np.random.default_rng(0))
    assert failed.tolist() == [[7, 6, 5, 4, 3], [1, 0, 0, 0, 0]]


def test_the_order_within_an_hour_is_random():
    failed = failures_by_stock(np.ones((1, 2000, 2), np.int64), np.ones(2000, np.int64), np.random.default_rng(0))
    assert 0.45 < failed[:, 0].mean() < 0.55
    assert (failed.sum(axis=1) == 1).all()


def test_each_kind_of_target_is_charged_for_the_trips_that_it_would_have_failed():
    actual = np.array([[[(8, 0)], [(np.nan, np.nan)]]] * 3, np.float32)
    right = np.nan_to_num(actual)
    totals = failed_trips(actual, right, np.zeros_like(right), right[..., ::-1].copy(), np.array([10]))
    assert totals == {"half full": 9, "weekly-mean targets": 24, "bikecast targets": 0, "best in hindsight": 0}
