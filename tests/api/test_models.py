import numpy as np

from tests.servers import problem


def test_the_listing_names_each_model_and_its_version(server):
    listed = server.get("/v1/models").json()["models"]
    assert [(model["name"], model["version"], model["kind"]) for model in listed] == [
        ("city", "1", "demand"),
        ("town", "1", "demand"),
    ]


def test_a_model_is_described_by_its_stations_inputs_and_scores(server, town):
    described = server.get("/v1/models/town").json()
    assert [station["name"] for station in described["stations"]] == [station.name for station in town.data.stations]
    assert "temperature_c" in described["inputs"]
    assert described["scores"]["wql"] == described["versions"][0]["scores"]["wql"] > 0


def test_recent_counts_are_those_trained_on(server, town):
    history, clock = town.data.history, town.data.system.clock
    system = server.get("/v1/models/town/counts").json()
    assert system["times"][-1] == clock.iso(history.end_hour - 1)
    assert system["departures"] == np.nansum(history.counts[-48:, :, 0], axis=1).tolist()
    query = {"station": history.station_ids[2], "hours": 3, "until": clock.iso(history.end_hour + 1)}
    station = server.get("/v1/models/town/counts", params=query).json()
    assert station["arrivals"] == [*history.counts[-2:, 2, 1].tolist(), None]
    assert problem(server.get("/v1/models/town/counts?station=nowhere"), 422)["field"] == "station"
