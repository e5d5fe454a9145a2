"""Gives a data set the events that the service holds."""

from contextlib import closing
from dataclasses import replace

from bikecast.data.history import DataSet
from bikecast.data.identity import Identity
from bikecast.live.observations import Observations
from bikecast.settings import Settings


def with_events(data: DataSet, settings: Settings, name: str) -> DataSet:
    """Returns the data with the events that are stored for its system under a model's name."""
    with closing(Observations(settings.database)) as observations:
        return replace(data, events=observations.events(name, Identity.of(data)) or data.events)
