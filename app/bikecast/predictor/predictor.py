"""A loaded version that answers questions."""

from __future__ import annotations  # or a notebook, which reads signatures, would fail on the name `pd`

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.history import Observed
from bikecast.data.system import Station
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.plans.request import PlanRequest
from bikecast.dispatch.plans.travel import TravelTimes
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.situation import check_model
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.inspection import factors, table
from bikecast.model.inspection.requests import OneSeriesRequest
from bikecast.model.table.model import TableModel
from bikecast.model.table.request import PredictRequest
from bikecast.predictor.checks import naming_the_field
from bikecast.predictor.results import (
    AdviceResult,
    DemandExplanationResult,
    ForecastResult,
    PlanResult,
    PredictionResult,
    TableExplanationResult,
)

if TYPE_CHECKING:
    import pandas as pd


class Predictor:
    """One version of a model, and what was observed since. Safe to share between threads; `bikecast.load` makes one.

    Each method takes the fields of its route as keywords, with a data frame wherever the route takes a list of rows.
    It also takes a validated request, which it uses as it is. `provided` is a weather provider's rows, for the hours
    that the caller leaves out.
    """

    def __init__(self, model: DemandModel | TableModel, observed: Observed | None = None) -> None:
        self.model, self.name, self.version = model, model.name, model.version
        self._forecaster = Forecaster(model, observed) if isinstance(model, DemandModel) else None

    def __repr__(self) -> str:
        return f"<Predictor {self.name} version {self.version}, a {self.model.manifest['kind']} model>"

    @property
    def forecaster(self) -> Forecaster:
        """A demand model's forecaster. For a table model, asking for it is an error."""
        if self._forecaster is None:
            raise InvalidInputError(f"{self.name} is a table model; only demand models forecast", "name")
        return self._forecaster

    @property
    def stations(self) -> pd.DataFrame:
        """A row for each station that was trained on or observed since: its id, name, position and capacity."""
        import pandas as pd

        self._catch_up()
        rows = [station.model_dump() for station in self.forecaster.stations()]
        return pd.DataFrame(rows, columns=list(Station.model_fields))

    def forecast(
        self, request: ForecastRequest | None = None, /, *, provided: Sequence[WeatherRow] = (), **fields: Any
    ) -> ForecastResult:
        """Forecasts departures and arrivals by the hour.

        Fields: `start` (default: the current hour), `hours` (24), `weather` (a frame or a file), `stations`,
        `quantiles` and `closures`.
        """
        forecaster = self.forecaster
        with self._asking(ForecastRequest, request, fields) as request:
            return ForecastResult(forecaster.forecast(request, provided), forecaster)

    def advise(
        self,
        request: RebalanceRequest | None = None,
        /,
        *,
        feed: SystemStatus | None = None,
        provided: Sequence[WeatherRow] = (),
        **fields: Any,
    ) -> AdviceResult:
        """Advises how many bikes each station should hold, and which to move.

        The stock is `stations`, a frame of `station_id`, `bikes` and optionally `capacity`, or a GBFS
        `station_status`. Other fields: `start`, `hours`, `weather`, `closures`, `pending_moves`, `depot`,
        `lead_minutes`, `max_bikes_moved`, `failed_return_weight`, `service_level` and `costs`.
        """
        from bikecast.dispatch.advice import advise  # it imports Numba, which forecasts do without

        forecaster = self.forecaster
        check_model(forecaster)
        with self._asking(RebalanceRequest, request, fields) as request:
            advice = advise(forecaster, self._with_settings(request), feed, provided)
        return AdviceResult(advice, forecaster.model.system.clock)

    def plan(
        self,
        request: PlanRequest | None = None,
        /,
        *,
        feed: SystemStatus | None = None,
        provided: Sequence[WeatherRow] = (),
        travel_times: TravelTimes | None = None,
        **fields: Any,
    ) -> PlanResult:
        """Plans a route for each of `vans`, a frame of `id`, `capacity`, and `station_id` or a position.

        The stock, `start`, `weather`, `closures` and `depot` are as for `advise`. Other fields: `hours`, `pace`,
        `station_rules` and `costs`.
        """
        from bikecast.dispatch.plans.planner import plan  # it imports Numba too

        forecaster = self.forecaster
        check_model(forecaster)
        with self._asking(PlanRequest, request, fields) as request:
            travel_times = travel_times or self._stored_travel_times()
            routes = plan(forecaster, self._with_settings(request), feed, provided, travel_times)
        return PlanResult(routes, forecaster.model.system.clock)

    def predict(self, rows: PredictRequest | pd.DataFrame | Sequence[Mapping[str, Any]]) -> PredictionResult:
        """Predicts a number or a class for each row, with a table model."""
        if not isinstance(self.model, TableModel):
            raise InvalidInputError(f"{self.name} is a demand model; ask it for a forecast", "name")
        with self._asking_about(rows) as request:
            predictions = self.model.predict(request.rows)
        return PredictionResult(self._signed({"predictions": predictions}), index=_index_of(rows))

    def explain(
        self, request: Any = None, /, *, provided: Sequence[WeatherRow] = (), **fields: Any
    ) -> DemandExplanationResult | TableExplanationResult:
        """Says why a forecast or a prediction is high or low.

        A demand model takes the fields of `forecast`, with one station or none. A table model takes `rows`.
        """
        if isinstance(self.model, TableModel):
            rows = fields.pop("rows", request)
            with self._asking_about(rows, **fields) as request:
                explanation = table.explain(self.model, request.rows)
            return TableExplanationResult(self._signed(explanation), index=_index_of(rows))
        with self._asking(OneSeriesRequest, request, fields) as request:
            explanation = factors.explain(self.forecaster, request, provided)
        return DemandExplanationResult(self._signed(explanation), self.model.system.clock)

    def _catch_up(self) -> None:
        """Takes in new observations. A server does that on its own schedule, so here it is nothing."""

    def _with_settings[Dispatch: (RebalanceRequest, PlanRequest)](self, request: Dispatch) -> Dispatch:
        """Returns the request with the defaults that the settings give. A server has applied them already."""
        return request

    def _stored_travel_times(self) -> TravelTimes | None:
        """Returns the matrix for a plan that was given none. A server passes its own."""
        return None

    def _signed(self, answer: Mapping[str, Any]) -> dict[str, Any]:
        return {"model": self.name, "version": self.version, **answer}

    @contextmanager
    def _asking[Request: BaseModel](
        self, shape: type[Request], request: object, fields: Mapping[str, Any]
    ) -> Iterator[Request]:
        """Yields the request that the caller gave or described, once the observations are current."""
        self._catch_up()
        if isinstance(request, shape) and not fields:
            yield request
            return
        if request is not None:
            raise InvalidInputError(f"give the fields by name ({', '.join(shape.model_fields)}), or a {shape.__name__}")

        from bikecast.predictor import inputs  # it imports pandas, which a server does without

        clock = self.model.system.clock if isinstance(self.model, DemandModel) else None
        with naming_the_field():
            yield inputs.build_request(shape, fields, clock)

    def _asking_about(self, rows: object, **fields: Any) -> AbstractContextManager[PredictRequest]:
        """Yields the request for a table model's rows, as `_asking` does."""
        if isinstance(rows, PredictRequest):
            return self._asking(PredictRequest, rows, fields)
        return self._asking(PredictRequest, None, {"rows": rows, **fields})


def _index_of(rows: object) -> Any:
    """Returns a frame's index, so that results line up with it."""
    return getattr(rows, "index", None) if hasattr(rows, "columns") else None
