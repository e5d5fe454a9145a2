"""Vans that are already under way."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.stock import Stock
from bikecast.dispatch.walk import Integers
from bikecast.dispatch.window import Window
from bikecast.errors import InvalidInputError


@dataclass(frozen=True)
class Pending:
    """The last axis is the stations that get advice, then the depot."""

    delivered: Integers
    """The net bikes added at each period's start, and last at the window's end."""
    leaving: Integers
    coming: Integers

    @classmethod
    def of(cls, request: RebalanceRequest, stock: Stock, index: dict[str, int], window: Window) -> Self:
        """`index` finds a model's column by any name. An end at a station that gets no advice changes nothing."""
        by_column = {held.column: place for place, held in enumerate(stock.held)}
        skipped, depot = {station.station_id for station in stock.skipped}, len(stock.held)
        delivered = np.zeros((len(window.period_starts) + 1, depot + 1), np.int64)
        leaving, coming = np.zeros((2, depot + 1), np.int64)
        for number, move in enumerate(request.pending_moves):
            period = window.period_nearest(move.by, f"pending_moves[{number}].by")
            for end, name, total, sign in (("from", move.from_, leaving, -1), ("to", move.to, coming, 1)):
                if name is None:
                    continue
                at_depot = request.depot and name == request.depot.id
                if not (at_depot or name in index or name in skipped):
                    raise InvalidInputError(f"{name!r} is not a station or the depot", f"pending_moves[{number}].{end}")
                if (place := depot if at_depot else by_column.get(index.get(name, -1))) is not None:
                    total[place] += move.bikes
                    delivered[period, place] += sign * move.bikes
        return cls(delivered, leaving, coming)
