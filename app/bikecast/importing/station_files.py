"""A list of stations, from GBFS or a table, and its match to the stations in the counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from bikecast.data.folder_tables import STATION_RANGES, split_aliases
from bikecast.data.station_ids import as_number
from bikecast.data.system import Station
from bikecast.errors import InvalidInputError
from bikecast.importing.tables.cells import filled, flags, identifiers, text
from bikecast.importing.tables.columns import Choices, ColumnRoles, unknown_layout
from bikecast.importing.tables.files import Files
from bikecast.importing.tables.headers import words
from bikecast.importing.tables.table import Table

STATION_ROLES = tuple(Station.model_fields)
NEARBY_METRES = 300  # a station may move round the corner, and a bike's position is rough
SAME_SPOT_METRES = 30
METRES_A_DEGREE = 111_200


def metres_apart(one: Station, other: Station) -> float:
    """Returns the distance. If either has no position it is NaN, which is neither near nor far."""
    if one.latitude is None or one.longitude is None or other.latitude is None or other.longitude is None:
        return math.nan
    east = (one.longitude - other.longitude) * math.cos(math.radians(one.latitude))
    return METRES_A_DEGREE * math.hypot(one.latitude - other.latitude, east)


@lru_cache(2**14)
def plain_name(name: str | None) -> str:
    return " ".join(word for word in words((name or "").lower()) if word != "and")


def station_columns(table: Table, choices: Choices) -> ColumnRoles:
    columns = ColumnRoles(table, STATION_ROLES, {"station_id": "station_id"} | dict(choices))
    about = ("station", "place")
    columns.find("latitude", lambda it: it.has("latitude") and not it.side)
    columns.find("longitude", lambda it: it.has("longitude") and not it.side)
    columns.find("capacity", lambda it: it.has("capacity") and not it.unknown, columns.holds_numbers)
    columns.find("capacity", lambda it: it.has("capacity") and it.only("capacity"), columns.is_blank)
    columns.find("aliases", lambda it: it.has("aliases"))
    columns.find("station_id", lambda it: it.has("id") and it.has(*about) and it.only("id", "number", *about))
    columns.find("station_id", lambda it: it.has("number") and it.has(*about) and it.only("number", *about))
    # Data portals add a row number called _id.
    columns.find(
        "station_id", lambda it: it.has("id", "number") and it.only("id", "number"), lambda header: header[0] != "_"
    )
    columns.find_meaning("name", "name", beside=about)
    columns.find_meaning("station_id", "station", beside=about, holds=lambda header: not columns.holds(header, " "))
    columns.find_meaning("name", "station", beside=about)
    columns.find("name", lambda it: it.has("name"))
    return columns


def is_station_list(columns: ColumnRoles) -> bool:
    key = columns.get("station_id") or columns.get("name")
    if key is None or not columns.keys() & {"latitude", "capacity"}:
        return False
    keys = columns.table.sample[key].drop_null()
    return len(keys.unique()) > 0.8 * len(keys)


def read_stations(path: Path) -> list[Station]:
    """Reads a list of stations: GBFS's station_information, or a table."""
    with Files() as files:
        return read_station_table(station_columns(station_table(path, files), {}))


def station_table(path: Path, files: Files) -> Table:
    """Returns the table of a file, or of a saved GBFS feed, that the user has named as a list of stations."""
    tables = files.tables(path := path / "station_information.json" if path.is_dir() else path)
    if all(table.is_empty for table in tables):
        raise InvalidInputError(f"{path} names and places no station; give a table or GBFS's station_information")
    return files.main_table(path, tables)


def read_station_table(columns: ColumnRoles) -> list[Station]:
    key = columns.get("station_id") or columns.get("name")
    if key is None:
        raise unknown_layout(columns.table, "a list of stations", ["station_id"], STATION_ROLES)
    if len(columns.keys() & {"latitude", "longitude"}) == 1:
        raise unknown_layout(columns.table, "a position", ["latitude", "longitude"], STATION_ROLES)
    rows = columns.table.whole(list(columns.values()))
    details = [filled(rows[header]) for header in columns.values()]
    is_remark = (
        (sum(details) == 1) & (len(details) > 1) & flags(pc.match_substring_regex(text(rows[key]), r"\s|^(?i)total"))
    )
    used = filled(rows[key]) & ~flags(pc.equal(text(rows[key]), key)) & ~is_remark
    found = {"station_id": identifiers(rows[key]).to_pylist()}
    if "name" in columns:
        found["name"] = text(rows[columns["name"]]).to_pylist()
    for role, (low, high) in STATION_RANGES.items():
        if header := columns.get(role):
            values = rows.numbers(header, used)
            rows.refuse(header, used & ((values < low) | (values > high)), f"is not a {role} from {low} to {high}")
            rows.refuse(header, used & (values % 1 > 0) & (role == "capacity"), "is not a whole number")
            found[role] = [None if np.isnan(value) else value for value in values.tolist()]
    if "aliases" in columns:
        found["aliases"] = [split_aliases(cell or "") for cell in text(rows[columns["aliases"]]).to_pylist()]
    stations: dict[str, Station] = {}
    for row in np.flatnonzero(used).tolist():
        fields = {role: values[row] for role, values in found.items()}
        if not (fields.get("latitude") or fields.get("longitude")):  # 0, 0 stands for no place
            fields |= {"latitude": None, "longitude": None}
        stations[fields["station_id"]] = Station(**fields)  # lists that keep a station's past put the present last
    return list(stations.values())


