"""Stock targets and moves."""

from collections.abc import Callable
from typing import Any

from fastapi import Response

from bikecast.api import limits
from bikecast.api.answers import JsonResponse
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.openapi import Examples, examples
from bikecast.api.routes.feeds import Feeds, TheFeeds
from bikecast.api.routes.scores import Scorekeeper
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.data.history import FLOWS
from bikecast.dispatch.answer import Advice
from bikecast.dispatch.request import DispatchRequest, RebalanceRequest
from bikecast.dispatch.situation import check_model
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.model import DemandModel
from bikecast.predictor.results import Result

router = model_router()


async def work_out[Asked: DispatchRequest, Answer](
    request: Asked,
    ask: Callable[..., Result],
    forecaster: Forecaster,
    feeds: Feeds,
    service: Service,
    finish: Callable[[Any], Answer],
) -> Answer:
    """Fetches the stock and weather that a request leaves out. In a thread, `finish` then gets `ask`'s document."""
    check_model(forecaster)
    hours = request.window(forecaster.model.system.clock).whole_hours()
    limits.check_cells(forecaster.cells(hours))
    request, feed = await feeds.stock_source(forecaster.model.name, request)
    provided = await feeds.weather(forecaster, hours)
    answer = await service.large.run(lambda: finish(ask(request, feed=feed, provided=provided).document()))
    await service.part(Scorekeeper).note_request(forecaster, request)
    return answer


def has_stations(model: object) -> bool:
    """Whether a model can give advice and plans."""
    return isinstance(model, DemandModel) and bool(model.stations) and model.flows == FLOWS


def example_stock(model: DemandModel) -> list[dict[str, Any]]:
    """Returns a nearly empty station of a model, a nearly full one and one half full."""
    return [
        {"station_id": station.station_id, "bikes": bikes, "capacity": 20}
        for station, bikes in zip(model.stations, (1, 19, 10), strict=False)
    ]


def _examples(model: DemandModel) -> Examples:
    if not has_stations(model):
        return {}
    stock = example_stock(model)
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
@examples(_examples, model="demo", suits=has_stations)
async def rebalance(
    body: RebalanceRequest, predictor: DemandPredictor, feeds: TheFeeds, service: TheService
) -> Response:
    """Advise how many bikes to move, where, and by when.

    Needs a model of departures and arrivals by station. Give the stock as `stations` or as a GBFS `station_status`,
    or leave both out if the model has a feed.
    """
    return await work_out(body, predictor.advise, predictor.forecaster, feeds, service, JsonResponse)
