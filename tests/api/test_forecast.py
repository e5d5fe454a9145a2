import codecs
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import numpy as np
import orjson
import pytest

from bikecast.api import limits
from bikecast.api.answers import JsonResponse
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from tests.servers import problem

TOWN, CITY = "/v1/models/town/forecast", "/v1/models/city/forecast"
START = datetime(2030, 6, 4, 6)


def day(hours=24, **weather):
    rows = [{"time": (START + timedelta(hours=hour)).isoformat(), **weather} for hour in range(hours)]
    return {"start": START.isoformat(), "hours": hours, "weather": rows}


def test_an_empty_request_gives_a_day_for_every_station(server, town):
    answer = server.post(TOWN, json={}).json()
    assert (answer["model"], answer["version"], answer["weather"]) == ("town", "1", ["typical"] * 24)
    assert [station["station_id"] for station in answer["stations"]] == list(town.data.history.station_ids)
    assert list(answer["system"]["arrivals"]["quantiles"]) == ["0.1", "0.5", "0.9"]
    total = np.sum([station["departures"]["mean"] for station in answer["stations"]], axis=0)
    assert total == pytest.approx(answer["system"]["departures"]["mean"], abs=0.01)


def test_rain_in_either_form_lowers_the_forecast_and_missing_weather_widens_it(server):
    def trips_and_width(body):
        flow = server.post(CITY, json=body).json()["system"]["departures"]
        trips = sum(flow["mean"])
        return trips, (sum(flow["quantiles"]["0.9"]) - sum(flow["quantiles"]["0.1"])) / trips

    mild = {"temperature_c": 20, "humidity_pct": 60, "wind_kmh": 10, "snowfall_cm": 0}
    dry, dry_width = trips_and_width(day(**mild, condition="clear"))
    for rain in ({"precipitation_mm": 2}, {"condition": "light_rain"}):
        assert trips_and_width(day(**mild, **rain))[0] < 0.9 * dry
    assert trips_and_width({"start": START.isoformat()})[1] > dry_width


@pytest.mark.parametrize("hours", [2, 336])
def test_small_and_large_answers_are_those_of_the_python_api(server, trained_store, hours):
    body = day(hours, temperature_c=21.5) | {"quantiles": [level / 10 for level in range(1, 10)]}
    expected = Forecaster(load(Store(trained_store).read("town"))).forecast(ForecastRequest(**body)).document()
    assert [server.post(TOWN, json=body).json() for _ in range(2)] == [orjson.loads(JsonResponse(expected).body)] * 2


def test_requests_sent_together_get_their_own_answers_and_their_own_errors(server):
    bodies = [day(temperature_c=degrees) for degrees in range(24)]
    bodies[5]["stations"] = ["nowhere"]
    alone = [server.post(CITY, json=body) for body in bodies]
    with ThreadPoolExecutor(len(bodies)) as pool:
        together = list(pool.map(lambda body: server.post(CITY, json=body), bodies))
    assert [reply.status_code for reply in together] == [200] * 5 + [422] + [200] * 18
    means = [
        [r.json()["system"]["departures"]["mean"] for r in replies if r.is_success] for replies in (alone, together)
    ]
    np.testing.assert_allclose(*means, rtol=1e-4, atol=1e-3)
    assert means[0][0] != means[0][-1]


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        (day(temprature_c=3), "weather.0.temprature_c", "unknown field"),
        (day(temperature_c=300), "weather.0.temperature_c", "less than or equal to 60"),
        ({"start": "2030-06-04T06:30"}, "start", "not on the hour"),
        ({"start": "2030-03-10T02:00"}, "start", "never occurs"),
        ({"start": "1999-01-01T00:00"}, "start", "outside the years"),
        ({"weather": [{"time": "2030-06-04T06:30"}]}, "weather.0.time", "not on the hour"),
        ({"start": "04/06/2030 06:00"}, "start", "ISO 8601"),
        ({"hours": 2.5}, "hours", "whole number"),
        (day(temperature_c="17.5"), "weather.0.temperature_c", "no quotes"),
        ({"hours": 337}, "hours", "336"),
        ({"stations": ["nowhere"]}, "stations", "'nowhere'"),
        ({"stations": [94]}, "stations.0", "string"),
    ],
)
def test_bad_input_is_refused_with_the_field_and_the_cause(server, body, field, cause):
    refusal = problem(server.post(TOWN, json=body), 422)
    assert refusal["field"] == field
    assert cause in refusal["detail"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"{", "Invalid JSON"),
        (b"[]", "object"),
        (b'{"stations": ["Op\xe9ra"]}', "byte 17 of the body is not UTF-8"),
        (b'{"stations": ["\\ud800"]}', "Invalid JSON"),
        (b'{"weather": [{"time": "2030-06-04T06:00", "wind_kmh": NaN}]}', "finite"),
    ],
)
def test_a_body_that_cannot_be_read_is_refused(server, content, cause):
    assert cause in problem(server.post(TOWN, content=content), 422)["detail"]


def test_a_body_may_come_in_chunks_with_a_byte_order_mark_and_no_content_type(server):
    for content in (codecs.BOM_UTF8 + b'{"hours": 3}', iter([codecs.BOM_UTF8 + b'{"hou', b'rs": 3}'])):
        assert len(server.post(CITY, content=content).json()["times"]) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("padding", [0, limits.SMALL_BODY_BYTES])
def test_a_body_as_windows_saves_it_reads_the_same(server, encoding, padding):
    body = day(temperature_c=21.5)
    text = json.dumps(body, indent=4).replace("\n", "\r\n") + " " * padding
    assert server.post(CITY, content=text.encode(encoding)).json() == server.post(CITY, json=body).json()


def test_unknown_models_versions_routes_methods_and_parameters_are_named(server):
    assert "the store has city, town" in problem(server.post("/v1/models/paris/forecast", json={}), 404)["detail"]
    assert problem(server.post(f"{TOWN}?version=7", json={}), 404)["field"] == "version"
    assert problem(server.post(f"{TOWN}?verison=1", json={}), 422)["field"] == "verison"
    assert "no such route" in problem(server.post("/v1/models/town/forcast", json={}), 404)["detail"]
    assert "takes POST" in problem(server.get(TOWN), 405)["detail"]
    assert server.put("/v1/models/town/observations").headers["allow"] == "POST, DELETE"
    assert "paris" in problem(server.post("/v1/models/paris/rebalance", json={"hours": 0}), 404)["detail"]


def test_head_is_answered_like_get(server):
    for path in ("/health/ready", "/v1/models", "/v1/models/town", "/v1/models/town/counts"):
        head = server.head(path)
        assert (head.status_code, head.content) == (200, b"")
        assert int(head.headers["content-length"]) == len(server.get(path).content)


@pytest.mark.parametrize("route", ["forecast", "explain"])
@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain", "application/json"])
def test_a_body_is_json_whatever_curl_calls_it(server, route, content_type):
    content = codecs.BOM_UTF8 + b'{"hours": 3}'
    answer = server.post(f"/v1/models/city/{route}", content=content, headers={"Content-Type": content_type}).json()
    assert len(answer["times"]) == 3
