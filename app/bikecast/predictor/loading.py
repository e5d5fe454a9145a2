"""`bikecast.load`: a stored version with the store's observations, outside a server."""

import weakref
from os import PathLike
from pathlib import Path
from typing import Self

from bikecast.live.observations import Observations
from bikecast.model.demand.model import DemandModel
from bikecast.model.table.model import TableModel
from bikecast.predictor.predictor import Predictor
from bikecast.settings import Settings
from bikecast.store import loading
from bikecast.store.store import Store


class StoredPredictor(Predictor):
    """A predictor with its own connection to the observations, which it reads anew before each answer."""

    def __init__(self, model: DemandModel | TableModel, observations: Observations) -> None:
        self._observations = observations
        self._close = weakref.finalize(self, observations.close)
        super().__init__(model, observations.of(model.name) if isinstance(model, DemandModel) else None)

    def close(self) -> None:
        """Closes the connection to the database now, and not when the predictor is dropped."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _catch_up(self) -> None:
        if isinstance(self.model, DemandModel):
            self._observations.refresh()  # a database that is away is an error, not a forecast without recent counts


def load(name: str, store: str | PathLike[str] | None = None, version: str | int | None = None) -> StoredPredictor:
    """Returns a model's current version, or the one asked for, ready to answer as the server would.

    `store` is the model store's folder: by default BIKECAST_STORE, else ./model_store. The observations are those in
    BIKECAST_DATABASE_URL, else the store's own.
    """
    settings = Settings(store=None if store is None else Path(store))
    stored = Store(settings.store).read(name, None if version is None else str(version))
    return StoredPredictor(loading.load(stored), Observations(settings.database))
