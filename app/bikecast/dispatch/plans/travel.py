"""How long a van drives between places: by the operator's matrix, and else along the straight line."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from bikecast.data.arrays import Integers, Reals
from bikecast.data.geography import points_in_space

MAX_PLACES = 2400  # whose square fits a request
_MAX_MINUTES = 24 * 60

Minutes = Annotated[float, Field(ge=0, le=_MAX_MINUTES, strict=True)]


class TravelTimesDocument(BaseModel):
    """Driving times as an operator sends them."""

    model_config = ConfigDict(extra="forbid")

    station_ids: list[str] = Field(
        min_length=1, max_length=MAX_PLACES, description="Ids or aliases of stations, and the depot's id."
    )
    minutes: list[Annotated[list[Minutes | None], Field(fail_fast=True)]] = Field(
        fail_fast=True,
        description="`minutes[i][j]` is from `station_ids[i]` to `station_ids[j]`. Null takes the straight line.",
    )

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        size = len(self.station_ids)
        if len(set(self.station_ids)) < size:
            raise ValueError("station_ids holds an id twice")
        if len(self.minutes) != size or any(len(row) != size for row in self.minutes):
            raise ValueError(f"minutes must have {size} rows of {size} numbers, one for each of station_ids")
        return self


@dataclass(frozen=True)
class TravelTimes:
    """Minutes from each row's place to each column's; NaN where unknown."""

    station_ids: tuple[str, ...]
    minutes: NDArray[np.float32]

    @classmethod
    def of(cls, document: TravelTimesDocument) -> Self:
        return cls(tuple(document.station_ids), np.array(document.minutes, np.float32))


class Travel:
    """`positions` is places x (latitude, longitude), NaN where unknown. `rows` are their rows of `times`, or -1."""

    def __init__(
        self, positions: Reals, speed_kmh: float, times: TravelTimes | None = None, rows: Integers | None = None
    ) -> None:
        self._points = points_in_space(positions).T * 60 / speed_kmh
        self._times, self._rows = times, rows

    def minutes(self, origins: Integers, destinations: Integers) -> Reals:
        """Returns origins x destinations. A drive that neither the matrix nor positions give takes for ever."""
        minutes: Reals = np.sqrt(sum(np.square(axis[origins, None] - axis[destinations]) for axis in self._points))
        if self._times and self._rows is not None:
            rows, columns = self._rows[origins, None], self._rows[destinations]
            given = self._times.minutes[rows, columns]
            minutes = np.where((rows >= 0) & (columns >= 0) & ~np.isnan(given), given, minutes)
        minutes[np.isnan(minutes)] = np.inf
        minutes[origins[:, None] == destinations] = 0
        return minutes
