"""Files as people save them, read as tables of text, numbers and times."""

from bikecast.data.tables.files import read_table

__all__ = ["read_table"]
