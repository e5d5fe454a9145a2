"""How much of a system is still unknown, and how far its correction must reach to make up for that."""

import math

from bikecast.model.demand.settings import DemandSettings, ResidualPrior
from bikecast.training.demand.pretrained import About

_GROWN_DAYS = 120


def youth(hours_counted: int) -> float:
    """Returns 1 without counts, 0.7 with three days, 0.3 with four weeks, and 0 from four months on."""
    return max(1 - math.log1p(hours_counted / 24) / math.log1p(_GROWN_DAYS), 0)


def settings_for(settings: DemandSettings, hours_counted: int, about: About) -> DemandSettings:
    """Returns the settings of a version that has learned from so many hours.

    What it has yet to learn is left to the system's correction, whose lasting part is as wide as systems differ.
    """
    share = youth(hours_counted)
    deviations = {group: share * deviation for group, deviation in about.deviations.items()}
    doubts, stations = settings.doubts, settings.stations._replace(youth=share)
    if not hours_counted:  # nothing says yet how many trips are too few or too many, or where and when
        deviations["level"] = settings.system.unknown_level
        doubts = doubts._replace(lowest_share=0.01, highest_times=100.0, missing_share=1.0, shifted_times=1e9)
        stations = stations._replace(dispersion_without_counts=1.0)
    changes = {
        "system": settings.system._replace(youth=share),
        "stations": stations,
        "doubts": doubts,
        "prior_with_weather": _widened(settings.prior_with_weather, deviations, share),
        "prior_without_weather": _widened(settings.prior_without_weather, deviations, share),
    }
    return settings.model_copy(update=changes)


def _widened(prior: ResidualPrior, deviations: dict[str, float], share: float) -> ResidualPrior:
    widened = {
        group: [*fading, round(math.hypot(lasting, deviations.get(group, 0)), 4)]
        for group, (*fading, lasting) in prior.deviations.items()
    }
    # A jump between two hours is noise only once the shape of the day is known.
    return prior._replace(deviations=widened, noise=prior.noise | {"jump": round(prior.noise["jump"] * (1 - share), 4)})
