from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from bikecast.data.folder import read_data_set
from bikecast.data.history import WHOLE_SYSTEM
from bikecast.data.identity import Identity, why_different
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.data.system import Station, System

SETS = Path(__file__).parents[3] / "shared" / "bench" / "sets"
NOWHERE = System(timezone="America/New_York")


def changed(stations, **changes):
    return [s.model_copy(update={key: change(s) for key, change in changes.items()}) for s in stations]


def unplaced(stations):
    return changed(stations, latitude=lambda s: None, longitude=lambda s: None)


def totals_only(history):
    counts = np.nansum(history.counts, axis=1, keepdims=True)
    return Identity(NOWHERE, (), replace(history, station_ids=(WHOLE_SYSTEM,), counts=counts))


def test_a_system_that_grew_moved_or_was_renumbered_is_the_same(town):
    stations = town.data.stations
    variants = [
        stations[:3],
        changed(stations, latitude=lambda s: s.latitude + 0.002),
        changed(stations, station_id=lambda s: f"new-{s.station_id}"),
        unplaced(stations),
        (),
    ]
    for variant in variants:
        assert why_different(Identity(SYSTEM, stations), Identity(SYSTEM, variant)) is None
        assert why_different(Identity(SYSTEM, variant), Identity(SYSTEM, stations)) is None


def test_the_same_ids_elsewhere_are_another_system(town):
    here = Identity(SYSTEM, town.data.stations)
    far = changed(here.stations, latitude=lambda s: s.latitude + 1)
    across_the_river = changed(here.stations, longitude=lambda s: s.longitude + 0.05)
    other_names = changed(unplaced(here.stations), name=lambda s: f"Rue {s.station_id}")
    assert why_different(here, Identity(SYSTEM, far)) == "it lies 111 km away"
    assert "stations" in why_different(here, Identity(SYSTEM, across_the_river))
    assert "stations" in why_different(here, Identity(SYSTEM, other_names))
    assert "stations" in why_different(here, Identity(SYSTEM, [Station(station_id="elsewhere")]))


def test_zones_and_holidays_are_compared_by_what_they_mean():
    def why(**fields):
        return why_different(
            Identity(System(timezone="America/New_York", holidays="US-DC")), Identity(System(**fields))
        )

    assert why(timezone="US/Eastern", holidays="us") is None
    assert why(timezone="America/Chicago") == "its time zone is America/Chicago, not America/New_York"
    assert why(timezone="America/Toronto", holidays="CA-ON") == "its holidays are those of CA-ON, not US-DC"


def test_without_stations_or_positions_the_counts_decide(city, town):
    history = city.data.history
    twin = simulate(stations=0, days=70, seed=1, end=history.end_hour).data.history
    assert "other trips" in why_different(totals_only(history), totals_only(twin))

    cleaned = np.random.default_rng(0).binomial(history.counts.astype(int), 0.93).astype(np.float32)
    cleaned[: 30 * 24] = twin.counts[: 30 * 24]  # a month of a bad feed
    assert why_different(totals_only(history), totals_only(replace(history, counts=cleaned))) is None
    assert why_different(Identity.of(town.data), totals_only(town.data.history)) is None


@pytest.mark.skipif(not SETS.is_dir(), reason="needs the real data sets")
def test_real_cities_are_told_apart():
    cities = [read_data_set(SETS / name) for name in ("jersey", "manhattan", "pittsburgh", "washington", "seoul")]
    for one, other in combinations(cities, 2):
        assert why_different(Identity(one.system, one.stations), Identity(other.system, other.stations))
    jersey, manhattan = (city.history for city in cities[:2])
    same_weekdays = replace(jersey, first_hour=manhattan.first_hour + (jersey.first_hour - manhattan.first_hour) % 168)
    assert "other trips" in why_different(totals_only(same_weekdays), totals_only(manhattan))
