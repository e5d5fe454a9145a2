import pytest

from tests.servers import serving

TOWN = "/v1/models/town"


@pytest.fixture(scope="module")
def server(trained_store):
    with serving(trained_store) as running:
        yield running


def counts(server, **query):
    return server.get(f"{TOWN}/counts", params=query).raise_for_status().json()


def test_an_hour_with_few_of_its_minutes_or_stations_is_marked(server, town):
    whole = {"departures": 2, "arrivals": 2}
    ten_minutes = whole | {"renting_share": 1 / 6, "returning_share": 1 / 6}
    ids = town.data.history.station_ids
    hours = {"08": (ids, whole), "09": (ids, ten_minutes), "10": (ids[:1], whole)}
    rows = [
        {"time": f"2025-06-02T{hour}:00", "station_id": station_id, **row}
        for hour, (stations, row) in hours.items()
        for station_id in stations
    ]
    server.post(f"{TOWN}/observations", json={"counts": rows}).raise_for_status()
    window = {"until": "2025-06-02T12:00", "hours": 4}
    last_week = town.data.history.counts[-168:].sum(axis=(0, 2))
    coverage = [1, 1 / 6, last_week[0] / last_week.sum(), 0]
    assert counts(server, **window)["coverage"]["departures"] == pytest.approx(coverage, abs=0.01)
    assert counts(server, **window, station=ids[1])["coverage"]["arrivals"] == pytest.approx([1, 1 / 6, 0, 0], abs=1e-3)


def test_the_recorded_weather_can_be_sent_to_forecast_as_it_is(server, town):
    answer = counts(server, until="2025-06-02T00:00", hours=6)
    assert [row["temperature_c"] for row in answer["weather"]] == pytest.approx(
        town.data.history.weather[-6:, 0], abs=0.01
    )
    request = {"start": answer["times"][0], "hours": 6, "weather": answer["weather"]}
    assert server.post(f"{TOWN}/forecast", json=request).json()["weather"] == ["given"] * 6


def test_it_says_from_when_counts_are_kept(server):
    first = counts(server)["kept_from"]
    before = counts(server, until=first, hours=2)
    assert (before["departures"], before["weather"]) == ([None, None], [])
    assert None not in counts(server, until=first.replace("T00", "T02"), hours=2)["departures"]
