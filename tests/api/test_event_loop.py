"""Slow work stays off the event loop, in a server whose reading of recent counts can be held up."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import eventually, serving

PROGRAM = """
import os, threading, time
from pathlib import Path
from bikecast.cli.main import main
from bikecast.model.demand import forecaster

prepare_window, hold = forecaster.prepare_window, Path(os.environ["HOLD"])

def held_up(*arguments):
    assert threading.current_thread() is not threading.main_thread(), "counts were read on the event loop"
    if hold.exists():
        hold.write_text("working")
    while hold.exists():
        time.sleep(0.01)
    return prepare_window(*arguments)

forecaster.prepare_window = held_up
main()
"""


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return tmp_path_factory.mktemp("loop") / "hold"


@pytest.fixture(scope="module")
def server(trained_store, hold):
    with serving(trained_store, {"HOLD": hold}, program=(sys.executable, "-c", PROGRAM)) as running:
        yield running


def test_a_system_model_takes_in_an_observation_off_the_event_loop(server, city):
    clock, end = city.data.system.clock, city.data.history.end_hour
    for hour in range(end, end + 2):
        counts = [{"time": clock.iso(hour), "departures": 5}]
        server.post("/v1/models/city/observations", json={"counts": counts}).raise_for_status()
        answer = server.post("/v1/models/city/forecast", json={"start": clock.iso(end + 2), "hours": 1})
        assert answer.json()["observed_until"] == clock.iso(hour + 1)


def test_health_checks_and_small_forecasts_are_answered_during_large_work(server, hold):
    small = {"start": "2030-06-04T06:00", "hours": 2}
    server.post("/v1/models/city/forecast", json=small).raise_for_status()
    hold.touch()
    with ThreadPoolExecutor(1) as pool:
        try:
            levels = [level / 10 for level in range(1, 10)]
            large = pool.submit(server.post, "/v1/models/town/forecast", json={"hours": 336, "quantiles": levels})
            eventually(hold.read_text)
            assert server.get("/health/ready").status_code == 200
            assert server.post("/v1/models/city/forecast", json=small).status_code == 200
            assert not large.done()
        finally:
            hold.unlink()
    assert large.result().status_code == 200
