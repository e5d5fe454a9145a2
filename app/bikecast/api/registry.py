"""The versions that a worker has loaded. A new one is loaded and tried before it replaces the old."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

import numpy as np
from cachetools import TTLCache

from bikecast.api import limits
from bikecast.data.history import Observed
from bikecast.errors import BikecastError, DamagedVersionError, NotFoundError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.table.model import TableModel
from bikecast.predictor.predictor import Predictor
from bikecast.store.loading import load
from bikecast.store.store import Store

REFUSALS_KEPT, RETRY_SECONDS = 64, 300

Model = DemandModel | TableModel

log = logging.getLogger(__name__)


class Registry:
    """Holds a predictor for each served version. `get` and `refresh` read the disk, so they belong in a thread."""

    def __init__(self, store: Store, observed: Callable[[DemandModel], Observed | None]) -> None:
        self.store = store
        self.current: dict[str, Predictor] = {}
        self.refused: dict[str, str] = {}
        """For each model whose current version cannot be served, the reason."""
        self._observed = observed
        self._pinned: OrderedDict[tuple[str, str], Predictor] = OrderedDict()
        self._refusals: TTLCache[Hashable, str] = TTLCache(REFUSALS_KEPT, RETRY_SECONDS)
        self._loading = threading.Lock()

    def forecasters(self) -> dict[str, Forecaster]:
        """Returns the forecaster of each current demand model, by name."""
        current = self.current.items()
        return {name: served.forecaster for name, served in current if isinstance(served.model, DemandModel)}

    def loaded(self, name: str, version: str | None) -> Predictor | None:
        """Returns a version if it is in memory. None means the current one."""
        current = self.current.get(name)
        if version is None or (current and current.version == version):
            return current
        with suppress(KeyError):
            self._pinned.move_to_end((name, version))
        return self._pinned.get((name, version))

    def get(self, name: str, version: str | None) -> Predictor:
        """Returns a version, which is loaded if need be."""
        with self._loading:
            if served := self.loaded(name, version):
                return served
            if version is None:
                self._follow(name)
                return self.current[name]
            served = self._pinned[name, version] = self._load(name, version)
            while len(self._pinned) > limits.PINNED_VERSIONS:
                self._pinned.popitem(last=False)
            return served

    def refresh(self) -> None:
        """Takes up promotions, rollbacks, new models and removed ones."""
        for name in {*self.store.names(), *self.current, *self.refused}:
            with self._loading, suppress(BikecastError):
                self._follow(name)

    def _follow(self, name: str) -> None:
        # The dictionaries are replaced, never changed, because the event loop may be reading them.
        try:
            self._serve(name, self.store.current(name))
        except NotFoundError:
            self.current, self.refused = _without(self.current, name), _without(self.refused, name)
            for key in [key for key in list(self._pinned) if key[0] == name]:
                del self._pinned[key]  # a model trained anew under this name counts from 1 again
            raise
        except DamagedVersionError as error:
            if self.refused.get(name) != str(error):
                log.error("%s", error, exc_info=error.__cause__)
                self.refused = self.refused | {name: str(error)}
            if name not in self.current and not self._serve_last_good(name):
                raise
        else:
            self.refused = _without(self.refused, name)

    def _serve_last_good(self, name: str) -> bool:
        """Serves the latest promoted version that loads, as replicas that were not restarted do. False if none does."""
        for version in reversed(self.store.promoted(name)[:-1]):
            with suppress(DamagedVersionError, NotFoundError):
                self._serve(name, version)
                return True
        return False

    def _serve(self, name: str, version: str | None) -> None:
        served = self.loaded(name, version) if version else None
        if served is None or served is not self.current.get(name):
            served = served or self._load(name, version)
            self.current = self.current | {name: served}
            log.info("serving %s version %s", name, served.version)

    def _load(self, name: str, version: str | None) -> Predictor:
        """Loads a version. A refused one is tried again once its files change, and otherwise seldom."""
        state = name, version, version and _state_of(self.store.folder(name, version))
        if reason := self._refusals.get(state):
            raise DamagedVersionError(reason)
        try:
            return self._load_and_try(name, version)
        except DamagedVersionError as error:
            self._refusals[state] = str(error)
            raise

    def _load_and_try(self, name: str, version: str | None) -> Predictor:
        model = load(self.store.read(name, version))
        if not isinstance(model, DemandModel):
            return Predictor(model)
        predictor = Predictor(model, self._observed(model))
        try:
            trial = predictor.forecast(ForecastRequest(stations=()))
        except Exception as error:  # TorchScript's own error derives from nothing narrower
            raise DamagedVersionError(f"{name} version {model.version} is refused: a trial forecast fails") from error
        if not np.isfinite(trial.system_mean).all():
            raise DamagedVersionError(f"{name} version {model.version} is refused: it forecasts no numbers")
        return predictor


def _state_of(folder: Path) -> Hashable:
    """Returns a value that changes when a file in the folder does."""
    with suppress(OSError):
        return frozenset((file.name, file.stat().st_size, file.stat().st_ctime_ns) for file in folder.iterdir())
    return None


def _without[Entry](entries: dict[str, Entry], name: str) -> dict[str, Entry]:
    return {other: entry for other, entry in entries.items() if other != name}
