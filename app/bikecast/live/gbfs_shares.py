"""Samples a model's feed into the observations, which work out counts from that, and who was empty or full."""

from contextlib import suppress

from pydantic import ValidationError

from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.system import station_index
from bikecast.dispatch.stock_checks import match_status
from bikecast.live.gbfs_samples import SampleRules, take_sample
from bikecast.live.observations import Observations
from bikecast.live.observations.request import ObservationsRequest, StationRow
from bikecast.model.demand.forecaster import Forecaster

SAMPLE_SECONDS = 60


def has_turn(observations: Observations, name: str) -> bool:
    """Whether this worker is the one, of all that share the database, that samples a model's feed."""
    return observations.lease(f"gbfs:{name}", 2.5 * SAMPLE_SECONDS)


def record_sample(
    observations: Observations, forecaster: Forecaster, status: SystemStatus, moment: float, rules: SampleRules
) -> None:
    """Stores what the stations held at a moment in Unix seconds."""
    model = forecaster.model
    observations.add_sample(model, take_sample(status, moment, model.system, forecaster.stations(), rules))


def announce_new_stations(observations: Observations, forecaster: Forecaster, status: SystemStatus) -> None:
    """Announces the feed's stations that are in use, have a position, and share no id with any of the model's."""
    known, new = forecaster.stations(), []
    taken = station_index(known)
    for row in status.stations:
        is_in_use = row.installed and row.renting and not status.is_silent(row)
        if is_in_use and row.position and not any(name in taken for name in row.ids.values()):
            place = {"name": row.name, "latitude": row.position[0], "longitude": row.position[1]}
            aliases = tuple(name for name in dict.fromkeys(row.ids.values()) if name != row.station_id)
            with suppress(ValidationError):
                new.append(StationRow.model_validate({"station_id": row.station_id, "aliases": aliases, **place}))
    if new:
        match_status(status, forecaster.model.system, known)  # raises for another system's feed
        observations.add(forecaster.model, ObservationsRequest.model_validate({"stations": new}))
