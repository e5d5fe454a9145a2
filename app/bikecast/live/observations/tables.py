"""The database's tables. A change here needs a new FORMAT_VERSION, and a step in migration.py.

The `model` column holds a key: a model's name, followed by `#2`, `#3` and so on for further bike systems that the name
was trained on.
"""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

FORMAT_VERSION = 3

metadata = MetaData()

FORMAT = Table("bikecast_format", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

MODELS = Table(
    "bikecast_models",
    metadata,
    Column("model", Text, primary_key=True),
    Column("revisions", JSON, nullable=False),  # of the last writes, in order
    Column("directory_revision", BigInteger, nullable=False),  # of the last write to SYSTEMS or STATIONS
)

SYSTEMS = Table(
    "bikecast_systems",
    metadata,
    Column("model", Text, primary_key=True),
    Column("system", JSON, nullable=False),  # a SystemLabel
)

STATIONS = Table(
    "bikecast_stations",
    metadata,
    Column("model", Text, primary_key=True),
    Column("station_id", Text, primary_key=True),
    Column("station", JSON, nullable=False),  # a Station's fields, and `announced_at`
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
    Column("cells", LargeBinary, nullable=False),  # from Hour.pack
    Index("bikecast_hours_by_revision", "model", "revision"),
)

LEASES = Table(
    "bikecast_leases",
    metadata,
    Column("job", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Double, nullable=False),
)

# Recent trips, kept only so that one that is sent again is not counted again. Moments are Unix seconds.
TRIPS = Table(
    "bikecast_trips",
    metadata,
    Column("model", Text, primary_key=True),
    Column("trip", BigInteger, primary_key=True),  # a hash of its id
    Column("started", BigInteger, nullable=False),
    Column("ended", BigInteger),
    Column("origin", Text),  # null if no departure counts
    Column("destination", Text),  # null if no arrival counts
    Column("last_moment", BigInteger, nullable=False),
    Column("received", BigInteger, nullable=False),
    Index("bikecast_trips_by_last_moment", "model", "last_moment", "received"),
)

TRIP_PROGRESS = Table(
    "bikecast_trip_progress",
    metadata,
    Column("model", Text, primary_key=True),
    Column("progress", JSON, nullable=False),  # a Progress
)

# Recent samples of the stock, kept so that counts can be inferred anew when another comes.
STOCK_HOURS = Table(
    "bikecast_stock_hours",
    metadata,
    Column("model", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("received", BigInteger, nullable=False),
    Column("stock", LargeBinary, nullable=False),  # from StockHour.pack
)

# Hours in which trips began that are counted, but no longer in TRIPS.
CLOSED_HOURS = Table(
    "bikecast_closed_hours",
    metadata,
    Column("model", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),
)
