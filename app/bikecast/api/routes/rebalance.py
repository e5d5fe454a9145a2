"""Stock targets and moves."""

from fastapi import Response

from bikecast.api import limits
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.openapi import Examples, examples
from bikecast.api.routes.feeds import TheFeeds
from bikecast.api.routing import model_router
from bikecast.data.history import FLOWS
from bikecast.dispatch.advice import check_model
from bikecast.dispatch.answer import Advice
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.window import Window
from bikecast.model.demand.model import DemandModel

router = model_router()


def _has_stations(model: object) -> bool:
    return isinstance(model, DemandModel) and bool(model.stations) and model.flows == FLOWS


def _examples(model: object) -> Examples:
    if not (isinstance(model, DemandModel) and _has_stations(model)):
        return {}
    stock = [
        {"station_id": station.station_id, "bikes": bikes, "capacity": 20}
        for station, bikes in zip(model.stations, (1, 19, 10), strict=False)
    ]
    status = [
        {"station_id": row["station_id"], "num_bikes_available": 2, "num_docks_available": 18, "is_renting": True}
        for row in stock
    ]
    return {
        "The next six hours, from a list": {"hours": 6, "stations": stock},
        "A GBFS document, a depot and a budget": {
            "station_status": {"data": {"stations": status}},
            "depot": {"bikes": 40},
            "max_bikes_moved": 20,
            "lead_minutes": 30,
        },
    }


@router.post("/rebalance", response_model=Advice)
@examples(_examples, model="demo", suits=_has_stations)
async def rebalance(
    body: RebalanceRequest, predictor: DemandPredictor, feeds: TheFeeds, service: TheService
) -> Response:
    """Advise how many bikes to move, where, and by when.

    Needs a model of departures and arrivals by station. Give the stock as `stations` or as a GBFS `station_status`,
    or leave both out if the model has a feed.
    """
    forecaster = predictor.forecaster
    check_model(forecaster)
    limits.check_cells(forecaster.cells(body))
    stock = None
    if body.stations is None and body.station_status is None:
        stock = await feeds.stock(forecaster.model.name)
    provided = await feeds.weather(forecaster, Window(forecaster.model.system.clock, body).whole_hours())
    return await service.answer(lambda: predictor.advise(body, feed=stock, provided=provided).document())
