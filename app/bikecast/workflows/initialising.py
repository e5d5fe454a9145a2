"""`bikecast.init`."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from pydantic import ValidationError

from bikecast.clock import HOUR_SECONDS, Clock
from bikecast.data.days_off import days_off, why_region_is_needed
from bikecast.data.gbfs import read_stations as read_information
from bikecast.data.gbfs import read_timezone
from bikecast.data.identity import Identity, why_different
from bikecast.data.system import Station, System
from bikecast.errors import BikecastError, InvalidInputError, UnavailableError
from bikecast.importing import read_stations
from bikecast.importing.report import some_of
from bikecast.live.feed_address import FeedAddress, remember_feed, with_set_headers
from bikecast.live.gbfs_feed import Feed, FeedTimeouts
from bikecast.live.observations.batch import check_station_count
from bikecast.settings import Settings
from bikecast.store.store import Store, check_name
from bikecast.training.demand.train import initialise
from bikecast.workflows.sources import Location, Source, as_files

_FETCH_SECONDS = 30
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile(r"[!-~]([ -~]*[!-~])?")
_MOST_HOURS_FROM_THE_SUN = 3.5  # western China and Spain in summer are just within this


@dataclass(frozen=True, repr=False)
class InitResult:
    """A new model, whose one version has seen no counts."""

    name: str
    version: str
    folder: Path
    stations: int
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n".join([*self.warnings, f"{self.name} version {self.version} has {self.stations:,} stations"])


def init(
    name: str,
    *,
    timezone: str,
    holidays: str | None = None,
    gbfs: str | None = None,
    headers: Mapping[str, str] | None = None,
    stations: Source | None = None,
    store: Location | None = None,
) -> InitResult:
    """Makes a model of a system that has no counts yet, from its feed or from a list of its stations.

    `gbfs` is the URL of a gbfs.json. The store remembers it with its `headers`, and servers follow that feed.
    """
    if (gbfs is None) == (stations is None):
        raise InvalidInputError("give either --gbfs URL or --stations FILE")
    if headers and gbfs is None:
        raise InvalidInputError("--header is for the feed that --gbfs names", "headers")
    settings, clock = Settings(store=store), Clock(str(timezone))
    models = Store(settings.store)
    check_name(name)
    if name in models.names():
        raise InvalidInputError(f"the store already has a model named {name}; choose another name", "name")
    if holidays is not None:
        days_off(holidays, [])

    address, warnings = None, list[str]()
    if gbfs is None:
        with as_files([stations], "stations") as (file,):
            listed = read_stations(file)
    else:
        address = _address(gbfs, headers or {})
        reading = _read_feed(with_set_headers(address, settings, name), clock)
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            listed, warnings = thread.submit(asyncio.run, reading).result()
    if not listed:
        raise InvalidInputError("there are no stations to forecast; bikecast needs a system that has some", "stations")
    check_station_count([station.station_id for station in listed], "stations")

    system = System(timezone=clock.timezone, holidays=holidays)
    models.check_writable(name)
    remember_feed(settings, name, address)  # first, so that a running server never has the model without its feed
    version = initialise(system, listed, name, models)
    warnings += _doubts(system, listed)
    return InitResult(name, version, models.folder(name, version), len(listed), warnings)


def _address(url: str, headers: Mapping[str, str]) -> FeedAddress:
    """Returns the checked address. No message shows a part of it, since any may be a key."""
    try:
        address = FeedAddress(url=url, headers=dict(headers))
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "url":
            raise InvalidInputError("--gbfs: expected the http:// or https:// address of a gbfs.json", "gbfs") from None
        raise InvalidInputError("headers: expected text for each name and value", "headers") from None
    if not all(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value) for name, value in headers.items()):
        raise InvalidInputError("--header: expected 'NAME: VALUE' in ASCII", "headers")
    return address


async def _read_feed(address: FeedAddress, clock: Clock) -> tuple[list[Station], list[str]]:
    """Returns a feed's stations, with a warning if it states another zone or its stock cannot be used just now."""
    feed, warnings = Feed(address.url, lambda failed: None, address.headers, FeedTimeouts(fetch=_FETCH_SECONDS)), []
    if (information := await feed.document("station_information")) is None:
        raise InvalidInputError("the GBFS feed lists no station_information; bikecast needs stations", "gbfs")
    with suppress(BikecastError):
        zone = read_timezone(await feed.document("system_information") or {})
        if zone and why_different(Identity(System(timezone=zone)), Identity(System(timezone=clock.timezone))):
            warnings.append(f"the feed says that its zone is {zone}, not {clock.timezone}")
    with suppress(UnavailableError):
        await feed.status()
    if feed.failure:
        warnings.append(f"advice needs the stock, and the feed {feed.failure}")
    return read_information(information), warnings


def _doubts(system: System, stations: Sequence[Station]) -> Iterator[str]:
    """Yields what the operator may have got wrong or left out."""
    clock = system.clock
    hour = clock.current_hour()
    if longitudes := [station.longitude for station in stations if station.longitude is not None]:
        hours_apart = clock.utc_offsets(hour, 1)[0] / HOUR_SECONDS - median(longitudes) / 15
        if abs((hours_apart + 12) % 24 - 12) > _MOST_HOURS_FROM_THE_SUN:
            yield f"the stations lie at longitude {median(longitudes):.0f}, far from the zone {system.timezone}"
    if unplaced := [station.station_id for station in stations if station.latitude is None]:
        yield f"these stations have no position, so they are on no map or route: {some_of(unplaced)}"
    if system.holidays is None:
        yield "without --holidays, a day off is forecast as a working day"
    elif need := why_region_is_needed(system.holidays, clock.time(hour).year):
        yield f"--holidays {need}"
