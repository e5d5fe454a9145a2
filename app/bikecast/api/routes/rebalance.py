"""Stock targets and moves, and the job that samples the GBFS feeds."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from bikecast.api.call import Call, check_cells
from bikecast.api.router import Examples, Router
from bikecast.api.service import Service
from bikecast.data.history import FLOWS
from bikecast.dispatch.advice import advise, check_model
from bikecast.dispatch.answer import Advice
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.window import Window
from bikecast.errors import BikecastError
from bikecast.live.gbfs_shares import SAMPLE_SECONDS, Sampler
from bikecast.model.demand.model import DemandModel

if TYPE_CHECKING:
    from bikecast.live.gbfs_feed import Feed

router = Router()
log = logging.getLogger(__name__)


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


def _feeds(service: Service) -> "dict[str, Feed]":
    if not service.settings.gbfs_feeds:
        return {}
    from bikecast.live.gbfs_feed import Feed  # httpx is slow to import

    count_failure = service.metrics.provider_failures("gbfs").inc
    return {name: Feed(url, count_failure) for name, url in service.settings.gbfs_feeds.items()}


def _samplers(service: Service) -> dict[str, Sampler]:
    return {name: Sampler(name, service.observations) for name in service.settings.gbfs_feeds}


@router.post(
    "rebalance", body=RebalanceRequest, answer=Advice, examples=_examples, example_model="demo", suits=_has_stations
)
async def rebalance(call: Call) -> bytes:
    """Advise how many bikes to move, where, and by when.

    Needs a model of departures and arrivals by station. Give the stock as `stations` or as a GBFS `station_status`,
    or leave both out if the model has a feed.
    """
    forecaster = await call.forecaster()
    check_model(forecaster)
    request = await call.parse(RebalanceRequest)
    check_cells(forecaster.cells(request))
    feed, stock = call.service.part(_feeds).get(call.name), None
    if feed and request.stations is None and request.station_status is None:
        stock = await feed.snapshot()
    provided = await call.provided_weather(forecaster, Window(forecaster.model.system.clock, request).whole_hours())
    return await call.answer_off_loop(lambda: advise(forecaster, request, stock, provided))


@router.every(SAMPLE_SECONDS)
async def sample_the_feeds(service: Service) -> None:
    await asyncio.gather(*(_sample(service, name) for name in service.settings.gbfs_feeds))


async def _sample(service: Service, name: str) -> None:
    served, sampler = service.registry.current.get(name), service.part(_samplers)[name]
    try:
        if not (served and (forecaster := served.forecaster) and forecaster.stations()):
            log.warning("BIKECAST_GBFS_FEEDS names %s, which is not a served model with stations", name)
        elif await service.writes.run(sampler.has_turn):
            snapshot = await service.part(_feeds)[name].snapshot()
            await service.writes.run(lambda: sampler.record(forecaster, snapshot, time.time()))
    except BikecastError as error:
        log.warning("no sample of %s: %s", name, error)
