"""Moved to bikecast.importing."""

from bikecast.data.hourly_weather import Weather
from bikecast.importing import read_weather

__all__ = ["Weather", "read_weather"]
