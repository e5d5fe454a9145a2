"""The table of events. They are part of a key's directory, so every worker holds them in memory."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import JSON, Column, Connection, MetaData, Table, Text, inspect, select

from bikecast.clock import Clock
from bikecast.data.events import CLOSURE, Event
from bikecast.errors import TooLargeError
from bikecast.live.observations.request import StationRow
from bikecast.live.observations.station_ids import StationIds

MAX_EVENTS, MAX_KINDS, MAX_NAMED_STATIONS = 5_000, 50, 100_000
_LONG_AGO = 946_771_200  # 2000-01-02, which every zone's clock accepts

EVENTS = Table(
    "bikecast_events",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("event", JSON, nullable=False),  # an Event's fields
)


def read_events(connection: Connection, key: str) -> tuple[Event, ...]:
    """Returns a key's events in the order of their start."""
    if not inspect(connection).has_table(EVENTS.name):
        return ()
    documents = connection.scalars(select(EVENTS.c.event).filter_by(model=key))
    events = (Event(**fields | {"stations": fields["stations"] and tuple(fields["stations"])}) for fields in documents)
    return tuple(sorted(events, key=lambda event: (event.start, event.id)))


def event_row(event: Event) -> dict[str, Any]:
    return {"id": event.id, "event": asdict(event)}


def closures_until_opening(rows: Sequence[StationRow], ids: StationIds, clock: Clock) -> list[Event]:
    """Returns, for each announced station that says when it `opens`, a closure until then."""
    closures = []
    for number, row in enumerate(rows):
        if row.opens is not None:
            (own_id,) = ids.own_ids([row.station_id])
            until = max(round(clock.seconds(row.opens, f"stations.{number}.opens")), _LONG_AGO + 1)
            closures.append(Event(f"opening-{own_id.replace('/', '-')}", CLOSURE, _LONG_AGO, until, (own_id,)))
    return closures


def check_limits(events: Collection[Event]) -> None:
    """Raises if a model may not hold all of these events."""
    for what, count, limit in (
        ("events", len(events), MAX_EVENTS),
        ("kinds of event", len({event.kind for event in events}), MAX_KINDS),
        ("station ids in all of its events", sum(len(event.stations or ()) for event in events), MAX_NAMED_STATIONS),
    ):
        if count > limit:
            raise TooLargeError(f"a model holds at most {limit:,} {what}; delete some events first")
