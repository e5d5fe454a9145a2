"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from bikecast.errors import InvalidInputError

if TYPE_CHECKING:
    from bikecast.clock import Clock
    from bikecast.live.observations import Observations
    from bikecast.store.store import Store

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The model store: else BIKECAST_STORE, else ./model_store."),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
DateOrderOption = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="For dates such as 01/02/2024, if no file shows the order.")
]
WeatherZoneOption = Annotated[
    str | None, typer.Option(metavar="ZONE", help="The zone of weather times that name none.")
]
HoursOption = Annotated[int, typer.Option(min=1, max=336, help="How many hours a forecast covers.")]


def parse_hour(text: str, clock: "Clock", option: str) -> int:
    try:
        return clock.hour(datetime.fromisoformat(text), option)
    except ValueError:
        raise InvalidInputError(f"{option}: {text!r} is not a time such as 2025-06-01T07:00") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{option}: {error}") from None


@contextmanager
def open_observations(store: "Store") -> Iterator["Observations"]:
    from bikecast.live.observations import Observations
    from bikecast.settings import Settings

    with closing(Observations(Settings(store=store.path).database)) as observations:
        yield observations


def open_store(path: Path | None) -> "Store":
    from bikecast.settings import Settings
    from bikecast.store.store import Store

    return Store(Settings(store=path).store)
