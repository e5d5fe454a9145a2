import numpy as np
import pytest
import torch
from scipy.stats import nbinom

from bikecast.model.demand.distribution import negative_log_likelihood, quantiles

MEANS = np.geomspace(0.01, 5000, 200)
LEVELS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


def exact(dispersion):
    return nbinom(1 / dispersion, 1 / (1 + dispersion * MEANS))


@pytest.mark.parametrize("dispersion", [0.003, 0.05, 0.3, 1.0])
def test_quantiles_are_scipys_within_a_trip_or_a_twentieth_of_a_deviation(dispersion):
    ours = quantiles(torch.tensor(MEANS).float(), torch.full((200,), dispersion), LEVELS).numpy()
    theirs = exact(dispersion).ppf(np.array(LEVELS)[:, None])
    assert (np.abs(ours - theirs) <= 1 + 0.05 * exact(dispersion).std()).all()
    assert ((ours == 0) == (theirs == 0)).all()
    assert (np.diff(ours, axis=0) >= 0).all()


def test_a_mean_of_zero_has_quantiles_of_zero():
    assert not quantiles(torch.zeros(1), torch.full((1,), 0.1), (0.001, 0.999)).any()


def test_the_loss_is_the_negative_binomial_likelihood():
    counts = np.round(MEANS * 1.3)
    ours = negative_log_likelihood(torch.tensor(counts), torch.tensor(np.log(MEANS)), torch.tensor(np.log(0.2)))
    assert ours.numpy() == pytest.approx(-exact(0.2).logpmf(counts), rel=1e-5)
