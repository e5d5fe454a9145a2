"""How a database of an earlier format is read and upgraded.

Format 2 only adds tables and a new way to pack an hour, and format 3 a table and an hour's inferred counts. So an
upgrade takes no time however many years are stored, and a read-only database needs none: an hour of format 1 is
converted whenever it is read, and for good once it is written again.
"""

import zlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, inspect, select

from bikecast.data.history import FLOWS
from bikecast.live.observations.hour import Hour, blank_cells
from bikecast.live.observations.tables import FORMAT, FORMAT_VERSION, metadata

# Format 1 gave each id of a model one position, the same in every hour.
_SERIES = Table(
    "bikecast_series",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("station_id", Text, nullable=False),
)
_PLANES = ("posted", "posted_part", "posted_shares", "sampled_shares")


def upgrade(connection: Connection) -> None:
    """Brings an empty database, or one of an earlier format, to the present format."""
    metadata.create_all(connection)
    connection.execute(FORMAT.delete())
    connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))


def format_1_ids(connection: Connection, key: str) -> tuple[str, ...]:
    """Returns the id at each position of a model's hours of format 1."""
    if not inspect(connection).has_table(_SERIES.name):
        return ()
    return tuple(connection.scalars(select(_SERIES.c.station_id).filter_by(model=key).order_by(_SERIES.c.position)))


def unpack_format_1(packed: bytes, weather: dict[str, float], complete: float, station_ids: Sequence[str]) -> Hour:
    """Returns the hour in a compressed array of `_PLANES` x positions x FLOWS."""
    planes = np.frombuffer(zlib.decompress(packed), "<f4").reshape(len(_PLANES), -1, len(FLOWS))
    positions = np.flatnonzero(~np.isnan(planes).all(axis=0).all(axis=1))
    cells = blank_cells(len(positions))
    for name, plane in zip(_PLANES, planes, strict=True):
        cells[name] = plane[positions]
    ids = [station_ids[position] for position in positions.tolist()]
    return Hour(ids, cells, dict(weather), complete=complete, lists_all_stations=complete > 0)
