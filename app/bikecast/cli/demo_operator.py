"""The demo town's operator. Like a real one, it publishes stock as a GBFS feed and posts each hour's counts."""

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
from bikecast.data.history import FLOWS, SHARES, DataSet
from bikecast.data.weather import WEATHER_COLUMNS

_REPORT_SECONDS = 30
_HOURS_OF_DRIFT = 8


class Operator:
    """`town` runs on past `first_hour`, the first that the model has not seen, and is told as the clock reaches it."""

    def __init__(self, town: DataSet, first_hour: int, seed: int) -> None:
        self._town, self._clock, self._unreported = town, town.system.clock, first_hour
        self._docks = np.array([station.capacity for station in town.stations])
        self._bikes_at_first = (self._docks * np.random.default_rng(seed).beta(2, 2, len(self._docks))).astype(int)

    def station_status(self, now: float) -> dict[str, Any]:
        """An uneven stock, after a shift of the town's trips with no van about."""
        hour, bikes = self._clock.hour_at(now), self._bikes_at_first
        trips = self._town.history.between(hour - _HOURS_OF_DRIFT, hour + 1).counts
        gains = trips[..., FLOWS.index("arrivals")] - trips[..., FLOWS.index("departures")]
        gains[-1:] *= (now - self._clock.start(hour)) / HOUR_SECONDS
        for gain in gains.round().astype(int):
            bikes = np.clip(bikes + gain, 0, self._docks)
        working = {"is_installed": True, "is_renting": True, "is_returning": True, "last_reported": int(now)}
        rows = zip(self._town.stations, bikes.tolist(), (self._docks - bikes).tolist(), strict=True)
        return {
            "stations": [
                {"station_id": station.station_id, "num_bikes_available": held, "num_docks_available": free, **working}
                for station, held, free in rows
            ]
        }

    def observations(self, hour: int) -> dict[str, Any]:
        history, moment = self._town.history.between(hour, hour + 1), self._clock.iso(hour)
        weather = zip(WEATHER_COLUMNS, history.weather[0].tolist(), strict=True)
        # The simulated trips never met an empty station, whatever the feed's samples say.
        shares = dict.fromkeys(SHARES, 1)
        return {
            "counts": [
                {"time": moment, "station_id": station_id, **dict(zip(FLOWS, trips, strict=True)), **shares}
                for station_id, trips in zip(history.station_ids, history.counts[0].tolist(), strict=True)
            ],
            "weather": [{"time": moment, **{column: value for column, value in weather if not np.isnan(value)}}],
        }

    def report(self, url: str, now: float) -> None:
        """Posts each hour that has ended since the last report."""
        for hour in range(self._unreported, min(self._clock.hour_at(now), self._town.history.end_hour)):
            httpx.post(url, json=self.observations(hour), trust_env=False).raise_for_status()
            self._unreported = hour + 1

    def keep_reporting(self, url: str) -> None:
        while True:
            with suppress(httpx.HTTPError):  # the next round sends it again
                self.report(url, time.time())
            time.sleep(_REPORT_SECONDS)

    @contextmanager
    def feed(self, host: str) -> Iterator[str]:
        """Yields the address of its gbfs.json."""
        station_status = self.station_status

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                now, feeds = time.time(), [{"name": "station_status", "url": f"{root}/station_status.json"}]
                data = {"en": {"feeds": feeds}} if self.path == "/gbfs.json" else station_status(now)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(orjson.dumps({"version": "2.3", "last_updated": int(now), "ttl": 30, "data": data}))

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer((host, 0), Handler) as server:
            root = f"http://{host}:{server.server_port}"
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"{root}/gbfs.json"
            finally:
                server.shutdown()
