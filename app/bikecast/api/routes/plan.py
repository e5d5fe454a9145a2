"""Routes for vans."""

from bikecast.api.routing import model_router

router = model_router()
