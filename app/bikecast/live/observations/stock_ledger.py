"""Turns samples of the stock into inferred counts, the same however often and in whatever order they come.

The ledger keeps each minute's stock for a few days. A sample never adds to a count: its hour is inferred anew.
"""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import orjson
from sqlalchemy import ColumnElement, select

from bikecast.clock import Clock
from bikecast.data.local_times import DAY_SECONDS
from bikecast.live.inference import LONGEST_GAP_MINUTES, STOCK, UNKNOWN_STOCK, StationStock, Stocks, infer_trips
from bikecast.live.observations.records import Revision
from bikecast.live.observations.station_ids import StationIds
from bikecast.live.observations.tables import STOCK_HOURS

KEPT_DAYS = 2
_MINUTES = 60
# Of three hours side by side: the middle one with a margin, and within that the hour itself.
_WINDOW = slice(_MINUTES - LONGEST_GAP_MINUTES, 2 * _MINUTES + LONGEST_GAP_MINUTES + 1)
_HOUR_IN_WINDOW = slice(LONGEST_GAP_MINUTES, LONGEST_GAP_MINUTES + _MINUTES)


@dataclass
class StockHour:
    """One hour's samples."""

    station_ids: list[str] = field(default_factory=list)
    stock: Stocks = field(default_factory=lambda: np.full((0, _MINUTES), UNKNOWN_STOCK))
    """Stations x minutes."""
    moments: list[float] = field(default_factory=lambda: [0.0] * _MINUTES)
    """Of each minute's sample, in Unix seconds."""

    def of_stations(self, station_ids: list[str]) -> Stocks:
        """Returns the stock of these stations, which include all of the hour's own."""
        row_of = {station_id: row for row, station_id in enumerate(station_ids)}
        stock = np.full((len(station_ids), _MINUTES), UNKNOWN_STOCK)
        stock[[row_of[station_id] for station_id in self.station_ids]] = self.stock
        return stock

    def add(self, minute: int, moment: float, stock: Mapping[str, StationStock]) -> None:
        """Records a sample in place of what the minute had for these stations."""
        station_ids = list(dict.fromkeys((*stock, *self.station_ids)))
        self.stock, self.station_ids = self.of_stations(station_ids), station_ids
        self.stock[: len(stock), minute] = np.array(list(stock.values()), STOCK)
        self.moments[minute] = moment

    def pack(self) -> bytes:
        header = orjson.dumps({"station_ids": self.station_ids, "moments": self.moments})
        return zlib.compress(header + b"\n" + self.stock.tobytes(), level=1)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        header, _, stock = zlib.decompress(packed).partition(b"\n")
        return cls(stock=np.frombuffer(bytearray(stock), STOCK).reshape(-1, _MINUTES), **orjson.loads(header))


class StockLedger:
    """One model's samples of the stock, within one transaction."""

    def __init__(self, revision: Revision, ids: StationIds, clock: Clock) -> None:
        self._revision, self._ids, self._clock = revision, ids, clock
        self._scope, self._execute = revision.scope, revision.scope.connection.execute

    def add(self, moment: float, stock: Mapping[str, StationStock]) -> None:
        """Stores a sample, unless its minute has a later one, and infers the hours that it bears on."""
        number = self._clock.hour_at(moment)
        minute = int(moment - self._clock.start(number)) // 60
        first, last = number - (minute <= LONGEST_GAP_MINUTES), number + (minute >= _MINUTES - LONGEST_GAP_MINUTES)
        self._delete(STOCK_HOURS.c.received < int(time.time()) - KEPT_DAYS * DAY_SECONDS)
        stored = self._read(first - 1, last + 2)
        sampled = stored.setdefault(number, StockHour())
        if moment < sampled.moments[minute]:
            return
        sampled.add(minute, moment, dict(zip(self._ids.own_ids(stock), stock.values(), strict=True)))
        self._store(number, sampled)

        for number, hour in self._revision.edit(range(first, last + 1), self._ids):
            around = [stored.get(other) or StockHour() for other in (number - 1, number, number + 1)]
            station_ids = list(dict.fromkeys(station_id for other in around for station_id in other.station_ids))
            window = np.concatenate([other.of_stations(station_ids) for other in around], axis=1)[:, _WINDOW]
            trips, parts = infer_trips(window, _HOUR_IN_WINDOW)
            known = np.flatnonzero(parts)
            rows = hour.rows_of([station_ids[row] for row in known])
            hour.set_inferred(rows, trips[known], parts[known])

    def delete(self, first: int, end: int, station_id: str | None) -> None:
        """Forgets the samples of these hours, so that a later one does not bring their counts back."""
        if station_id is None:
            self._delete(STOCK_HOURS.c.hour.between(first, end - 1))
            return
        for number, sampled in self._read(first, end).items():
            sampled.stock[[own_id == station_id for own_id in sampled.station_ids]] = UNKNOWN_STOCK
            self._store(number, sampled)

    def _read(self, first: int, end: int) -> dict[int, StockHour]:
        query = select(STOCK_HOURS).filter_by(model=self._scope.key).where(STOCK_HOURS.c.hour.between(first, end - 1))
        hours = {row.hour: StockHour.unpack(row.stock) for row in self._execute(query)}
        for sampled in hours.values():
            sampled.station_ids = self._ids.own_ids(sampled.station_ids)
        return hours

    def _store(self, number: int, sampled: StockHour) -> None:
        row = {"hour": number, "received": int(time.time()), "stock": sampled.pack()}
        self._scope.replace(STOCK_HOURS, "hour", [row])

    def _delete(self, condition: ColumnElement[bool]) -> None:
        self._execute(STOCK_HOURS.delete().filter_by(model=self._scope.key).where(condition))
