"""JSON and JSON Lines, laid out as the rows of a CSV file."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any

from bikecast.data import gbfs
from bikecast.errors import InvalidInputError, TooLargeError

MAX_DOCUMENT_BYTES = 2**30
_WRAPPERS = ("properties", "fields", "attributes")  # GeoJSON and open data portals put a record's values under these
_ABOUT_THE_PLACE = ("latitude", "longitude", "utc_offset_seconds")


def is_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]', head))


def json_rows(name: str, head: str, lines: IO[str]) -> Iterator[Sequence[object]]:
    """Yields a header and a row for each record: of JSON Lines, of a document's list, of GBFS or of Open-Meteo."""
    if re.match(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", head):
        yield from _record_rows(partial(_parse_lines, name, lines))
        return
    content = lines.read(MAX_DOCUMENT_BYTES)
    if len(content) >= MAX_DOCUMENT_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of 1 GB for JSON; split it, or use JSON Lines")
    document = _parse(name, content)
    if isinstance(document, list) and len(document) == 1:
        document = document[0]
    if isinstance(document, dict) and document.keys() & {"hourly", "daily", "utc_offset_seconds"}:
        yield from _open_meteo_rows(name, document)
    elif isinstance(document, dict) and isinstance(document.get("data"), dict) and "stations" in document["data"]:
        stations = [station for station in gbfs.read_stations(document) if station.name or station.latitude]
        yield from _record_rows(lambda: (one.model_dump() | {"aliases": "|".join(one.aliases)} for one in stations))
    elif not (isinstance(document, dict) and document.keys() >= {"data", "ttl"}):  # GBFS's other documents
        records: list[Any] = max(_lists_of_records(document), key=len, default=[document])
        yield from _record_rows(lambda: records)


def _parse(name: str, content: str) -> Any:
    try:
        return json.loads(content.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{name} is not valid JSON: {error}") from None


def _parse_lines(name: str, lines: IO[str]) -> Iterator[Any]:
    lines.seek(0)
    return (_parse(f"{name}, line {number},", line) for number, line in enumerate(lines, 1) if line.strip())


def _lists_of_records(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield value
    elif isinstance(value, dict):
        for inner in value.values():
            yield from _lists_of_records(inner)


def _record_rows(records: Callable[[], Iterable[Any]]) -> Iterator[Sequence[object]]:
    """Goes through the records twice, because even the last may bring a new field."""
    headers = list(dict.fromkeys(chain.from_iterable(map(_flattened, records()))))
    yield headers
    for record in map(_flattened, records()):
        yield list(map(record.get, headers))


def _flattened(record: Any, path: str = "") -> dict[str, object]:
    """Returns each plain value under a header such as `start.station.id`. Lists, such as a track, are left out."""
    flat: dict[str, object] = {}
    for key, value in record.items() if isinstance(record, dict) else ():
        # MongoDB writes {"$date": ...}
        header = (path if key[:1] == "$" else f"{path}.{key}") if path else key
        if isinstance(value, dict):
            flat |= _flattened(value, "" if header in _WRAPPERS else header)
        elif not isinstance(value, list):
            flat[header] = value
    return flat


def _open_meteo_rows(name: str, reply: dict[str, Any]) -> list[Sequence[object]]:
    """Returns the reply laid out as Open-Meteo's own CSV."""
    try:
        units = reply.get("hourly_units", {}) | {"time": ""}
        headers = [f"{key} {units.get(key, '')}" for key in reply["hourly"]]
        hours = list(zip(*reply["hourly"].values(), strict=True))
    except AttributeError, KeyError, TypeError, ValueError:
        cause = "it needs lists of one length under 'hourly'"
        raise InvalidInputError(f"{name} is not an Open-Meteo reply for one place: {cause}") from None
    return [_ABOUT_THE_PLACE, [reply.get(key) for key in _ABOUT_THE_PLACE], [], headers, *hours]
