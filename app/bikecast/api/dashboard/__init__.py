"""The dashboard: static files that call the public API, and so need no key themselves."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from bikecast.api.dashboard import chart_library

POLICY = (
    "default-src 'none'; script-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Checked on each load, so that a browser never mixes the modules of two releases.
        policy = f"{POLICY}; style-src 'self' {chart_library.style_sources()}"
        response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-cache"})
        return response


def mount(app: FastAPI) -> None:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it text/plain, which browsers refuse to run
    files = _Files(directory=Path(__file__).with_name("static"))

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_route("/dashboard/plotly.js", chart_library.plotly_script, include_in_schema=False)
    app.mount("/dashboard", files)
