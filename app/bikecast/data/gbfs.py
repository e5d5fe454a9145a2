"""Reads GBFS documents, versions 1.0 to 3.0. One bad station or field never fails a document."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, OnErrorOmit, TypeAdapter, ValidationError

from bikecast.data import gbfs_vehicles
from bikecast.data.gbfs_rows import FeedLink, Header, InformationRow, StatusRow, VehicleRow, VehicleTypeRow
from bikecast.data.gbfs_status import Position, StationStatus, SystemStatus
from bikecast.data.gbfs_vehicles import ParkedVehicles
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError

Document = Mapping[str, Any]

# What trip files call a station, where that is not its GBFS id: Lyft's, Velib's, and Lyft's earlier ones.
ALIAS_FIELDS = ("short_name", "stationCode", "legacy_id", "external_id")

_HEADER = TypeAdapter(Header)
_LINKS = TypeAdapter(list[OnErrorOmit[FeedLink]])
_INFORMATION = TypeAdapter(list[OnErrorOmit[InformationRow]])
_STATUS = TypeAdapter(list[Annotated[StatusRow, BeforeValidator(lambda row: row if isinstance(row, dict) else {})]])
_VEHICLE_TYPES = TypeAdapter(list[OnErrorOmit[VehicleTypeRow]])
_VEHICLES = TypeAdapter(list[OnErrorOmit[VehicleRow]])


def read_header(document: Document) -> Header:
    """Returns a document's `last_updated` and `ttl`, where it has them."""
    return _HEADER.validate_python(document)


def read_feed_urls(document: Document) -> dict[str, str]:
    """Returns the URLs in gbfs.json by feed name. Before 3.0 they are listed by language, and any language will do."""
    data = document.get("data")
    if isinstance(data, dict) and data and "feeds" not in data:
        document = {"data": next(iter(data.values()))}
    return {link["name"]: link["url"] for link in _rows(document, "gbfs.json", "feeds", _LINKS)}


def read_timezone(document: Document) -> str | None:
    """Returns the zone that a system_information document states."""
    data = document.get("data")
    zone = data.get("timezone") if isinstance(data, dict) else None
    return zone if isinstance(zone, str) else None


def read_stations(document: Document) -> list[Station]:
    """Returns the stations of a station_information document, under their GBFS ids, with their other ids as aliases."""
    rows = _information(document)
    aliases = {station_id: dict.fromkeys(_other_ids(row).values()) for station_id, row in rows.items()}
    uses = Counter(alias for names in aliases.values() for alias in names)
    stations = []
    for station_id, row in rows.items():
        latitude, longitude = _position(row) or (None, None)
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


def read_status(
    station_status: Document,
    station_information: Document | None = None,
    vehicle_types: Document | None = None,
    vehicle_status: Document | None = None,
) -> SystemStatus:
    """Joins a station_status document with the others. `vehicle_status` may also be a free_bike_status."""
    information = {} if station_information is None else _information(station_information)
    types = [] if vehicle_types is None else read_vehicle_types(vehicle_types)
    vehicles = [] if vehicle_status is None else read_vehicles(vehicle_status)
    parked, other_types = gbfs_vehicles.by_station(vehicles, types), gbfs_vehicles.other_types(types)
    stations, unreadable = [], []
    for number, row in enumerate(_rows(station_status, "station_status", "stations", _STATUS)):
        if station_id := row.get("station_id"):
            about = information.get(station_id, {"station_id": station_id})
            stations.append(_station_status(row, about, parked.get(station_id, ParkedVehicles()), other_types))
        else:
            unreadable.append(f"data.stations[{number}]")
    return SystemStatus(stations, read_header(station_status).get("last_updated"), unreadable)


def read_vehicle_types(document: Document) -> list[VehicleTypeRow]:
    """Returns the rows of a vehicle_types document."""
    return _rows(document, "vehicle_types", "vehicle_types", _VEHICLE_TYPES)


def read_vehicles(document: Document) -> list[VehicleRow]:
    """Returns the vehicles that stand at a station, from a vehicle_status or a free_bike_status document."""
    data = document.get("data")
    key = "bikes" if isinstance(data, dict) and "bikes" in data else "vehicles"
    return _rows(document, "vehicle_status", key, _VEHICLES)


def _station_status(
    row: StatusRow, about: InformationRow, parked: ParkedVehicles, other_types: set[str]
) -> StationStatus:
    bikes = _available_bikes(row, other_types)
    broken = max(parked.broken_bikes, row.get("disabled", 0) - parked.disabled_others - parked.flat_disabled)
    flat = 0
    if not about.get("is_charging_station"):  # there a battery needs no van
        flat_on_offer = min(parked.flat_on_offer, bikes or 0)
        flat = parked.flat_disabled + flat_on_offer
        if bikes:
            bikes -= flat_on_offer
    return StationStatus(
        station_id=row["station_id"],
        ids={"station_id": row["station_id"]} | _other_ids(row) | _other_ids(about),
        name=about.get("name"),
        position=_position(about),
        bikes=bikes,
        broken=broken,
        flat=flat,
        free_docks=_free_docks(row, about, other_types),
        installed=row.get("is_installed", True),
        renting=row.get("is_renting", True),
        returning=row.get("is_returning", True),
        valet=bool(about.get("is_valet_station") or row.get("eightd_active_station_services")),
        virtual=about.get("is_virtual_station", False),
        reported=row.get("last_reported"),
    )


def _available_bikes(row: StatusRow, other_types: set[str]) -> int | None:
    available, by_type = row.get("available"), row.get("vehicle_types_available")
    if not (other_types and by_type and available):
        return available
    # Some feeds count scooters among the bikes and some do not.
    return min(available, sum(kind["count"] for kind in by_type if kind["vehicle_type_id"] not in other_types))


def _free_docks(row: StatusRow, about: InformationRow, other_types: set[str]) -> int | None:
    """Returns the free places that take a bike, or None for a station with no limit."""
    free, by_type = row.get("num_docks_available"), row.get("vehicle_docks_available")
    if by_type:
        for_bikes = sum(
            docks["count"]
            for docks in by_type
            if not docks["vehicle_type_ids"] or not other_types.issuperset(docks["vehicle_type_ids"])
        )
        # The total is the bound, since some feeds list a dock once for each type that it takes.
        free = for_bikes if free is None else min(free, for_bikes)
    # A virtual station has no docks, so its 0 does not say that it is full.
    if free is None or (about.get("is_virtual_station") and row.get("num_docks_available", free) <= 0):
        if not (capacity := about.get("capacity")):
            return None
        free = capacity - row.get("available", 0) - row.get("disabled", 0)
    return max(free, 0)


def _information(document: Document) -> dict[str, InformationRow]:
    return {row["station_id"]: row for row in _rows(document, "station_information", "stations", _INFORMATION)}


def _other_ids(row: Document) -> dict[str, str]:
    """Returns a station's other ids, by the field that holds them."""
    return {field: row[field] for field in ALIAS_FIELDS if field in row}


def _position(row: InformationRow) -> Position | None:
    """Returns a station's position. Feeds put one that has no place at 0, 0."""
    if "lat" in row and "lon" in row and (row["lat"] or row["lon"]):
        return row["lat"], row["lon"]
    return None


def _rows[Row](document: Document, name: str, key: str, adapter: TypeAdapter[list[Row]]) -> list[Row]:
    try:
        return adapter.validate_python(document["data"][key])
    except KeyError, TypeError, ValidationError:
        raise InvalidInputError(f"not a GBFS {name} document: it has no list at data.{key}", name) from None
