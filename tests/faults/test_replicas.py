from pathlib import Path

import pytest
import yaml

from tests.postgres import PASSWORD
from tests.servers import eventually, problem, serving

DATABASE = "BIKECAST_DATABASE_URL"


@pytest.fixture(scope="module")
def replicas(trained_store, postgres):
    """One connects over the network, and the other through a socket as the compose file's replicas do."""
    replica = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]["replica"]
    by_socket = replica["environment"][DATABASE].replace("host=/run/postgresql", postgres.socket)
    with (
        serving(trained_store, {DATABASE: postgres.new_database("bikecast")}) as one,
        serving(trained_store, {DATABASE: by_socket}) as other,
    ):
        yield one, other


@pytest.fixture
def forecast(hours):
    return lambda server: server.post("/v1/models/town/forecast", json={"start": hours[-1]}).raise_for_status().json()


@pytest.fixture
def observe(hours, replicas, forecast):
    station_id = forecast(replicas[0])["stations"][0]["station_id"]

    def post(server, departures, **fields):
        counts = [{"time": time, "station_id": station_id, "departures": departures} for time in hours]
        return server.post("/v1/models/town/observations", json={"counts": counts, **fields})

    return post


def test_what_one_replica_is_sent_gives_the_same_forecast_from_the_other(replicas, observe, forecast):
    one, other = replicas
    before = forecast(other)
    observe(one, 9, stations=[{"station_id": "pier", "latitude": 40, "longitude": -76}]).raise_for_status()
    after = forecast(one)
    assert after["stations"][0] != before["stations"][0]
    assert after["stations"][-1]["station_id"] == "pier"
    eventually(lambda: forecast(other) == after)


@pytest.mark.parametrize("fault", ["away", "frozen"])
def test_without_the_database_forecasts_go_on_writes_get_503_and_all_recovers(
    replicas, postgres, observe, forecast, fault
):
    one, other = replicas
    observe(one, 2).raise_for_status()
    known = forecast(one)
    eventually(lambda: forecast(other) == known)
    with getattr(postgres, fault)():
        for server in replicas:
            assert "database is unavailable" in problem(observe(server, 30), 503)["detail"]
            assert forecast(server) == known
            assert server.post("/v1/models/town/forecast", json={"hours": 5}).is_success
            assert server.get("/health/ready").is_success
    eventually(lambda: observe(other, 7).is_success)
    assert forecast(other) != known
    eventually(lambda: forecast(one) == forecast(other))
    assert PASSWORD not in one.log() + other.log()
