"""Options that several commands share.

Commands import the rest of bikecast only when they run, so that `--help` is quick.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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


def parse_hour(text: str, clock: Clock, option: str) -> int:
    """Returns the hour that starts at an option's time."""
    from bikecast.predictor import inputs

    return inputs.parse_hour(text, clock, option)


@contextmanager
def naming_the_option(field: str) -> Iterator[None]:
    """Rewords an error about a keyword of the Python API as one about the command's option."""
    try:
        yield
    except InvalidInputError as error:
        if str(error).startswith(f"{field}: "):
            error.args = (f"--{error}",)
        raise


@contextmanager
def open_observations(store: Store) -> Iterator[Observations]:
    """Yields the observations that a server on this store would use."""
    from bikecast.live.observations import Observations
    from bikecast.settings import Settings

    with closing(Observations(Settings(store=store.path).database)) as observations:
        yield observations


def open_store(path: Path | None) -> Store:
    """Returns the store in `path`, or the default one."""
    from bikecast.settings import Settings
    from bikecast.store.store import Store

    return Store(Settings(store=path).store)
