"""Moved to bikecast.importing.tables."""

from bikecast.importing.tables import cells

__all__ = ["cells"]
