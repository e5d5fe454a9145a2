"""Samples a model's feed into the observations, which work out counts from that, and who was empty or full."""

from bikecast.data.gbfs_status import SystemStatus
from bikecast.live.gbfs_samples import take_sample
from bikecast.live.observations import Observations
from bikecast.model.demand.forecaster import Forecaster

SAMPLE_SECONDS = 60


def has_turn(observations: Observations, name: str) -> bool:
    """Whether this worker is the one, of all that share the database, that samples a model's feed."""
    return observations.lease(f"gbfs:{name}", 2.5 * SAMPLE_SECONDS)


def record_sample(
    observations: Observations, forecaster: Forecaster, status: SystemStatus, moment: float, returns_when_full: bool
) -> None:
    """Stores what the stations held at a moment in Unix seconds."""
    model = forecaster.model
    observations.add_sample(model, take_sample(status, moment, model.system, forecaster.stations(), returns_when_full))
