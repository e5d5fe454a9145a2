"""Moved to bikecast.importing."""

from bikecast.importing.tables.files import Files

__all__ = ["Files"]
