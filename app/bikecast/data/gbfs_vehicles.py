"""Tells bikes from scooters, and flat batteries from broken bikes, by GBFS's vehicle types and vehicles."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bikecast.data.gbfs_rows import VehicleRow, VehicleTypeRow

BICYCLES = ("bicycle", "cargo_bicycle")
FLAT_CHARGE = 0.15
FLAT_RANGE_METRES = 5_000  # where the feed does not say how far a full battery goes


@dataclass
class ParkedVehicles:
    """What the list of vehicles says of one station."""

    broken_bikes: int = 0
    flat_disabled: int = 0
    flat_on_offer: int = 0
    """Bikes with a flat battery that the station's status still counts as available."""
    disabled_others: int = 0
    """Scooters and the like, which the station's status counts among its disabled vehicles."""


def other_types(types: Sequence[VehicleTypeRow]) -> set[str]:
    """Returns the ids of the vehicle types that are not bicycles."""
    return {kind["vehicle_type_id"] for kind in types if kind["form_factor"] not in BICYCLES}


def by_station(vehicles: Sequence[VehicleRow], types: Sequence[VehicleTypeRow]) -> Mapping[str, ParkedVehicles]:
    """Counts the vehicles that cannot be ridden, by GBFS station id."""
    others, powered = other_types(types), _powered_types(vehicles, types)
    full_ranges = {kind["vehicle_type_id"]: kind.get("max_range_meters") for kind in types}
    stations: dict[str, ParkedVehicles] = defaultdict(ParkedVehicles)
    for vehicle in vehicles:
        parked = stations[vehicle["station_id"]]
        kind, disabled = vehicle.get("vehicle_type_id", ""), vehicle.get("is_disabled", False)
        if kind in others:
            parked.disabled_others += disabled
        elif kind not in powered or not _is_flat(vehicle, full_ranges.get(kind)):
            parked.broken_bikes += disabled
        elif disabled:
            parked.flat_disabled += 1
        elif not vehicle.get("is_reserved"):
            parked.flat_on_offer += 1
    return stations


def _powered_types(vehicles: Sequence[VehicleRow], types: Sequence[VehicleTypeRow]) -> set[str]:
    """Returns the types that have a battery. Feeds may give a pedal bike a charge of 0, so 0 alone proves nothing."""
    charged = {
        vehicle.get("vehicle_type_id", "")
        for vehicle in vehicles
        if vehicle.get("current_fuel_percent") or vehicle.get("current_range_meters")
    }
    declared = {kind["vehicle_type_id"]: kind["propulsion_type"] for kind in types if "propulsion_type" in kind}
    return (charged - declared.keys()) | {kind for kind, propulsion in declared.items() if propulsion != "human"}


def _is_flat(vehicle: VehicleRow, full_range: float | None) -> bool:
    if "current_fuel_percent" in vehicle:
        return vehicle["current_fuel_percent"] < FLAT_CHARGE
    if "current_range_meters" in vehicle:
        return vehicle["current_range_meters"] < (FLAT_CHARGE * full_range if full_range else FLAT_RANGE_METRES)
    return False
