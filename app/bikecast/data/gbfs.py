"""GBFS documents, versions 1.0 to 3.0. One bad station or field never fails a document."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, NotRequired, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BeforeValidator,
    ConfigDict,
    Field,
    OnErrorOmit,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import TypedDict

from bikecast.data.system import Latitude, Longitude, Station
from bikecast.errors import InvalidInputError

Document = Mapping[str, Any]
Row = TypeVar("Row")

# What trip files call a station, where that is not its GBFS id: Lyft's, Velib's, and Lyft's earlier ones.
ALIAS_FIELDS = ("short_name", "stationCode", "legacy_id", "external_id")
BICYCLES = ("bicycle", "cargo_bicycle")


def _with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _translated(name: str) -> object:
    """Version 3.0 gives texts as `[{"text": ..., "language": ...}]`."""
    return Field(validation_alias=AliasChoices(AliasPath(name, 0, "text"), name))


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Count = Annotated[int, Field(ge=0)]
Moment = Annotated[datetime, AfterValidator(_with_zone)]
_as_published = with_config(ConfigDict(coerce_numbers_to_str=True))


class Header(TypedDict, total=False):
    last_updated: OnErrorOmit[
        Annotated[Moment, Field(validation_alias=AliasChoices("last_updated", "lastUpdatedOther"))]
    ]
    ttl: OnErrorOmit[Count]


@_as_published
class StationInformation(TypedDict):
    station_id: Text
    name: NotRequired[Annotated[OnErrorOmit[Text], _translated("name")]]
    short_name: NotRequired[Annotated[OnErrorOmit[Text], _translated("short_name")]]
    stationCode: NotRequired[OnErrorOmit[Text]]
    legacy_id: NotRequired[OnErrorOmit[Text]]
    external_id: NotRequired[OnErrorOmit[Text]]
    lat: NotRequired[OnErrorOmit[Latitude]]
    lon: NotRequired[OnErrorOmit[Longitude]]
    capacity: NotRequired[OnErrorOmit[Count]]
    is_valet_station: NotRequired[OnErrorOmit[bool]]


@_as_published
class VehicleCount(TypedDict):
    vehicle_type_id: Text
    count: Count


@_as_published
class StationStatus(TypedDict):
    station_id: NotRequired[OnErrorOmit[Text]]
    stationCode: NotRequired[OnErrorOmit[Text]]
    legacy_id: NotRequired[OnErrorOmit[Text]]
    vehicles: NotRequired[
        Annotated[
            OnErrorOmit[Count], Field(validation_alias=AliasChoices("num_vehicles_available", "num_bikes_available"))
        ]
    ]
    vehicle_types_available: NotRequired[OnErrorOmit[list[VehicleCount]]]
    num_docks_available: NotRequired[OnErrorOmit[Count]]
    is_installed: NotRequired[OnErrorOmit[bool]]
    is_renting: NotRequired[OnErrorOmit[bool]]
    is_returning: NotRequired[OnErrorOmit[bool]]
    last_reported: NotRequired[OnErrorOmit[Moment]]
    eightd_active_station_services: NotRequired[OnErrorOmit[list[Any]]]  # Lyft's valets, before GBFS had a field


@_as_published
class VehicleType(TypedDict):
    vehicle_type_id: Text
    form_factor: str


@_as_published
class FeedLink(TypedDict):
    name: str
    url: str


_HEADER = TypeAdapter(Header)
_INFORMATION = TypeAdapter(list[OnErrorOmit[StationInformation]])
_STATUS = TypeAdapter(list[Annotated[StationStatus, BeforeValidator(lambda row: row if isinstance(row, dict) else {})]])
_VEHICLE_TYPES = TypeAdapter(list[OnErrorOmit[VehicleType]])
_LINKS = TypeAdapter(list[OnErrorOmit[FeedLink]])


class Report(NamedTuple):
    """One station's status, joined with its information."""

    station_id: str
    ids: dict[str, str]
    """Every id that it has, by the field that holds it."""
    name: str | None
    position: tuple[float, float] | None
    bikes: int | None
    free_docks: int | None
    renting: bool
    returning: bool
    valet: bool
    reported: datetime | None


