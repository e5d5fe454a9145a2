"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bikecast.store.store import Store

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The model store: else BIKECAST_STORE, else ./model_store."),
]


def open_store(path: Path | None) -> "Store":
    from bikecast.settings import Settings
    from bikecast.store.store import Store

    return Store(Settings(store=path).store)
