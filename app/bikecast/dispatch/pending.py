"""Vans that are already under way."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bikecast.data.arrays import Integers
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.situation import Situation
from bikecast.errors import InvalidInputError


@dataclass(frozen=True)
class Pending:
    """The bikes of pending moves. The last axis is the stations that get advice, then the depot."""

    delivered: Integers
    """The net bikes added at each period's start, and last at the window's end."""
    leaving: Integers
    coming: Integers

    @classmethod
    def of(cls, request: RebalanceRequest, situation: Situation, period_starts: Integers) -> Self:
        """Places each move at the nearest period's start. An end at a station that gets no advice changes nothing."""
        stock, window = situation.stock, situation.window
        by_column = {station.column: place for place, station in enumerate(stock.stations)}
        places: dict[str, int | None] = {station.station_id: None for station in stock.skipped}
        places |= {name: by_column.get(column) for name, column in situation.columns.items()}
        if request.depot:
            places[request.depot.id] = len(stock.stations)

        boundaries = np.append(period_starts, window.end)
        delivered = np.zeros((len(boundaries), len(stock.stations) + 1), np.int64)
        leaving, coming = np.zeros((2, len(stock.stations) + 1), np.int64)
        for number, move in enumerate(request.pending_moves):
            field = f"pending_moves[{number}]"
            due = window.start if move.by is None else window.clock.seconds(move.by, f"{field}.by")
            period = np.abs(boundaries - due).argmin()
            for end, name, total, sign in (("from", move.from_, leaving, -1), ("to", move.to, coming, 1)):
                if name is None:
                    continue
                if name not in places:
                    raise InvalidInputError(f"{name!r} is not a station or the depot", f"{field}.{end}")
                if (place := places[name]) is not None:
                    total[place] += move.bikes
                    delivered[period, place] += sign * move.bikes
        return cls(delivered, leaving, coming)