class Snapshot(NamedTuple):
    reports: list[Report]
    updated: datetime | None
    unreadable: list[str]
    """Where the entries that have no id are."""


def read_snapshot(
    status: Document, information: Document | None = None, vehicle_types: Document | None = None
) -> Snapshot:
    about = {row["station_id"]: row for row in read_information(information)} if information is not None else {}
    others = read_other_vehicle_types(vehicle_types) if vehicle_types is not None else set()
    rows = _rows(status, "station_status", "stations", _STATUS)
    reports = [_report(row, about.get(row["station_id"], {}), others) for row in rows if "station_id" in row]
    latest = max(filter(None, (report.reported for report in reports)), default=None)
    unreadable = [f"data.stations[{number}]" for number, row in enumerate(rows) if "station_id" not in row]
    return Snapshot(reports, read_header(status).get("last_updated", latest), unreadable)


def _report(row: Document, about: Document, other_types: set[str]) -> Report:
    bikes, by_type = row.get("vehicles"), row.get("vehicle_types_available")
    if other_types and by_type and bikes:
        # Some feeds count scooters among the bikes and some do not.
        bikes = min(bikes, sum(kind["count"] for kind in by_type if kind["vehicle_type_id"] not in other_types))
    installed = row.get("is_installed", True)
    return Report(
        station_id=row["station_id"],
        ids={"station_id": row["station_id"]} | other_ids(row) | other_ids(about),
        name=about.get("name"),
        position=position(about),
        bikes=bikes,
        free_docks=row.get("num_docks_available"),
        renting=installed and row.get("is_renting", True),
        returning=installed and row.get("is_returning", True),
        valet=bool(about.get("is_valet_station") or row.get("eightd_active_station_services")),
        reported=row.get("last_reported"),
    )


def read_header(document: Document) -> Header:
    return _HEADER.validate_python(document)


def read_information(document: Document) -> list[StationInformation]:
    return _rows(document, "station_information", "stations", _INFORMATION)


def read_other_vehicle_types(document: Document) -> set[str]:
    """The ids in a vehicle_types document that are not bicycles."""
    types = _rows(document, "vehicle_types", "vehicle_types", _VEHICLE_TYPES)
    return {kind["vehicle_type_id"] for kind in types if kind["form_factor"] not in BICYCLES}


def read_feed_urls(document: Document) -> dict[str, str]:
    """The URLs in gbfs.json by feed name. Before 3.0 they are listed by language, and any language will do."""
    data = document.get("data")
    if isinstance(data, dict) and data and "feeds" not in data:
        document = {"data": next(iter(data.values()))}
    return {link["name"]: link["url"] for link in _rows(document, "gbfs.json", "feeds", _LINKS)}


def read_stations(document: Document) -> list[Station]:
    """The stations of a station_information document, under their GBFS ids, with their other ids as aliases."""
    rows = {row["station_id"]: row for row in read_information(document)}
    aliases = {station_id: dict.fromkeys(other_ids(row).values()) for station_id, row in rows.items()}
    uses = Counter(alias for names in aliases.values() for alias in names)
    stations = []
    for station_id, row in rows.items():
        latitude, longitude = position(row) or (None, None)
        stations.append(
            Station(
                station_id=station_id,
                name=row.get("name"),
                latitude=latitude,
                longitude=longitude,
                capacity=row.get("capacity"),
                aliases=tuple(alias for alias in aliases[station_id] if uses[alias] == 1 and alias != station_id),
            )
        )
    return stations


def other_ids(row: Document) -> dict[str, str]:
    """A station's other ids, by the field that holds them."""
    return {field: row[field] for field in ALIAS_FIELDS if field in row}


def position(row: Document) -> tuple[float, float] | None:
    """Latitude and longitude. Feeds put a station that has no place at 0, 0."""
    if "lat" in row and "lon" in row and (row["lat"] or row["lon"]):
        return row["lat"], row["lon"]
    return None


def _rows(document: Document, name: str, key: str, adapter: TypeAdapter[list[Row]]) -> list[Row]:
    try:
        return adapter.validate_python(document["data"][key])
    except (KeyError, TypeError, ValidationError):
        raise InvalidInputError(f"not a GBFS {name} document: it has no list at data.{key}", name) from None
