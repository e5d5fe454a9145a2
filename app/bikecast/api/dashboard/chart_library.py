"""Serves Plotly's script from the installed `plotly` package, for the dashboard's charts."""

import base64
import gzip
import hashlib
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from fastapi import Request, Response

_MAP_STYLES = re.compile(rb"textContent=`(\.maplibregl-[^`]*)`")


def plotly_script(request: Request) -> Response:
    """Answers with the script, compressed to a third, or says that the browser's copy still holds."""
    headers = {"ETag": f'W/"{version("plotly")}"', "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(_compressed(), media_type="text/javascript", headers=headers | {"Content-Encoding": "gzip"})
    return Response(_script(), media_type="text/javascript", headers=headers)


@cache
def style_sources() -> str:
    """Returns the `style-src` hashes of the two style elements that Plotly adds: an empty one, and one for maps."""
    digests = (hashlib.sha256(text).digest() for text in (b"", *_MAP_STYLES.findall(_script())))
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)


@cache
def _compressed() -> bytes:
    return gzip.compress(_script(), compresslevel=5)


def _script() -> bytes:
    return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
