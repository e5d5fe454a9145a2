import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import answer_to, in_state, press, shown_number

NOON = "2025-06-01T12:00"


def total(page):
    return shown_number(page.locator("#total b"))


def forecast(server, model, **request):
    return server.post(f"/v1/models/{model}/forecast", json=request).json()


def open_at_noon(visit, server, address):
    """A fixed start, so that the turn of an hour cannot come between the page's forecast and the test's."""
    page = visit.open(server.base_url, f"{address}&view=forecast")
    page.get_by_label("Start, if not now").fill(NOON)
    expect(page.locator("#chart")).to_contain_text("1 Jun 2025")
    return page


def test_it_opens_on_a_forecast_beside_the_reported_counts(visit, server):
    page = visit.open(server.base_url)
    page.get_by_label("Model").select_option("town")
    expect(page.locator("#synthetic")).to_be_visible()
    page.get_by_role("link", name="Forecast").click()
    expect(page.locator("#chart polygon.band")).to_be_visible()
    assert page.locator("#chart rect.counted").count() in (23, 24)  # an hour may have turned since the report


def test_a_station_shows_the_api_s_figures_on_the_system_s_clock(visit, server):
    page = open_at_noon(visit, server, "/#model=town")
    page.select_option("#station", "103")
    explained = answer_to(page, "explain", lambda: press(page, "Arrivals"))
    arrivals = forecast(server, "town", start=NOON, stations=["103"])["stations"][0]["arrivals"]
    expect(page.locator("#total")).to_contain_text("arrivals in 24 h")
    expect(page.locator("#forecast-title")).to_have_text("Cedar St & Avenue 1")
    assert explained["station_id"] == "103"
    assert total(page) == pytest.approx(sum(arrivals["mean"]), rel=0.06)

    divider = page.locator("#chart .divider").bounding_box()
    page.locator("#chart").hover(position={"x": divider["x"] - page.locator("#chart").bounding_box()["x"] + 5, "y": 60})
    low, high = (arrivals["quantiles"][level][0] for level in ("0.1", "0.9"))
    expect(page.locator("#chart .tip")).to_contain_text(re.compile(f"Sun 12:00.*80%: {low} to {high}$"))
    expect(page.locator("#why")).to_contain_text(re.compile("Sun 12:00.*Time of week"))
    page.reload()
    expect(page.locator("#forecast-title")).to_have_text("Cedar St & Avenue 1")


def test_rain_and_cold_lower_the_forecast_until_undone(visit, server):
    page = open_at_noon(visit, server, "/#model=city")
    expect(page.locator("#view-stations")).to_be_hidden()
    usual = page.locator("#total b").inner_text()
    press(page, "Heavy")
    expect(page.locator("#total .badge")).to_have_text(re.compile(f"\N{MINUS SIGN}\\d+% from {usual}"))
    hours = [f"2025-06-{1 + hour // 24:02}T{hour % 24:02}:00" for hour in range(12, 36)]
    wet = forecast(server, "city", start=NOON, weather=[{"time": hour, "precipitation_mm": 4} for hour in hours])
    rainy = page.locator("#total b").inner_text()
    assert total(page) == pytest.approx(sum(wet["system"]["departures"]["mean"]), abs=1)

    page.get_by_role("slider", name="Temperature").fill("2")
    expect(page.locator("#total b")).not_to_have_text(rainy)
    assert total(page) < sum(wet["system"]["departures"]["mean"])
    press(page, "Undo changes")
    expect(page.locator("#total b")).to_have_text(usual)
    expect(page.locator("#chart .before")).to_have_count(0)


@pytest.mark.parametrize("layer", ["hidden1", "hidden2"])
def test_a_neuron_is_read_and_silenced(visit, server, layer):
    page = open_at_noon(visit, server, "/#model=city")
    press(page, layer)
    expect(page.locator("#neuron-head")).to_contain_text(layer)
    row = page.locator("button.heat-row").nth(1)
    number = row.locator("b").inner_text()
    row.click()
    neuron = server.get("/v1/models/city/neurons", params={"layer": layer, "neuron": number}).json()
    neuron = neuron["layers"][0]["neurons"][0]
    expect(page.locator("#neuron-head")).to_contain_text(f"neuron {number} ")
    expect(page.locator("#neuron h3")).to_have_text(neuron["label"])
    expect(page.locator("#weights")).to_contain_text(max(neuron["weights"], key=lambda n: abs(neuron["weights"][n])))

    press(page, "Silence")
    expect(page.locator(".heat-row.silenced i[title$=': 0']")).to_have_count(24)
    request = {"start": NOON, "scale_neurons": {layer: {number: 0}}}
    silenced = server.post("/v1/models/city/activations", json=request).json()["forecast"]
    assert total(page) == pytest.approx(sum(silenced["system"]["departures"]["mean"]), abs=1)
    press(page, "Restore")
    expect(page.locator("#total .badge")).to_have_count(0)


def test_old_counts_are_pointed_out_and_one_click_away(visit, server):
    page = visit.open(server.base_url, "/#model=city")
    expect(page.locator("#forecast-note .warning")).to_have_text("Counts up to 2 Jun 2025, 00:00.")
    press(page, "Show the latest counts")
    expect(page.locator("#chart rect.counted")).to_have_count(48)


def test_doubted_hours_are_named_in_one_line(visit, server):
    def with_doubts(route):
        answer = route.fetch().json()
        answer["forecast"]["doubted_hours"] = [
            {"time": f"2025-06-01T{hour}:00:00-04:00", "reason": "too_few"} for hour in (14, 15)
        ]
        route.fulfill(json=answer)

    page = visit.open(server.base_url, "/#model=city")
    in_state(page, "forecast", "ready")
    expect(page.locator("#doubts")).to_have_count(0)
    page.route(re.compile("/activations"), with_doubts)
    press(page, "Arrivals")
    line = "Counts of 2 hours look wrong and are left out (the latest 1 Jun 2025, 15:00, too few trips)."
    expect(page.locator("#doubts")).to_have_text(line)
    page.unroute_all(behavior="wait")


def test_a_table_model_is_swept_over_a_column(visit, server):
    page = visit.open(server.base_url, "/#model=starter-book")
    expect(page.locator("#forecast-title")).to_have_text("cnt by hr")
    expect(page.locator("button.heat-row")).to_have_count(10)
    usual = page.locator("#total b").inner_text()
    with page.expect_request(re.compile("/explain")) as request:
        page.get_by_label("weathersit").last.select_option("3")
    expect(page.locator("#total b")).not_to_have_text(usual)
    rows = request.value.post_data_json["rows"]
    assert [(row["hr"], row["weathersit"]) for row in rows] == [(str(hour), "3") for hour in range(24)]
    predictions = server.post("/v1/models/starter-book/predict", json={"rows": rows}).json()["predictions"]
    assert total(page) == pytest.approx(sum(predictions) / 24, rel=0.01)
    press(page, "Silence")
    expect(page.locator("#chart .before")).to_be_attached()
