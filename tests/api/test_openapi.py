import re
import shutil

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from bikecast.store.store import STARTERS
from tests.servers import serving

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
MODELS = ("town", "city", "rows")
CASES_AN_OPERATION = 25


@pytest.fixture(scope="module")
def own_server(tmp_path_factory, trained_store):
    """Both kinds of model under names of the user's, and a database that may be filled with anything."""
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("api") / "store")
    shutil.copytree(STARTERS / "starter-book", store / "rows")
    with serving(store) as server:
        yield server


@pytest.fixture(scope="module")
def operations(own_server):
    schema = schemathesis.openapi.from_dict(own_server.get("/openapi.json").json())
    schema.config.update(base_url=str(own_server.base_url))
    return [result.ok() for result in schema.get_all_operations()]


def examples(server):
    """Each request that /docs offers: its path, method, model and body."""
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            names = [next(iter(p["examples"])) for p in operation.get("parameters", ()) if p["in"] == "path"]
            bodies = [None]
            if "requestBody" in operation:
                offered = operation["requestBody"]["content"]["application/json"].get("examples", {})
                bodies = [example["value"] for example in offered.values()]
            yield from ((path, method, next(iter(names), None), body) for body in bodies)


def test_every_route_has_an_example_that_succeeds_and_fits_the_schema(own_server, operations):
    untried = {(operation.path, operation.method): operation for operation in operations}
    by_route = dict(untried)
    for path, method, name, body in examples(own_server):
        reply = own_server.request(method, path.format(name=name), json=body)
        assert reply.status_code == 200, f"{path} {body}: {reply.text}"
        by_route[path, method].validate_response(reply)
        untried.pop((path, method), None)
    assert not untried


def test_the_examples_succeed_on_the_starters_too(tmp_path):
    with serving(tmp_path) as server:
        replies = [
            server.request(method, path.format(name=name), json=body) for path, method, name, body in examples(server)
        ]
    assert len(replies) > 10
    assert [(reply.url.path, reply.text) for reply in replies if reply.status_code != 200] == []


def test_the_api_page_loads_nothing_from_elsewhere(own_server):
    links = re.findall(r'(?:src|href)="([^"]+)"', own_server.get("/docs").text)
    assert len(links) >= 2
    assert all(re.match(r"/\w", link) and own_server.get(link).is_success for link in links)


@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests_meet_no_server_error_and_no_answer_outside_the_schema(own_server, operations, mode):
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
        @given(operation.as_strategy(generation_mode=mode), st.sampled_from([*MODELS * 3, None]))
        def check(case, model):
            # Made-up names and versions would end nearly every request at a 404.
            if model and case.path_parameters:
                case.path_parameters["name"] = model
                case.query = {name: value for name, value in (case.query or {}).items() if name != "version"}
            case.call_and_validate(checks=CHECKS)

        check()
