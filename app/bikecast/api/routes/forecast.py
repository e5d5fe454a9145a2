"""Hourly demand."""

from bikecast.api import limits
from bikecast.api.answers import ForecastAnswer
from bikecast.api.call import Call, Document, check_cells
from bikecast.api.router import Router
from bikecast.model.demand.request import ForecastRequest

router = Router()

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


@router.post("forecast", body=ForecastRequest, answer=ForecastAnswer, examples=EXAMPLES)
async def forecast(call: Call) -> Document | bytes:
    """Forecast departures and arrivals by the hour.

    Every field is optional: `{}` means 24 hours from the current one, for all stations. Weather that is left out
    comes from the provider, if one is configured, or is taken as typical, with wider intervals.
    """
    forecaster = await call.forecaster()
    request = await call.parse(ForecastRequest)
    cells = forecaster.cells(request)
    answered = cells if request.stations is None else request.hours * (1 + len(request.stations))
    answered *= len(request.quantiles) or 1
    check_cells(answered)
    provided = await call.provided_weather(forecaster, request) if call.service.weather else ()
    # Working out a station costs a small part of what writing its answer does.
    cost = answered + cells // 20 + len(request.closures) * limits.CELLS_A_CLOSURE
    # Reading recent counts is the slow part of a first request, unless they are one series.
    if cells > request.hours and not forecaster.is_prepared(request):
        cost += cells
    elif cost <= limits.INLINE_CELLS and not provided:
        return (await call.service.batcher.forecast(forecaster, request, cost)).document()
    return await call.answer_off_loop(lambda: forecaster.forecast(request, provided).document(), cost)
