"""Moved to bikecast.importing."""

from bikecast.importing.tables.table import Rows

__all__ = ["Rows"]
