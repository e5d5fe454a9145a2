"""The demo town's operator. Like a real one, it publishes a GBFS feed, posts its counts and sends vans on the plans."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
import numpy as np
import orjson

from bikecast.data.history import DataSet
from bikecast.data.hourly_weather import Weather
from bikecast.dispatch.plans import orders
from bikecast.dispatch.plans.answer import Plan, PlannedStop
from bikecast.dispatch.simulator import VAN_CAPACITY, Simulator, trips_from_counts

ORDERS_PATH = "/orders"

_ROUND_SECONDS, _PLAN_SECONDS, _TIMEOUT_SECONDS = 30, 300, 300
_HOURS_WITHOUT_VANS = 8  # before the demo begins, so that there is work to do
_STATIONS_A_VAN, _FEWEST_VANS = 60, 2


class Operator:
    """`town` runs on past `first_hour`, the first that the model has not seen, and is lived as the clock reaches it."""

    def __init__(self, town: DataSet, first_hour: int, seed: int) -> None:
        clock, history = (
            town.system.clock,
            town.history.between(first_hour - _HOURS_WITHOUT_VANS, town.history.end_hour),
        )
        trips = trips_from_counts(history, clock, np.random.default_rng(seed))
        vans = max(_FEWEST_VANS, -(-len(town.stations) // _STATIONS_A_VAN))
        self.town = Simulator(town.stations, clock, history.first_hour, trips, vans)
        self.town.advance(clock.start(first_hour))
        self.town.take_counts()  # the model was trained on these hours
        self._weather = Weather.of(np.arange(history.first_hour, history.end_hour), history.weather)
        self._unsent: list[dict[str, Any]] = []
        self._plan: Plan | None = None
        self._stops_given: dict[str, list[PlannedStop]] = {str(number + 1): [] for number in range(vans)}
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
            _ask("POST", url, {"counts": self._unsent, "weather": weather})
            self._unsent = []

    def enter_fleet(self, url: str) -> None:
        """Stores the vans, as a dispatcher does once."""
        places = [self.town.ids[van.station] for van in self.town.vans]
        vans = zip(self._stops_given, places, strict=True)
        _ask("PUT", url, {"vans": [{"id": name, "capacity": VAN_CAPACITY, "station_id": at} for name, at in vans]})

    def dispatch(self, url: str, now: float) -> None:
        """Reports the stops made to the fleet at `url`, plans again if that is due, and gives the vans their stops."""
        with self._lock:
            self.town.advance(now)
            stops_made, reports, stock = self.town.totals.stops, self._take_reports(), self.town.plan_request(now)
        fleet = _ask("POST", f"{url}/stops", {"stops": reports})
        is_recent = (
            fleet["planned_at"] and now - datetime.fromisoformat(fleet["planned_at"]).timestamp() < _PLAN_SECONDS
        )
        if not (self._plan and is_recent) or any(van["off_plan"] for van in fleet["vans"]):
            self._plan = _ask("POST", f"{url}/plan", {"start": stock["start"], "stations": stock["stations"]})
            fleet = _ask("GET", url)
        stops = {van["id"]: van["stops"] for van in fleet["vans"]}
        with self._lock:
            if self.town.totals.stops == stops_made:  # or else a stop that was made meanwhile would be made again
                self._stops_given = {name: stops.get(name, []) for name in self._stops_given}
                self.town.assign(self.town.orders_of(self._stops_given.values()))

    def _take_reports(self) -> list[dict[str, Any]]:
        """Returns what the drivers say of the stops that they have made since the last call."""
        reports = []
        for (name, stops), van in zip(self._stops_given.items(), self.town.vans, strict=True):
            while len(stops) > len(van.orders):
                reports.append({"van": name, "station_id": stops.pop(0)["station_id"], "bikes": van.bikes})
        return reports

    def make_round(self, model_url: str) -> None:
        with suppress(httpx.HTTPError):  # the next round tries again
            self.report(f"{model_url}observations", time.time())
            self.dispatch(f"{model_url}fleet", time.time())

    def keep_dispatching(self, model_url: str) -> None:
        while True:
            time.sleep(_ROUND_SECONDS)
            self.make_round(model_url)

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


def _ask(method: str, url: str, body: dict[str, Any] | None = None) -> Any:
    content, headers = orjson.dumps(body) if body else None, {"Content-Type": "application/json"}
    reply = httpx.request(method, url, content=content, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False)
    return reply.raise_for_status().json()
