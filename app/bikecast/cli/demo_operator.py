"""The demo town's operator. Like a real one, it publishes a GBFS feed, posts its counts and sends vans on the plans."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
import numpy as np
import orjson

from bikecast.clock import HOUR_SECONDS
from bikecast.data.history import DataSet
from bikecast.data.hourly_weather import Weather
from bikecast.dispatch.plans import orders
from bikecast.dispatch.plans.answer import Plan
from bikecast.dispatch.simulator import Simulator, trips_from_counts

ORDERS_PATH = "/orders"

_ROUND_SECONDS = 60
_HOURS_WITHOUT_VANS = 8  # before the demo begins, so that there is work to do
_HOURS_PLANNED = 4
_STATIONS_A_VAN = 60


class Operator:
    """`town` runs on past `first_hour`, the first that the model has not seen, and is lived as the clock reaches it."""

    def __init__(self, town: DataSet, first_hour: int, seed: int) -> None:
        clock, history = (
            town.system.clock,
            town.history.between(first_hour - _HOURS_WITHOUT_VANS, town.history.end_hour),
        )
        trips = trips_from_counts(history, clock, np.random.default_rng(seed))
        vans = -(-len(town.stations) // _STATIONS_A_VAN)
        self.town = Simulator(town.stations, clock, history.first_hour, trips, vans)
        self.town.advance(clock.start(first_hour))
        self.town.take_counts()  # the model was trained on these hours
        self._weather = Weather.of(np.arange(history.first_hour, history.end_hour), history.weather)
        self._unsent: list[dict[str, Any]] = []
        self._plan: Plan | None = None
        self._lock = threading.Lock()  # the feed answers in threads of its own

    def station_status(self, now: float) -> dict[str, Any]:
        """Returns the stock as the data of a GBFS document."""
        with self._lock:
            self.town.advance(now)
            rows = zip(self.town.ids, self.town.stock.tolist(), self.town.docks.tolist(), strict=True)
        working = {"is_installed": True, "is_renting": True, "is_returning": True, "last_reported": int(now)}
        return {
            "stations": [
                {"station_id": name, "num_bikes_available": bikes, "num_docks_available": docks - bikes, **working}
                for name, bikes, docks in rows
            ]
        }

    def report(self, url: str, now: float) -> None:
        """Posts each hour that has ended since the last report."""
        with self._lock:
            self.town.advance(now)
            self._unsent += self.town.take_counts()
        if self._unsent:
            clock, hours = self.town.clock, len(self._unsent) // len(self.town.ids)
            weather = self._weather.rows(clock, clock.hour_at(now) - hours, clock.hour_at(now))
            _post(url, {"counts": self._unsent, "weather": weather})
            self._unsent = []

    def dispatch(self, url: str, now: float) -> None:
        """Asks for a plan, and gives it to the vans."""
        with self._lock:
            self.town.advance(now)
            stops_made = self.town.totals.stops
            request = self.town.plan_request(shift_end=now + _HOURS_PLANNED * HOUR_SECONDS)
        self._plan = plan = _post(url, request)
        with self._lock:
            if self.town.totals.stops == stops_made:  # or else a stop that was made meanwhile would be made again
                self.town.assign(self.town.orders_of(plan))

    def keep_dispatching(self, model_url: str) -> None:
        while True:
            with suppress(httpx.HTTPError):  # the next round tries again
                self.report(f"{model_url}observations", time.time())
                self.dispatch(f"{model_url}plan", time.time())
            time.sleep(_ROUND_SECONDS)

    def work_orders(self) -> str:
        return orders.to_html(self._plan) if self._plan else '<meta http-equiv="refresh" content="2">Planning...'

    @contextmanager
    def site(self, host: str) -> Iterator[str]:
        """Serves /gbfs.json and the vans' work orders, and yields the address."""
        operator = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path == ORDERS_PATH:
                    self._send("text/html; charset=utf-8", operator.work_orders().encode())
                    return
                now, feeds = time.time(), [{"name": "station_status", "url": f"{root}/station_status.json"}]
                data = {"en": {"feeds": feeds}} if self.path == "/gbfs.json" else operator.station_status(now)
                document = {"version": "2.3", "last_updated": int(now), "ttl": 30, "data": data}
                self._send("application/json", orjson.dumps(document))

            def _send(self, content_type: str, body: bytes) -> None:
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer((host, 0), Handler) as server:
            root = f"http://{host}:{server.server_port}"
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield root
            finally:
                server.shutdown()


def _post(url: str, body: dict[str, Any]) -> Any:
    headers = {"Content-Type": "application/json"}
    reply = httpx.post(url, content=orjson.dumps(body), headers=headers, timeout=_ROUND_SECONDS, trust_env=False)
    return reply.raise_for_status().json()
