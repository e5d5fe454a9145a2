"""The numbers behind events. They are part of `DemandSettings`."""

import tomllib
from pathlib import Path
from typing import NamedTuple

SUBSTITUTION_FILE = Path(__file__).with_name("substitution.toml")


class SubstitutionSettings(NamedTuple):
    """Where riders go instead. `scripts/fit_substitution.py` fits the first four."""

    closure_km: float
    """A closed station's only neighbour gets half of its riders at this distance."""
    closure_power: float
    """A neighbour's pull falls with its distance to this power."""
    opening_km: float
    opening_power: float
    """The same, for the neighbours that a new station's riders come from."""
    nearest_km: float = 0.01
    farthest_km: float = 1.5
    """Nothing counts as nearer than `nearest_km`, and nobody walks further than this."""


class CrowdSettings(NamedTuple):
    """The extra trips of an event. These were chosen by hand: no real set says when its events were."""

    phases: int = 24
    """An event is cut into so many equal parts, so that its kind's rush at the start or the end is learned."""
    night_hours: tuple[int, int] = (1, 6)
    night_pace: float = 0.1
    """An event's time passes this slowly at night, so that a festival's trips fall in its days."""
    rain_power: float = 0.5
    """Where rain leaves a share x of the usual riders, it leaves x to this power of a crowd."""
    swamping_share: float = 0.2
    """A crowd of this part of the system's usual trips makes the hour an unusual one at all stations."""
    most_trips: float = 3000.0
    """A count that is absurd for an ordinary hour, and this high, is a typing error during an event too."""
    first_error: float = 0.5
    known_error: float = 0.25
    """The relative deviation of the extra trips, before and after the kind has happened at the event's stations."""
    usual_part: float = 0.4
    """The part of the usual trips that is as unsure as the extra ones."""
    lifetime_hours: float = 8760.0
    """How quickly training forgets an occurrence."""


def fitted_substitution() -> SubstitutionSettings:
    return SubstitutionSettings(**tomllib.loads(SUBSTITUTION_FILE.read_text("utf-8")))