def match_stations(seen: Sequence[Station], listed: Sequence[Station]) -> dict[str, Station]:
    """Returns the listed station for each seen id that has one. The surest kind of evidence goes first."""
    if not listed:
        return {}
    by_id, by_number, by_name = (defaultdict[str, list[Station]](list) for _ in range(3))
    for station in listed:
        by_name[plain_name(station.name)].append(station)
        for known_as in (station.station_id, *station.aliases):
            by_id[known_as].append(station)
            by_number[as_number(known_as)].append(station)

    def with_its_id(station: Station) -> list[Station]:
        return [other for known_as in (station.station_id, *station.aliases) for other in by_id[known_as]]

    def with_its_name(station: Station) -> list[Station]:
        named = by_name[plain_name(station.name) if station.name else " ".join(words(station.station_id.lower()))]
        return [other for other in named if other.name and not metres_apart(station, other) > NEARBY_METRES]

    def fits(station: Station, other: Station) -> bool:
        """Two numberings may share a number."""
        return not metres_apart(station, other) > 3 * NEARBY_METRES and not (station.name and with_its_name(station))

    def by_id_and_name(station: Station) -> list[Station]:
        name = plain_name(station.name)
        return [other for other in with_its_id(station) if station.name and plain_name(other.name) == name]

    def by_own_id(station: Station) -> list[Station]:
        return [other for other in by_any_id(station) if other.station_id == station.station_id]

    def by_any_id(station: Station) -> list[Station]:
        return [other for other in with_its_id(station) if fits(station, other)]

    def by_damaged_id(station: Station) -> list[Station]:
        return [other for other in by_number[as_number(station.station_id)] if fits(station, other)]

    def by_position(station: Station) -> list[Station]:
        return [other for other in listed if station.latitude and metres_apart(station, other) < SAME_SPOT_METRES]

    matches: dict[str, Station] = {}
    taken: set[str] = set()
    for candidates in (by_id_and_name, by_own_id, by_any_id, by_damaged_id, with_its_name, by_position):
        found = {}
        for station in seen:
            if station.station_id not in matches:
                free = {other.station_id: other for other in candidates(station) if other.station_id not in taken}
                found[station.station_id] = list(free.values())
        claims = Counter(others[0].station_id for others in found.values() if len(others) == 1)
        for station_id, others in found.items():
            if len(others) == 1 and claims[others[0].station_id] == 1:
                matches[station_id] = others[0]
                taken.add(others[0].station_id)
    return matches


def with_earlier_facts(seen: Sequence[Station], before: dict[str, Station]) -> list[Station]:
    """Returns the stations with the aliases that they had before, and with any fact that is missing now."""
    stations = []
    for station in seen:
        old = before.get(station.station_id, station)
        facts = old.model_dump() | station.model_dump(exclude_none=True)
        stations.append(Station(**facts | {"aliases": tuple(dict.fromkeys((*station.aliases, *old.aliases)))}))
    return stations


def enriched(seen: Sequence[Station], matches: dict[str, Station]) -> tuple[Station, ...]:
    """Returns the stations with their listed facts. They keep their ids; a list's become aliases, unless shared."""
    merged = []
    for station in seen:
        other = matches.get(station.station_id, station)
        facts = other.model_dump(exclude={"station_id", "aliases"}, exclude_none=True)
        own_id = () if other.station_id == other.name else (other.station_id,)
        merged.append((station, facts, dict.fromkeys((*station.aliases, *own_id, *other.aliases))))
    uses = Counter(known_as for station, _, aliases in merged for known_as in {station.station_id, *aliases})
    return tuple(
        station.model_copy(
            update=facts | {"aliases": tuple(a for a in aliases if uses[a] == 1 and a != station.station_id)}
        )
        for station, facts, aliases in merged
    )
