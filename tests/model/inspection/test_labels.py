import numpy as np
import pytest

from bikecast.model.inspection.labels import Facet, label_neurons

HOUR, DAY = np.arange(24 * 140) % 24, np.arange(24 * 140) // 24
OFF, RAIN = DAY % 7 >= 5, DAY % 5 == 0
FACETS = [
    Facet(OFF.astype(int), ("working days", "days off")),
    Facet(HOUR, [str(hour) for hour in range(24)], "{} h", ordered=True, cyclic=True),
    Facet(RAIN.astype(int), ("no rain", "rain")),
    Facet.of_numbers(DAY % 11, "wind"),
]
NEURONS = {
    "days off, 11 to 15 h; damped by rain": (OFF & (HOUR >= 11) & (HOUR <= 15)) * np.where(RAIN, 0.3, 1),
    "22 to 3 h": (HOUR >= 22) | (HOUR <= 3),
    "on except for working days, 8 or 17 h": ~(~OFF & np.isin(HOUR, (8, 17))),
    "high wind": DAY % 11,
    "constant": np.full(len(HOUR), 0.7),
    "no clear pattern": np.random.default_rng(0).normal(size=len(HOUR)),
}


@pytest.mark.parametrize("label", NEURONS)
def test_a_label_says_where_the_neuron_fires(label):
    labels = label_neurons(np.array(list(NEURONS.values()), float).T, FACETS)
    assert labels[list(NEURONS).index(label)] == label
