"""The live score through a real server. tests/live/scores has its rules."""

import shutil
import time
from contextlib import closing
from datetime import datetime

import pytest

from bikecast.data.simulation import SYSTEM
from bikecast.live.observations import Observations
from bikecast.live.scores.archive import Archive
from bikecast.live.scores.days import Day
from bikecast.live.scores.recording import GRACE_SECONDS
from bikecast.store.loading import load
from bikecast.store.store import STARTERS, Store
from tests.demand import at, count_rows, steady_weather, tell, true_weather
from tests.live.scores.replaying import FIRST, LAST, midnight, with_another_week
from tests.open_meteo import OpenMeteo
from tests.servers import eventually, fake_server, metric, problem, serving

MODEL = "/v1/models/town"


@pytest.fixture
def store(trained_store, tmp_path):
    shutil.copytree(trained_store / "town", tmp_path / "store/town")
    return Store(tmp_path / "store")


def post(server, route, **body):
    return server.post(f"{MODEL}/{route}", json=body, headers={"Connection": "close"}).raise_for_status().json()


def test_a_replay_on_two_workers_is_scored_as_dispatch_got_it(store, town, postgres):
    data, got = with_another_week(town), []
    with serving(store.path, {"BIKECAST_DATABASE_URL": postgres.new_schema()}, ["--workers", "2"]) as server:
        for first in map(midnight, range(3)):
            post(server, "forecast", start=at(first), weather=steady_weather(first, precipitation_mm=4))
            answer = post(server, "forecast", start=at(first), weather=true_weather(data, first))
            got.append(sum(sum(flow["mean"]) for flow in answer["system"].values()))
            post(server, "observations", counts=count_rows(data, first, first + 24))
        current = store.read("town")
        store.promote("town", store.add("town", current.files, current.manifest))
        eventually(lambda: server.log().count("serving town version 2") == 2, 60)
        post(server, "observations", counts=count_rows(data, midnight(3), LAST))
        scores = server.get(f"{MODEL}/scores").json()
        assert [day["version"] for day in scores["by_day"]] == list("1112222")
        assert [day["forecast"] for day in scores["by_day"][:3]] == pytest.approx(got, abs=0.1)
        assert scores["overall"]["counted"] == data.history.between(FIRST, LAST).counts.sum()
        assert metric(server, "bikecast_doubted_hours", model="town") == 0

        lagging = range(midnight(6) + 14, midnight(6) + 17)
        rows = count_rows(data, lagging.start, lagging.stop)
        post(server, "observations", counts=[row | {"departures": 0, "arrivals": 0} for row in rows])
        doubted = server.get(f"{MODEL}/scores").json()["doubted_hours"]
        assert [hour["time"] for hour in doubted] == list(map(at, lagging))
        assert metric(server, "bikecast_doubted_hours", model="town") == 3
        assert metric(server, "bikecast_last_doubted_hour_timestamp_seconds") == SYSTEM.clock.start(lagging[-1])

        assert problem(server.get(f"{MODEL}/scores?days=93"), 422)["field"] == "days"
        with postgres.away():
            post(server, "forecast", start=at(LAST), weather=true_weather(data, LAST - 24))
            problem(server.get(f"{MODEL}/scores"), 503)


def test_a_server_that_was_down_at_midnight_keeps_todays_forecast_though_nobody_asks(store, tmp_path):
    url, model = f"sqlite:///{tmp_path / 'observations.sqlite'}", load(store.read("town"))
    today = Day.of(SYSTEM.clock, SYSTEM.clock.hour_at(time.time() - GRACE_SECONDS))
    with closing(Observations(url)) as observations, fake_server(OpenMeteo()) as provider:
        tell(observations, model, counts=[{"time": at(today.first - 1), "station_id": "101", "departures": 1}])
        with serving(store.path, {"BIKECAST_DATABASE_URL": url, "BIKECAST_WEATHER_URL": provider}):
            kept = eventually(lambda: Archive(observations, model).read(today.date), 60)
    hours_left = today.end - SYSTEM.clock.hour_at(kept.recorded_at)
    assert kept.weather.get("provider", 0) in (hours_left, hours_left + 1)  # the hours gone by would be hindsight


def test_trying_out_a_starter_writes_nothing(tmp_path):
    shutil.copytree(STARTERS / "starter-washington", tmp_path / "starter-washington")
    files, starter = sorted(tmp_path.rglob("*")), "/v1/models/starter-washington"
    start = SYSTEM.clock.hour(datetime(2013, 1, 1))
    weather = [{"time": at(start + hour), "temperature_c": hour / 4} for hour in range(24)]
    with serving(tmp_path, {"BIKECAST_DATABASE_URL": ""}) as server:
        server.post(f"{starter}/forecast", json={"start": at(start), "weather": weather}).raise_for_status()
        scores = server.get(f"{starter}/scores").raise_for_status().json()
    assert (scores["by_day"], scores["overall"]["counted"]) == ([], 0)
    assert sorted(tmp_path.rglob("*")) == files


def test_a_database_that_cannot_be_written_costs_no_forecast(store, town):
    (store.path / "file").touch()
    with serving(store.path, {"BIKECAST_DATABASE_URL": f"sqlite:///{store.path}/file/observations.sqlite"}) as server:
        answer = post(server, "forecast", start=at(FIRST), weather=true_weather(with_another_week(town), FIRST))
        assert answer["weather"] == ["given"] * 24
        assert server.get(f"{MODEL}/scores").json()["by_day"] == []
        assert "Traceback" not in server.log()
