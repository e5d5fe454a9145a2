import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright
from starlette.exceptions import HTTPException

from bikecast.api.access import Access
from bikecast.settings import Settings
from tests.servers import eventually, problem, serving

KEY = "a-key-for-tests"
OBSERVE = "/v1/models/city/observations"
LOCAL_PROGRAM = {b"host": b"localhost:8000", b"content-type": b"application/json"}


@pytest.fixture(scope="module")
def keyed(trained_store):
    with serving(trained_store, {"BIKECAST_API_KEY": KEY}) as server:
        yield server


def test_with_a_key_every_route_under_v1_and_metrics_needs_it(keyed):
    guarded = 0
    for path, operations in keyed.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            url, is_open = path.format(name="town", id="match"), path.startswith("/health")
            assert ("security" in operation) != is_open
            for header in ("", "Bearer", "Bearer wrong", f"Basic {KEY}", f"Bearer {KEY}x", f"Bearer {KEY[:-1]}"):
                reply = keyed.request(method, url, headers={"Authorization": header})
                assert reply.status_code == (200 if is_open else 401)
            assert keyed.request(method, url, headers={"Authorization": f"bearer {KEY}"}).status_code in (200, 404, 422)
            guarded += not is_open
    assert guarded >= 5


def test_without_the_key_not_even_a_models_name_is_confirmed(keyed):
    assert problem(keyed.get("/v1/models/paris"), 401)["detail"] == problem(keyed.get("/v1/models/town"), 401)["detail"]
    assert keyed.get("/docs").status_code == 200


def test_the_api_page_sends_the_key_and_needs_no_other_host(keyed):
    with sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.set_default_timeout(90_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{keyed.base_url}/docs")
        page.get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill(KEY)
        page.locator(".modal-ux .authorize").click()
        page.locator(".modal-ux .btn-done").click()
        page.locator("#operations-models-forecast .opblock-summary-control").click()
        with page.expect_response("**/forecast") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.json()["weather"] == ["given", "given"]
    assert [url for url in asked if not url.startswith((str(keyed.base_url), "data:", "blob:"))] == []


def test_the_key_is_never_logged(keyed):
    keyed.get(f"/v1/models?key={KEY}", headers={"Authorization": f"Bearer {KEY}", "X-Request-ID": "with-key"})
    eventually(lambda: "with-key" in keyed.log())
    assert KEY not in keyed.log()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_with_no_key_a_web_page_or_a_proxy_cannot_write(server, headers, status):
    problem(server.post(OBSERVE, content=b"{}", headers={"Content-Type": "application/json"} | headers), status)


@pytest.mark.parametrize(
    "host", ["rebound.example", "rebound.example.:8000", "localhost.example", "127.0.0.1.example", "[broken"]
)
def test_with_no_key_a_site_that_points_its_name_here_reads_nothing_but_health(server, host):
    for path in ("/v1/models", "/v1/models/town/counts", "/metrics", "/openapi.json", "/"):
        assert "BIKECAST_ALLOWED_HOSTS" in problem(server.get(path, headers={"Host": host}), 403)["detail"]
    problem(server.post("/v1/models/town/forecast", json={}, headers={"Host": host}), 403)
    assert server.get("/health/ready", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "host",
    [
        "LocalHost:8000",
        "[::1]:8000",
        "192.0.2.1",
        "bikecast:8000",
        "bikecast_replica_1",
        "host.docker.internal:8000",
        "bikecast.dispatch.svc.cluster.local",
        "",
    ],
)
def test_addresses_and_the_names_of_containers_and_services_need_no_setting(server, host):
    assert server.get("/v1/models", headers={"Host": host}).status_code == 200


def test_any_name_will_do_with_the_key(keyed):
    assert keyed.get("/v1/models", headers={"Host": "bikes.example", "Authorization": f"Bearer {KEY}"}).is_success


def test_behind_a_proxy_the_allowed_names_read_and_the_write_key_works_under_any(trained_store, tmp_path):
    settings = {
        "BIKECAST_ALLOWED_HOSTS": "Bikes.example, *.dispatch.example",
        "BIKECAST_WRITE_KEY_FILE": tmp_path / "k",
    }
    with serving(trained_store, settings) as server:
        hosts = ("bikes.example:443", "north.dispatch.example", "other.example", "bikes.example.other.example")
        assert [server.get("/v1/models", headers={"Host": host}).status_code for host in hosts] == [200, 200, 403, 403]
        key = {"Authorization": f"Bearer {(tmp_path / 'k').read_text().strip()}"}
        assert server.post(OBSERVE, json={}, headers={"Host": "other.example"} | key).status_code == 200
        problem(server.post(OBSERVE, json={}, headers={"Host": "bikes.example"}), 401)


@pytest.mark.parametrize("workers", [1, 2])
def test_settings_given_in_python_reach_every_worker_and_win_over_the_environment(trained_store, workers):
    code = f"""
import sys
from bikecast.api.server import serve
from bikecast.settings import Settings
serve(Settings(api_key="{KEY}", require_models=["paris"]), "127.0.0.1", int(sys.argv[-1]), {workers})
"""
    with serving(trained_store, {"BIKECAST_API_KEY": "other"}, program=(sys.executable, "-c", code)) as server:
        eventually(lambda: server.log().count("Application startup complete") == workers, 120)
        server.headers["Connection"] = "close"
        for _ in range(10):
            problem(server.get("/v1/models", headers={"Authorization": "Bearer other"}), 401)
            assert server.get("/v1/models", headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
            assert "paris" in problem(server.get("/health/ready"), 503)["detail"]


def test_no_other_site_is_given_consent_to_write(server):
    asked = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in server.options(OBSERVE, headers=asked).headers


def test_with_no_key_only_a_server_on_loopback_takes_writes():
    for host in ("127.0.0.1", "::1", "localhost"):
        Access(Settings(), host).check_write("POST", LOCAL_PROGRAM)
    for host in ("0.0.0.0", "::", "", "192.0.2.1"):
        with pytest.raises(HTTPException, match="only a server bound to loopback"):
            Access(Settings(), host).check_write("POST", LOCAL_PROGRAM)


def test_a_generated_key_guards_writes_and_leaves_reads_open(tmp_path):
    access = Access(Settings(write_key_file=tmp_path / "key"), "0.0.0.0")
    access.check_read("/v1/models", {})
    access.check_write("POST", {b"authorization": b"Bearer " + (tmp_path / "key").read_bytes().strip()})
    with pytest.raises(HTTPException, match="401"):
        access.check_write("POST", LOCAL_PROGRAM)


@pytest.mark.parametrize("target", ["%2E%2E", "..%2Ftown", "town%00", "town?version=../../city/1", "town?version=."])
def test_names_and_versions_cannot_leave_the_store(server, target):
    problem(server.get(f"/v1/models/{target}"), 404)
