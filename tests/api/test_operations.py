import subprocess
import sys
from datetime import date, timedelta

import orjson

from tests.open_meteo import OpenMeteo
from tests.servers import COMMAND, eventually, fake_server, metric, problem, serving


def test_each_request_is_logged_as_json_under_the_id_that_its_answer_carries(server):
    reply = server.post("/v1/models/town/forecast", json={"hours": 0})
    request_id = reply.headers["x-request-id"]
    assert problem(reply, 422)["request_id"] == request_id
    eventually(lambda: f'"{request_id}"' in server.log())
    (line,) = [line for line in map(orjson.loads, server.log().splitlines()) if line.get("request_id") == request_id]
    assert (line["method"], line["path"], line["status"]) == ("POST", "/v1/models/town/forecast", 422)


def test_a_callers_request_id_is_kept_if_it_is_plain(server):
    for given, kept in (("trace-12.a", True), ('"quoted" text', False), ("x" * 200, False)):
        assert (server.get("/health/live", headers={"X-Request-ID": given}).headers["x-request-id"] == given) == kept


def test_metrics_count_by_route_and_never_by_what_a_caller_wrote(server):
    route = "/v1/models/{name}/forecast"
    before = metric(server, "bikecast_request_duration_seconds_count", route=route) or 0
    server.post("/v1/models/made-up/forecast", json={})
    server.get("/made-up")
    assert metric(server, "bikecast_request_duration_seconds_count", route=route) == before + 1
    assert metric(server, "bikecast_model_version", model="town") == 1
    assert "made-up" not in server.get("/metrics").text


def test_hours_left_out_come_from_the_provider_or_are_typical_when_it_fails(trained_store):
    with (
        fake_server(service := OpenMeteo(key="weather-key")) as url,
        serving(trained_store, {"BIKECAST_WEATHER_URL": url, "BIKECAST_WEATHER_KEY": "weather-key"}) as server,
    ):

        def forecast(**body):
            return server.post("/v1/models/city/forecast", json={"hours": 3} | body).json()

        eventually(lambda: forecast()["weather"] == ["provider"] * 3)
        times = forecast()["times"]
        mixed = forecast(start=times[0], weather=[{"time": times[1], "temperature_c": 9}])
        assert mixed["weather"] == ["provider", "given", "provider"]
        assert metric(server, "bikecast_provider_failures_total") == 0

        service.key = "changed"
        weeks_ago = f"{date.today() - timedelta(weeks=2)}T12:00"
        assert forecast(start=weeks_ago)["weather"] == ["typical"] * 3
        eventually(lambda: metric(server, "bikecast_provider_failures_total", provider="weather") == 1)
        assert "HTTP 400" in server.log()
        assert "weather-key" not in server.log()


def test_a_port_in_use_stops_the_command_with_one_message(server):
    ended = subprocess.run([*COMMAND, "serve", "--port", str(server.port)], capture_output=True, text=True)
    assert ended.returncode != 0
    assert f"cannot listen on 127.0.0.1:{server.port}" in ended.stderr
    assert len(ended.stderr.splitlines()) == 1


def test_the_server_starts_without_the_libraries_that_only_some_routes_need():
    heavy = {"pandas", "pyarrow", "scipy", "duckdb", "plotly", "ortools", "numba", "bikecast.training"}
    code = f"import sys, bikecast.api.server, bikecast.api.app; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
