"""`bikecast demo`."""

import os
import signal
import socket
import sys
import threading
import time
import webbrowser
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from bikecast.cli.options import SeedOption
from bikecast.cli.progress import progress_bar
from bikecast.errors import UnavailableError

NAME = "demo"
HOST, USUAL_PORT = "127.0.0.1", 8000
DAYS_BEHIND, DAYS_AHEAD = 56, 60
_EFFORT = 0.3


def demo(
    stations: Annotated[int, typer.Option(min=2, max=3000, help="The size of the town.")] = 48,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"Default: {USUAL_PORT}, or any free one if that is taken.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard.")] = True,
    seed: SeedOption = 0,
) -> None:
    """Simulate a town and its vans, train on it and open the dashboard. It is synthetic, and nothing is kept."""
    port = _first_free([port] if port else [USUAL_PORT, 0])
    # The user's own settings would send synthetic counts to a real database.
    for variable in [name for name in os.environ if name.upper().startswith("BIKECAST_")]:
        del os.environ[variable]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the folder is removed
    with TemporaryDirectory(prefix="bikecast-demo-") as folder:
        _run(Path(folder), stations, port, browser, seed)


def _run(folder: Path, stations: int, port: int, browser: bool, seed: int) -> None:
    typer.echo(f"Simulating {DAYS_BEHIND} days of a synthetic town with {stations} stations.")
    import torch

    from bikecast.api import server
    from bikecast.cli.demo_operator import ORDERS_PATH, Operator
    from bikecast.data.simulation import SYSTEM, simulate
    from bikecast.settings import Settings
    from bikecast.store.store import Store
    from bikecast.training.backtest import until
    from bikecast.training.demand.train import train_unscored

    torch.set_num_threads(1)
    now = SYSTEM.clock.current_hour()
    town = simulate(stations, DAYS_BEHIND + DAYS_AHEAD, seed, end=now + 24 * DAYS_AHEAD).data
    with progress_bar("Training") as progress:
        train_unscored(until(town, now), NAME, Store(folder), seed, _EFFORT, progress)

    operator, address, terminal = Operator(town, now, seed), f"http://{HOST}:{port}/", sys.stdout
    model_url = f"{address}v1/models/{NAME}/"

    def accompany(site: str) -> None:
        _wait_until_served(port)
        typer.echo("Planning the vans' first routes.", terminal)
        operator.enter_fleet(f"{model_url}fleet")
        operator.make_round(model_url)
        typer.echo(f"The synthetic town's dashboard is at {address} (Ctrl+C stops it and removes the town).", terminal)
        typer.echo(f"Its vans follow the plans. Their work orders are at {site}{ORDERS_PATH}", terminal)
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        operator.keep_dispatching(model_url)

    # The log of requests would bury the address.
    with operator.site(HOST) as site, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        os.environ["BIKECAST_GBFS_FEEDS"] = f"{NAME}={site}/gbfs.json"
        os.environ["no_proxy"] = HOST  # a proxy could not reach the feed
        threading.Thread(target=accompany, args=(site,), daemon=True).start()
        server.serve(Settings(store=folder), HOST, port, workers=1)


def _first_free(ports: list[int]) -> int:
    for port in ports:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise UnavailableError(f"cannot listen on {HOST}:{ports[0]}; choose another --port")


def _wait_until_served(port: int) -> None:
    """Returns once the server listens, which it does only after loading the model."""
    while True:
        with suppress(OSError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.1)
