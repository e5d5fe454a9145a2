"""What advice and plans both start from: the present stock, and the forecast for its stations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from bikecast.data.arrays import Integers
from bikecast.data.gbfs_status import SystemStatus
from bikecast.data.history import FLOWS
from bikecast.data.system import Station, station_index
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.answer import Basis, SkippedStation
from bikecast.dispatch.demand import Demand
from bikecast.dispatch.request import DispatchRequest
from bikecast.dispatch.stock import Reason, Stock, read_stock
from bikecast.dispatch.window import Window
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster


def check_model(forecaster: Forecaster) -> None:
    """Refuses a model that cannot tell how a station's stock will change."""
    model = forecaster.model
    if not model.stations or model.flows != FLOWS:
        lack = f"forecasts {model.flows[0]} only" if model.stations else "forecasts the whole system only"
        remedy = "train a model on trips with their stations, or try one with `bikecast demo`"
        raise InvalidInputError(
            f"{model.name} {lack}; advice needs departures and arrivals by station: {remedy}", "name"
        )


@dataclass(frozen=True)
class Situation:
    forecaster: Forecaster
    window: Window
    stock: Stock
    forecast: Forecast
    known: Sequence[Station]
    """The model's stations."""
    columns: dict[str, int]
    """The place among `known` of each id, alias, or name that the stock uses."""

    @classmethod
    def of(
        cls,
        forecaster: Forecaster,
        request: DispatchRequest,
        feed: SystemStatus | None,
        provided: Sequence[WeatherRow],
    ) -> Self:
        """`feed` is the stock for a request that has none, and `provided` a weather provider's rows."""
        check_model(forecaster)
        system, known = forecaster.model.system, forecaster.stations()
        window = request.window(system.clock)
        stock = read_stock(request, system, known, window.start, feed)
        if request.depot and request.depot.id in stock.columns:
            raise InvalidInputError(f"{request.depot.id!r} is a station; give the depot another id", "depot.id")
        model_ids = {name: known[column].station_id for name, column in stock.columns.items()}
        forecast = forecaster.forecast(window.forecast_request(model_ids), provided)
        return cls(forecaster, window, stock, forecast, known, station_index(known) | stock.columns)

    def demand(self, period_starts: Integers) -> Demand:
        """Returns the demand at the stock's stations, in periods that start at these Unix seconds."""
        columns = [station.column for station in self.stock.stations]
        return self.window.demand(self.forecast.mean[:, columns], self.forecast.dispersion[:, columns], period_starts)

    def basis(self) -> Basis:
        """Returns the fields of an answer that say what it rests on."""
        model, stock = self.forecaster.model, self.stock
        return Basis(
            model=model.name,
            version=model.version,
            observed_until=self.forecast.observed_until,
            doubted_hours=self.forecast.doubted_hours,
            doubted_inputs=self.forecast.doubted_inputs,
            unfamiliar_inputs=self.forecast.unfamiliar_inputs,
            stock_as_of=self.window.iso([int(stock.as_of.timestamp())])[0] if stock.as_of else None,
            system_shut=stock.shut,
            weather=self.forecast.weather,  # type: ignore[typeddict-item]
            skipped=[self._skipped(*station) for station in stock.skipped],
        )

    def _skipped(self, station_id: str, reason: Reason, detail: str) -> SkippedStation:
        model_id = station_id if reason == "missing" else None
        if model_id is None and station_id in self.stock.columns:
            model_id = self.known[self.stock.columns[station_id]].station_id
        return SkippedStation(station_id=station_id, model_station_id=model_id, reason=reason, detail=detail)
