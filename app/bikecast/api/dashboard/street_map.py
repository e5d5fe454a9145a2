"""What the dashboard's map needs of the server: Leaflet's files, and the operator's tile server."""

from typing import TypedDict
from urllib.parse import urlsplit

from fastapi import APIRouter

from bikecast.api.dependencies import TheService
from bikecast.settings import Settings

LEAFLET = "js_lib_leaflet", "static/js_lib_leaflet"
"""The installed package that carries Leaflet's release, and its folder in there."""

router = APIRouter(tags=["models"])


class MapTiles(TypedDict):
    tiles: str | None
    attribution: str | None


# Under /v1, so that it needs the API key: the address may hold the tile server's key.
@router.get("/v1/map")
async def map_tiles(service: TheService) -> MapTiles:
    """Name the tile server from which the dashboard's map takes its streets, if one is set."""
    return MapTiles(tiles=service.settings.map_tiles, attribution=service.settings.map_attribution)


def image_sources(settings: Settings) -> str:
    """Returns the policy's `img-src`: this server and the tile server. Leaflet cancels a tile with a `data:` image."""
    if not settings.map_tiles:
        return "'self'"
    scheme, host, *_ = urlsplit(settings.map_tiles)
    return f"'self' data: {scheme}://{host.replace('{s}', '*')}"
