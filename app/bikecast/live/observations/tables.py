"""The database's tables. A change here needs a new FORMAT_VERSION, and an upgrade from every older one."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT_VERSION = 1

metadata = MetaData()

FORMAT = Table("bikecast_format", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

MODELS = Table(
    "bikecast_models",
    metadata,
    Column("model", Text, primary_key=True),
    Column("revisions", JSON, nullable=False),  # of the last writes, in order
    Column("directory_revision", BigInteger, nullable=False),  # of the last write to SERIES or STATIONS
)

SERIES = Table(
    "bikecast_series",
    metadata,
    Column("model", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("station_id", Text, nullable=False),
)

STATIONS = Table(
    "bikecast_stations",
    metadata,
    Column("model", Text, primary_key=True),
    Column("station_id", Text, primary_key=True),
    Column("station", JSON, nullable=False),
)

HOURS = Table(
    "bikecast_hours",
    metadata,
    Column("model", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("counted", Boolean, nullable=False),
    Column("complete", Double, nullable=False),
    Column("weather", JSON, nullable=False),
    Column("cells", LargeBinary, nullable=False),
    Index("bikecast_hours_by_revision", "model", "revision"),
)

LEASES = Table(
    "bikecast_leases",
    metadata,
    Column("job", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Double, nullable=False),
)
