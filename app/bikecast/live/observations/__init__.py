"""Trips, counts and weather as they happen: stored in a database, and read by forecasts from memory."""

from bikecast.live.observations.observations import Observations

__all__ = ["Observations"]
