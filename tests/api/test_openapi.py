import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.servers import serving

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
def own_server(mixed_store):
    """Its database may be filled with anything."""
    with serving(mixed_store) as server:
        yield server


@pytest.fixture(scope="module")
def operations(own_server):
    schema = schemathesis.openapi.from_dict(own_server.get("/openapi.json").json())
    schema.config.update(base_url=str(own_server.base_url))
    return [result.ok() for result in schema.get_all_operations()]


def examples(server):
    """Each request that /docs offers: its path, method, model, query and body."""
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            names = [next(iter(p["examples"])) for p in operation.get("parameters", ()) if p["in"] == "path"]
            in_query = [p for p in operation.get("parameters", ()) if p["in"] == "query" and "examples" in p]
            query = {p["name"]: next(iter(p["examples"].values()))["value"] for p in in_query}
            bodies = [None]
            if "requestBody" in operation:
                offered = operation["requestBody"]["content"]["application/json"].get("examples", {})
                bodies = [example["value"] for example in offered.values()]
            yield from ((path, method, next(iter(names), None), query, body) for body in bodies)


def test_every_route_has_an_example_that_succeeds_and_fits_the_schema(own_server, operations):
    untried = {(operation.path, operation.method): operation for operation in operations}
    by_route = dict(untried)
    for path, method, name, query, body in examples(own_server):
        reply = own_server.request(method, path.format(name=name, id="example"), params=query, json=body)
        assert reply.status_code == 200, f"{path} {body}: {reply.text}"
        by_route[path, method].validate_response(reply)
        untried.pop((path, method), None)
    assert not untried


def test_the_examples_succeed_on_the_starters_too(tmp_path):
    with serving(tmp_path) as server:
        replies = [
            server.request(method, path.format(name=name, id="example"), params=query, json=body)
            for path, method, name, query, body in examples(server)
        ]
    assert len(replies) > 10
    assert [(reply.url.path, reply.text) for reply in replies if reply.status_code != 200] == []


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
        if mode == GenerationMode.NEGATIVE and "{name}" not in operation.path:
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
