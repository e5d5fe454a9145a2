"""The fields that bikecast reads from GBFS documents, versions 1.0 to 3.0. A field that is not valid is left out."""

from datetime import UTC, datetime
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    ConfigDict,
    Field,
    OnErrorOmit,
    StringConstraints,
    with_config,
)

from bikecast.data.system import Latitude, Longitude


def _with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _named(*names: str | AliasPath) -> object:
    """Declares a field that versions or publishers name differently."""
    return Field(validation_alias=AliasChoices(*names))


def _translated(name: str) -> object:
    """Declares a text, which version 3.0 gives as `[{"text": ..., "language": ...}]`."""
    return _named(AliasPath(name, 0, "text"), name)


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Count = Annotated[int, Field(ge=0)]
Metres = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Moment = Annotated[datetime, AfterValidator(_with_zone)]
_ids_may_be_numbers = with_config(ConfigDict(coerce_numbers_to_str=True))


class Header(TypedDict, total=False):
    last_updated: OnErrorOmit[Annotated[Moment, _named("last_updated", "lastUpdatedOther")]]
    ttl: OnErrorOmit[Count]


@_ids_may_be_numbers
class FeedLink(TypedDict):
    name: str
    url: str


@_ids_may_be_numbers
class InformationRow(TypedDict):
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
    is_virtual_station: NotRequired[OnErrorOmit[bool]]
    is_charging_station: NotRequired[OnErrorOmit[bool]]


@_ids_may_be_numbers
class VehicleCount(TypedDict):
    vehicle_type_id: Text
    count: Count


@_ids_may_be_numbers
class DockCount(TypedDict):
    vehicle_type_ids: list[Text]
    count: Count


@_ids_may_be_numbers
class StatusRow(TypedDict, total=False):
    station_id: OnErrorOmit[Text]
    stationCode: OnErrorOmit[Text]
    legacy_id: OnErrorOmit[Text]
    available: Annotated[OnErrorOmit[Count], _named("num_vehicles_available", "num_bikes_available")]
    disabled: Annotated[OnErrorOmit[Count], _named("num_vehicles_disabled", "num_bikes_disabled")]
    vehicle_types_available: OnErrorOmit[list[VehicleCount]]
    num_docks_available: OnErrorOmit[int]  # a feed that subtracts bikes from docks goes below 0 at an overfull rack
    vehicle_docks_available: OnErrorOmit[list[DockCount]]
    is_installed: OnErrorOmit[bool]
    is_renting: OnErrorOmit[bool]
    is_returning: OnErrorOmit[bool]
    last_reported: OnErrorOmit[Moment]
    eightd_active_station_services: OnErrorOmit[list[Any]]  # Lyft's valets, before GBFS had a field


@_ids_may_be_numbers
class VehicleTypeRow(TypedDict):
    vehicle_type_id: Text
    form_factor: str
    propulsion_type: NotRequired[OnErrorOmit[str]]
    max_range_meters: NotRequired[OnErrorOmit[Metres]]


@_ids_may_be_numbers
class VehicleRow(TypedDict):
    """A vehicle at a station, from vehicle_status or, before 3.0, free_bike_status."""

    station_id: Text
    vehicle_type_id: NotRequired[OnErrorOmit[Text]]
    is_disabled: NotRequired[OnErrorOmit[bool]]
    is_reserved: NotRequired[OnErrorOmit[bool]]
    current_fuel_percent: NotRequired[OnErrorOmit[Annotated[float, Field(ge=0, le=1)]]]
    current_range_meters: NotRequired[OnErrorOmit[Metres]]
