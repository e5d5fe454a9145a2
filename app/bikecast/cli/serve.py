"""`bikecast serve`."""

from typing import Annotated

import typer

from bikecast.cli.options import StoreOption


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, set a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; each uses one core.")] = 1,
    store: StoreOption = None,
) -> None:
    """Serve the store's models over HTTP, with the dashboard at / and the API page at /docs."""
    from bikecast.api import server
    from bikecast.settings import Settings

    server.serve(Settings(store=store), host, port, workers)
