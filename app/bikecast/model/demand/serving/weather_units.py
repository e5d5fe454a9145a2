"""Notices observed weather that was sent in a wrong unit."""

from collections.abc import Sequence
from typing import Any

from bikecast.data.weather import WeatherRow
from bikecast.errors import InvalidInputError
from bikecast.model.demand.metadata import TrainingMetadata


def check_units(rows: Sequence[WeatherRow], metadata: TrainingMetadata, encoder: Any) -> None:
    """Raises InvalidInputError, naming the first value that cannot be right."""
    for position, row in enumerate(rows):
        if 0 < (humidity := row.get("humidity_pct") or 0) < 1:
            message = f"{humidity:g} looks like a fraction; send the humidity in percent"
            raise InvalidInputError(message, f"weather.{position}.humidity_pct")
