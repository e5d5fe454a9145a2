"""The options of an import, and what their text means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from pathlib import Path

from bikecast.clock import Clock
from bikecast.errors import InvalidInputError
from bikecast.importing.tables.times import DateOrder

_SHORT_ROLES = {
    "start": "start_time",
    "end": "end_time",
    "station": "station_id",
    "start_station": "start_station_id",
    "end_station": "end_station_id",
}


@dataclass(frozen=True)
class Options:
    """Those of `bikecast import`; docs/data.md describes each."""

    timezone: str | None = None
    holidays: str | None = None
    weather: Sequence[Path] = ()
    weather_timezone: str | None = None
    stations: Sequence[Path] = ()
    date_order: DateOrder | None = None
    columns: Sequence[str] = ()
    units: Sequence[str] = ()
    encoding: str | None = None
    input_timezone: str | None = None
    whole_system: bool = False
    append: bool = False
    replace: bool = False


def parse_roles(option: str, values: Iterable[str], roles: Sequence[str]) -> list[tuple[str, str]]:
    """Splits each ROLE=VALUE of an option such as `--column`."""
    pairs = []
    for value in values:
        role, equals, said = (part.strip() for part in value.partition("="))
        role = _SHORT_ROLES.get(role.lower(), role.lower())
        if role not in roles or not equals:
            form = "ROLE=UNIT" if option == "--unit" else "ROLE=HEADER"
            raise InvalidInputError(f"{option} {value!r} is not {form}. Roles: {', '.join(roles)}")
        pairs.append((role, said))
    return pairs


def parse_zone(name: str) -> tzinfo:
    """Returns a named zone, or the fixed offset of a name such as -06:00, UTC-6 or GMT+5:30."""
    found = re.fullmatch(r"(?:UTC|GMT)?(?:([-+])(1[0-4]|0?\d)(?::?([0-5]\d))?)?", name.strip().upper())
    if not found:
        return Clock(name).zone
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-offset if found[1] == "-" else offset)
