"""The stations that a forecast covers: those trained on, then those known only from observations."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from bikecast.clock import HOUR_SECONDS
from bikecast.data.events import Event
from bikecast.data.history import WHOLE_SYSTEM
from bikecast.data.system import Station, station_index
from bikecast.errors import InvalidInputError
from bikecast.model import torchscript
from bikecast.model.demand.corrections.station_status import NEVER
from bikecast.model.demand.events.spans import EventSpan, event_spans
from bikecast.model.demand.inputs.neighbours import station_positions
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.whole import AddedStations


def with_announced(known: Sequence[Station], announced: Iterable[Station]) -> tuple[Station, ...]:
    """Returns the known stations, updated by announced ones that share an id or alias, and then the others."""
    stations, index = list(known), station_index(known)
    for station in announced:
        names = (station.station_id, *station.aliases)
        position = next((index[name] for name in names if name in index), len(stations))
        if position == len(stations):
            stations.append(station)
        else:
            old = stations[position]
            aliases = tuple(name for name in dict.fromkeys((*old.aliases, *names)) if name != old.station_id)
            stated = station.model_dump(exclude_none=True, exclude={"station_id"})
            stations[position] = old.model_copy(update=stated | {"aliases": aliases})
        for name in names:
            index.setdefault(name, position)
    return tuple(stations)


def column_index(stations: Sequence[Station]) -> dict[str, int]:
    """The column of each id and alias in a history of these stations, or of the whole system."""
    return station_index(stations) if stations else {WHOLE_SYSTEM: 0}


class ForecastStations:
    """A model's stations with those that were observed, and their events. A model of a whole system has no stations."""

    def __init__(
        self,
        model: DemandModel,
        observed: tuple[Station, ...],
        announced_at: Mapping[str, int],
        events: tuple[Event, ...] = (),
    ) -> None:
        self.observed, self.announced_at, self.events = observed, announced_at, events
        self.stations = with_announced(model.stations, observed) if model.stations else ()
        self.ids = tuple(station.station_id for station in self.stations)
        self.columns = self.ids or (WHOLE_SYSTEM,)
        self.column_of = column_index(self.stations)
        self._spans = event_spans(events, self.column_of)
        added = self.stations[len(model.stations) :]
        self.opened = np.append(model.network.corrections.status.opened.numpy(), np.full(len(added), NEVER))
        """Each column's first hour in the training data."""
        positions = station_positions(self.stations or [Station(station_id=WHOLE_SYSTEM)])
        hours = torch.tensor([announced_at.get(station.station_id, -1) for station in added], dtype=torch.int64)
        with torchscript.running():
            self.added: AddedStations = model.network.add_stations(positions, hours, self._spans if added else None)

    def spans(self, first: int, end: int) -> list[EventSpan]:
        """The events that may touch these hours. In some zones an hour starts later than its number says."""
        return [
            span for span in self._spans if span.until > first * HOUR_SECONDS and span.start < (end + 1) * HOUR_SECONDS
        ]

    def mixture(self, column: int) -> Tensor:
        """The weights, over the trained stations, that make up one station's logit."""
        trained = self.added.borrowed.size(1)
        return self.added.borrowed[column - trained] if column >= trained else (torch.arange(trained) == column).float()

    def find(self, station_ids: Sequence[str], field: str) -> list[int]:
        """The column of each id or alias. An unknown one is an error in `field`."""
        if unknown := [name for name in station_ids if name not in self.column_of or not self.stations]:
            named = ", ".join(map(repr, unknown[:5])) + (f" and {len(unknown) - 5} more" if len(unknown) > 5 else "")
            hint = "" if self.stations else "; this model forecasts the whole system only"
            raise InvalidInputError(f"unknown station {named}{hint}", field)
        return [self.column_of[name] for name in station_ids]
