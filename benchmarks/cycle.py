"""Dispatch's cycle over HTTP: post an hour's counts of every station, then ask for the whole city's next day."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean, median

import numpy as np
import orjson
import psutil

from tests.servers import serving

MODEL = "/v1/models/large"
FLOWS = ("departures", "arrivals")
WEEK = 168
EIGHT_WEEKS = 8 * WEEK
HOURS_TO_COME = 200 * 24  # a model's counts end this long ago, because counts of the future are refused
THIS_CHECKOUT = Path(__file__).resolve().parents[1]
# Run by whichever checkout writes the store. A short training changes a model's accuracy, not its speed.
TRAINING = f"""
import sys
from pathlib import Path
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.store.store import Store
from bikecast.training.demand.train import train

store = Store(Path(sys.argv[1]))
for name, stations in (("small", 0), ("town", 30), ("large", int(sys.argv[2]))):
    if store.current(name) is None:
        data = simulate(stations, 56, end=SYSTEM.clock.current_hour() - {HOURS_TO_COME}).data
        train(data, name, store, promote=True, effort=0.05)
"""


def train_models(folder, stations, checkout=THIS_CHECKOUT):
    """Stores three synthetic models, unless they are there: a system's totals, a town, and a city of `stations`."""
    env = os.environ | {"PYTHONPATH": str(checkout / "app")}
    subprocess.run([sys.executable, "-c", TRAINING, folder, str(stations)], env=env, check=True)


def serving_checkout(checkout, store, prefix=()):
    """A server that runs a checkout's code, with the observations in the store."""
    return serving(store, {"PYTHONPATH": checkout / "app", "BIKECAST_DATABASE_URL": ""}, prefix=prefix)


class Dispatcher:
    """Writes a dispatch system's requests. Hours are numbered from the end of the model's own counts.

    The counts are drawn around the model's first week of forecasts, so that none of them is doubted.
    """

    def __init__(self, server):
        first = server.post(f"{MODEL}/forecast", json={"hours": 1, "stations": []}).raise_for_status().json()
        self._start = datetime.fromisoformat(first["observed_until"])
        week = {"start": self._start.isoformat(), "hours": WEEK, "quantiles": []}
        stations = server.post(f"{MODEL}/forecast", json=week).raise_for_status().json()["stations"]
        self._ids = [station["station_id"] for station in stations]
        self._means = np.array([[station[flow]["mean"] for flow in FLOWS] for station in stations])

    def observations(self, hours):
        rows = []
        for hour in hours:
            trips = np.random.default_rng(hour).poisson(self._means[:, :, hour % WEEK]).tolist()
            start = self._time(hour)
            for station_id, (departures, arrivals) in zip(self._ids, trips, strict=True):
                rows.append({"time": start, "station_id": station_id, "departures": departures, "arrivals": arrivals})
        return orjson.dumps({"counts": rows, "weather": self._weather(hours)})

    def forecast(self, hour):
        return orjson.dumps({"start": self._time(hour), "hours": 24, "weather": self._weather(range(hour, hour + 24))})

    def catch_up(self, server, hours):
        """Posts the first `hours`, a day at a time."""
        for first in range(0, hours, 24):
            _post(server, "observations", self.observations(range(first, min(first + 24, hours))))

    def cycle(self, server, hour):
        """Returns the seconds that posting an hour took, and those of the forecast after it."""
        observations, forecast = self.observations([hour]), self.forecast(hour + 1)
        began = time.perf_counter()
        _post(server, "observations", observations)
        posted = time.perf_counter()
        reply = _post(server, "forecast", forecast)
        ended = time.perf_counter()
        answer = orjson.loads(reply.content)
        if answer["observed_until"] != answer["times"][0] or len(answer["stations"]) != len(self._ids):
            raise SystemExit(f"the forecast from {answer['times'][0]} lacks the posted hour, or a station")
        return posted - began, ended - posted

    def _time(self, hour):
        return (self._start + timedelta(hours=hour)).isoformat()

    def _weather(self, hours):
        return [{"time": self._time(hour), "temperature_c": 15, "precipitation_mm": 0} for hour in hours]


def _post(server, action, content):
    reply = server.post(f"{MODEL}/{action}", content=content, headers={"Content-Type": "application/json"})
    if not reply.is_success:
        raise SystemExit(f"{action} answered {reply.status_code}: {reply.text}")
    return reply


def _time_cycles(server, dispatcher, hours):
    """The first cycle reads everything, as after any start, and is given apart."""
    first = sum(dispatcher.cycle(server, hours[0]))
    process = psutil.Process(server.process.pid)
    cpu_before = sum(process.cpu_times()[:2])
    posts, forecasts = zip(*(dispatcher.cycle(server, hour) for hour in hours[1:]), strict=True)
    cycles = np.add(posts, forecasts)
    seconds = {
        "median": median(cycles),
        "mean": mean(cycles),
        "slowest": max(cycles),
        "post": median(posts),
        "forecast": median(forecasts),
        "server_cpu": (sum(process.cpu_times()[:2]) - cpu_before) / len(cycles),
        "first": first,
    }
    return {name: round(1000 * value) for name, value in seconds.items()}


def compare_cycles(store, cycles, other=None, prefix=()):
    """Times the cycle with few observations stored and with eight weeks of them, in this checkout and in `other`.

    Each server gets its own copy of the store, with observations that `other` has written if it is given.
    """
    checkouts = {"other": other, "this": THIS_CHECKOUT} if other else {"this": THIS_CHECKOUT}
    figures = {}
    for case, stored_hours in {"few": 2, "eight weeks": EIGHT_WEEKS}.items():
        with tempfile.TemporaryDirectory() as folder:
            written = Path(folder, "written")
            shutil.copytree(store / "large", written / "large")
            with serving_checkout(other or THIS_CHECKOUT, written) as server:
                dispatcher = Dispatcher(server)
                dispatcher.catch_up(server, stored_hours)
            hours = range(stored_hours, stored_hours + 1 + cycles)
            times = {}
            for name, checkout in checkouts.items():
                with serving_checkout(checkout, shutil.copytree(written, Path(folder, name)), prefix) as server:
                    times[name] = figures[f"{case}, {name}: ms"] = _time_cycles(server, dispatcher, hours)
        if other:
            ratios = {
                key: round(times["other"][key] / times["this"][key], 1) for key in ("median", "mean", "server_cpu")
            }
            figures[f"{case}: times as fast"] = ratios
    return figures
