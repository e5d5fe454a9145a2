"""Hourly demand."""

import asyncio

from fastapi import Response

from bikecast.api import limits
from bikecast.api.answers import ForecastAnswer, JsonResponse
from bikecast.api.dependencies import DemandPredictor, TheService
from bikecast.api.jobs import Job, background_jobs
from bikecast.api.openapi import examples
from bikecast.api.routes.feeds import Feeds
from bikecast.api.routes.scores import Scorekeeper
from bikecast.api.routing import model_router
from bikecast.api.service import Service
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest

LOOK_AHEAD_SECONDS = 0.5


async def look_ahead(service: Service) -> None:
    """Reads the counts for each model's next day before a request needs them."""
    for forecaster in service.registry.forecasters().values():
        await asyncio.to_thread(forecaster.look_ahead)


router = model_router(lifespan=background_jobs(Job(look_ahead, LOOK_AHEAD_SECONDS)))

EXAMPLES = {
    "Two hours, with their weather": {
        "start": "2026-06-02T07:00",
        "hours": 2,
        "weather": [
            {"time": "2026-06-02T07:00", "temperature_c": 17.5, "precipitation_mm": 0},
            {"time": "2026-06-02T08:00", "temperature_c": 18.1, "precipitation_mm": 0.4},
        ],
    },
    "The next 24 hours": {},
    "The system alone, shut for a morning": {
        "start": "2026-06-02T06:00",
        "hours": 12,
        "stations": [],
        "quantiles": [0.05, 0.95],
        "closures": [{"from": "2026-06-02T06:00", "until": "2026-06-02T10:30"}],
    },
}


@router.post("/forecast", response_model=ForecastAnswer)
@examples(EXAMPLES)
async def forecast(body: ForecastRequest, predictor: DemandPredictor, service: TheService) -> Response:
    """Forecast departures and arrivals by the hour.

    Every field is optional: `{}` means 24 hours from the current one, for all stations. Weather that is left out
    comes from the provider, if one is configured, or is taken as typical, with wider intervals.
    """
    forecaster = predictor.forecaster
    cost = _answer_cost(forecaster, body)
    provided = await service.part(Feeds).weather(forecaster, body)
    prepared = forecaster.prepared(body)
    if prepared is None:
        cost += forecaster.cells(body)  # recent counts have to be read, which never happens on the event loop
    if prepared and cost <= limits.INLINE_CELLS and not provided:
        result = await service.batcher.forecast(forecaster, prepared, cost)
        answer = JsonResponse(result.document())
    else:
        answer = await service.answer(lambda: predictor.forecast(body, provided=provided).document(), cost)
    await service.part(Scorekeeper).note_request(forecaster, body)
    return answer


def _answer_cost(forecaster: Forecaster, request: ForecastRequest) -> int:
    """Returns the work of a prepared forecast in cells, and refuses one whose answer is past the limit."""
    computed = forecaster.cells(request)
    answered = computed if request.stations is None else request.hours * (1 + len(request.stations))
    answered *= len(request.quantiles) or 1
    limits.check_cells(answered)
    # Working out a station costs a small part of what writing its answer does.
    closed = sum(len(closure.stations or ()) for closure in request.closures)  # each sends riders to all others
    return answered + computed * (1 + closed) // 20 + len(request.closures) * limits.CELLS_A_CLOSURE
