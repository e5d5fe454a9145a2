"""The dashboard: static files that call the public API, and so need no key themselves."""

import mimetypes

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from bikecast.api.dashboard import chart_library, street_map
from bikecast.settings import Settings

POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


class _Files(StaticFiles):
    def __init__(self, package: tuple[str, str], settings: Settings) -> None:
        """`package` is an installed package, and the folder of it to serve."""
        super().__init__(packages=[package])
        self._images = street_map.image_sources(settings)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        policy = f"{POLICY}; img-src {self._images}; style-src 'self' {chart_library.style_sources()}"
        # Checked on each load, so that a browser never mixes the modules of two releases.
        response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-cache"})
        return response


def mount(app: FastAPI, settings: Settings) -> None:
    """Adds the page at /, and its files under /dashboard."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it text/plain, which browsers refuse to run
    files = _Files((__name__, "static"), settings)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_route("/dashboard/plotly.js", chart_library.plotly_script, include_in_schema=False)
    app.include_router(street_map.router)
    app.mount("/dashboard/leaflet", _Files(street_map.LEAFLET, settings))
    app.mount("/dashboard", files)
