import numpy as np
import pytest

from bikecast.data.geography import km_between
from bikecast.data.simulation import simulate
from bikecast.training.pretraining.substitution import blocks, fit_substitution
from tests.conftest import END


def test_the_fit_finds_how_far_a_synthetic_towns_riders_go():
    data, random = simulate(stations=20, days=28, end=END).data, np.random.default_rng(0)
    positions = np.array([(station.latitude, station.longitude) for station in data.stations])
    counts = data.history.counts
    counts[:] = random.poisson(random.uniform(20, 60, (20, 1)), counts.shape)
    for station, hours, half_km in [(0, slice(240, 480), 0.4), (1, slice(120, 240), 0.4), (2, slice(0, 120), 0.2)]:
        km = km_between(positions[station], positions)
        pull = np.where((km > 0) & (km < 1.5), (half_km / km.clip(min=0.01)) ** 2, 0)
        choices = random.multinomial(counts[hours, station, 0].astype(int), np.append(pull, 1) / (1 + pull.sum()))
        counts[hours, station] = 0
        counts[hours, :, 0] += choices[:, :-1]
    fitted = fit_substitution([list(blocks(data))])
    assert fitted[:4] == pytest.approx((0.4, 2, 0.2, 2), rel=0.4)
