"""`bikecast.load`: a stored version with the store's observations, outside a server."""

import weakref
from os import PathLike
from typing import Self

from bikecast.dispatch.plans.request import PlanRequest
from bikecast.dispatch.plans.travel import TravelTimes
from bikecast.dispatch.request import RebalanceRequest
from bikecast.live.observations import Observations
from bikecast.live.scores.archive import KEPT_DAYS
from bikecast.live.scores.scorecard import read_scores
from bikecast.live.travel_times import StoredTravelTimes
from bikecast.model.demand.model import DemandModel
from bikecast.model.table.model import TableModel
from bikecast.predictor.checks import naming_the_field, whole_number
from bikecast.predictor.inputs import Time, parse_hour
from bikecast.predictor.predictor import Predictor
from bikecast.predictor.results import ScoresResult
from bikecast.settings import Settings
from bikecast.store import loading
from bikecast.store.store import Store


class StoredPredictor(Predictor):
    """A predictor with its own connection to the observations, which it reads anew before each answer."""

    def __init__(self, model: DemandModel | TableModel, settings: Settings) -> None:
        self._observations = observations = Observations(settings.database)
        self._returns_when_full = model.name in settings.returns_when_full
        self._travel_times = StoredTravelTimes(observations)
        self._close = weakref.finalize(self, observations.close)
        super().__init__(model, observations.of(model) if isinstance(model, DemandModel) else None)

    def scores(self, days: int = 7, last_day: Time | None = None) -> ScoresResult:
        """Scores the forecasts that a server kept, over the `days` up to `last_day` (default: the latest counted)."""
        forecaster = self.forecaster
        clock = forecaster.model.system.clock
        days = whole_number(days, "days", 1, KEPT_DAYS)
        day = None if last_day is None else clock.time(parse_hour(last_day, clock, "last_day")).date()
        self._catch_up()
        with naming_the_field():
            return ScoresResult(read_scores(self._observations, forecaster, days, day), clock)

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

    def _with_settings[Dispatch: (RebalanceRequest, PlanRequest)](self, request: Dispatch) -> Dispatch:
        if self._returns_when_full and request.returns_when_full is None:
            return request.model_copy(update={"returns_when_full": True})
        return request

    def _stored_travel_times(self) -> TravelTimes | None:
        return self._travel_times.read(self.forecaster.model)


def load(name: str, store: str | PathLike[str] | None = None, version: str | int | None = None) -> StoredPredictor:
    """Returns a model's current version, or the one asked for, ready to answer as the server would.

    `store` is the model store's folder: by default BIKECAST_STORE, else ./model_store. The observations are those in
    BIKECAST_DATABASE_URL, else the store's own.
    """
    settings = Settings(store=store)
    stored = Store(settings.store).read(name, None if version is None else str(version))
    return StoredPredictor(loading.load(stored), settings)
