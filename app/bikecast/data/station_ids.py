"""Station ids as spreadsheets damage them, and how they are restored."""

import re
from collections import defaultdict
from collections.abc import Iterable

# A pattern and its replacement, in a syntax that Python and Arrow share.
ID_REPAIRS = (
    (r'^="(.*)"$', r"\1"),
    (r"^'(\d.*)$", r"\1"),
    (r"^(\d+),(\d\d?)$", r"\1.\2"),
    (r"^(\d+)\.0$", r"\1"),
)


def clean_id(station_id: str) -> str:
    """Returns an id without what spreadsheets add: 13.0 is 13, and ="094" is 094."""
    station_id = station_id.strip()
    for pattern, replacement in ID_REPAIRS:
        station_id = re.sub(pattern, replacement, station_id)
    return station_id


def as_number(station_id: str) -> str:
    """Returns what a spreadsheet leaves of an id: 094 becomes 94, and 5379.10 becomes 5379.1."""
    found = re.fullmatch(r"0*(\d+?)(?:\.0*|(\.\d*?[1-9])0*)?", station_id)
    return found[1] + (found[2] or "") if found else station_id


def restore_ids(ids: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Maps each of `ids` to the known id that it is a damaged spelling of, or else to its cleaned self.

    An id stays apart if it is known itself, if several known ids fit, or if `ids` holds both 094 and 94.
    """
    known = set(known)
    spellings = defaultdict[str, list[str]](list)
    for station_id in known:
        spellings[as_number(station_id)].append(station_id)
    cleaned = {station_id: station_id if station_id in known else clean_id(station_id) for station_id in ids}
    present = set(cleaned.values())
    restored = {}
    for given, station_id in cleaned.items():
        fitting = spellings[as_number(station_id)]
        is_certain = len(fitting) == 1 and ("." in fitting[0] or fitting[0] not in present)
        restored[given] = fitting[0] if is_certain else station_id
    return restored
