import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from bikecast.data.simulation import SYSTEM
from bikecast.store.store import STARTERS
from tests.api.examples import examples
from tests.servers import problem, serving

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
MODELS = ("town", "town", "town", "city", "rows")
CASES_AN_OPERATION = int(os.environ.get("FUZZ_CASES", 20))
TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt]")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("openapi") / "observations.sqlite"


@pytest.fixture(scope="module")
def own_server(mixed_store, database):
    """As in a checkout, the starters are beside the operator's models. Its database may be filled with anything."""
    store = shutil.copytree(mixed_store, database.parent / "store")
    for name in ("starter-book", "starter-washington"):
        shutil.copytree(STARTERS / name, store / name)
    with serving(store, {"BIKECAST_DATABASE_URL": f"sqlite:///{database}"}) as server:
        yield server


@pytest.fixture(scope="module")
def operations(own_server):
    schema = schemathesis.openapi.from_dict(own_server.get("/openapi.json").json())
    schema.config.update(base_url=str(own_server.base_url))
    return [result.ok() for result in schema.get_all_operations()]


def stored(database):
    """Everything in the database but the kept forecasts, which a background job adds to."""
    with closing(sqlite3.connect(database)) as connection:
        return [statement for statement in connection.iterdump() if "bikecast_forecasts" not in statement]


def test_every_example_succeeds_on_the_operators_own_model_and_stores_nothing(own_server, database, operations, town):
    station, other = town.data.history.station_ids[:2]
    hours = "2019-06-01T08:00", SYSTEM.clock.iso(SYSTEM.clock.current_hour() - 1)
    counts = [{"time": time, "station_id": station, "departures": 9} for time in hours]
    event = {"kind": "fair", "from": "2026-05-01T10:00", "until": "2026-05-01T18:00"}
    for method, route, body in (
        ("POST", "observations", {"counts": counts}),
        ("PUT", "events/example", event),
        ("PUT", "travel_times", {"station_ids": [station, other], "minutes": [[0, 4], [5, 0]]}),
    ):
        own_server.request(method, f"/v1/models/town/{route}", json=body).raise_for_status()
    before, by_route = stored(database), {(operation.path, operation.method): operation for operation in operations}

    answers = {}
    for example in examples(own_server):
        reply = example.send(own_server)
        assert reply.status_code == 200, f"{example.route} {example.body}: {reply.text}"
        by_route[example.route, example.method].validate_response(reply)
        assert example.in_path.get("name") in (None, "town", "rows")
        answers[example.route, example.method] = reply
    assert answers.keys() == by_route.keys()
    assert {("/v1/models/rows/activations", "post"), ("/v1/models/rows/explain", "post")} <= answers.keys()
    assert stored(database) == before
    deletion = answers["/v1/models/{name}/observations", "delete"].json()
    assert (deletion["hours"], deletion["dry_run"]) == (1, True)
    assert own_server.get("/v1/models/town/counts", params={"hours": 1}).json()["departures"] == [9]


def test_a_dry_run_refuses_what_the_real_request_would(own_server):
    count = {"time": "2025-06-02T08:00", "departures": 1}
    reply = own_server.post("/v1/models/town/observations?dry_run=true", json={"counts": [count]})
    assert "each count needs one" in problem(reply, 422)["detail"]


def test_on_a_fresh_install_each_example_succeeds_or_says_how_to_get_its_model(tmp_path):
    with serving(tmp_path, {"BIKECAST_DATABASE_URL": ""}) as server:
        replies = [(example, example.send(server)) for example in examples(server)]
    failed = {example.route.rpartition("}/")[2]: (example, reply) for example, reply in replies if not reply.is_success}
    assert {route.partition("/")[0] for route in failed} <= {"rebalance", "plan", "travel_times", "fleet"}
    assert all("`bikecast demo`" in example.operation["description"] for example, _ in failed.values())
    assert "`bikecast demo`" in problem(failed["rebalance"][1], 422)["detail"]
    assert list(tmp_path.iterdir()) == []


def test_without_a_table_model_predict_says_how_to_get_one(server):
    (example,) = [example for example in examples(server) if example.route.endswith("predict")]
    assert "--recipe" in example.operation["description"]


def plausible(value, ids, chance, field=None):
    """With real stations and hours for made-up ones, which would end nearly every request at its first check."""
    if isinstance(value, dict):
        return {key: plausible(item, ids, chance, key) for key, item in value.items() if key != "version"}
    if isinstance(value, list):
        return [plausible(item, ids, chance, field) for item in value]
    if isinstance(value, str) and TIME.match(value):
        return f"2025-06-0{chance.randint(1, 3)}T{chance.randrange(24):02}:00:00Z"
    if isinstance(value, str) and field in ("station", "station_id", "stations", "from", "to"):
        return chance.choice(ids)
    return value


@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests_meet_no_server_error_and_no_answer_outside_the_schema(operations, town, mode):
    statuses = set()
    for operation in operations:
        is_repeated = operation.path.startswith("/v1/models/rows/")
        if is_repeated or (mode == GenerationMode.NEGATIVE and "{name}" not in operation.path):
            continue

        @seed(1)
        @settings(
            max_examples=CASES_AN_OPERATION,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.randoms(use_true_random=True))
        def check(case, chance):
            if case.path_parameters and chance.random() < 0.9:
                case.path_parameters["name"] = chance.choice(MODELS)
                case.query, case.body = plausible([case.query, case.body], town.data.history.station_ids, chance)
            statuses.add(case.call_and_validate(checks=CHECKS).status_code)

        check()
    assert {404, 422 if mode == GenerationMode.NEGATIVE else 200} <= statuses
