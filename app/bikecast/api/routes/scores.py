"""How the forecasts that the service had at the time compare with what was then counted."""

from bikecast.api.routing import model_router

router = model_router()
