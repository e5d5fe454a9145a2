"""Hourly demand."""

from fastapi import Request, Response

from bikecast.api import limits
from bikecast.api.answers import ForecastAnswer, JsonResponse
from bikecast.api.dependencies import DemandPredictor, service_of
from bikecast.api.openapi import examples
from bikecast.api.routes.feeds import Feeds
from bikecast.api.routing import model_router
from bikecast.model.demand.request import ForecastRequest

router = model_router()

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
async def forecast(body: ForecastRequest, predictor: DemandPredictor, request: Request) -> Response:
    """Forecast departures and arrivals by the hour.

    Every field is optional: `{}` means 24 hours from the current one, for all stations. Weather that is left out
    comes from the provider, if one is configured, or is taken as typical, with wider intervals.
    """
    service = service_of(request)  # the busiest route does without the dependencies TheService and TheFeeds
    forecaster = predictor.forecaster
    computed = forecaster.cells(body)
    answered = computed if body.stations is None else body.hours * (1 + len(body.stations))
    answered *= len(body.quantiles) or 1
    limits.check_cells(answered)
    provided = await service.part(Feeds).weather(forecaster, body)
    # Working out a station costs a small part of what writing its answer does.
    cost = answered + computed // 20 + len(body.closures) * limits.CELLS_A_CLOSURE
    if not forecaster.is_prepared(body):
        cost += computed  # recent counts have to be read, which never happens on the event loop
    elif cost <= limits.INLINE_CELLS and not provided:
        result = await service.batcher.forecast(forecaster, body, cost)
        return JsonResponse(result.document())
    return await service.answer(lambda: predictor.forecast(body, provided=provided).document(), cost)
