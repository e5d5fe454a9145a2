import codecs
import re
from collections import Counter
from itertools import cycle

import orjson
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import answer_to, choose_stock, in_state, press, shown_number, station_status
from tests.servers import fake_server, serving

UNEVEN = {str(101 + number): 20 * (number % 2) for number in range(12)}
NOON = "2025-06-01T12:00"


def total(page):
    return shown_number(page.locator("#total b"))


def forecast(server, model, **request):
    return server.post(f"/v1/models/{model}/forecast", json=request).json()


def open_at_noon(visit, server, address):
    """A fixed start, so that the turn of an hour cannot come between the page's forecast and the test's."""
    page = visit.open(server.base_url, address)
    page.get_by_label("Start, if not now").fill(NOON)
    expect(page.locator("#chart")).to_contain_text("1 Jun 2025")
    return page


def test_it_opens_on_a_forecast_beside_the_reported_counts(visit, server):
    page = visit.open(server.base_url)
    page.get_by_label("Model").select_option("town")
    expect(page.locator("#chart polygon.band")).to_be_visible()
    expect(page.locator("#synthetic")).to_be_visible()
    expect(page.locator("#map .station")).to_have_count(12)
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
    expect(page.locator("#dispatch")).to_be_hidden()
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


def test_a_stock_file_colours_the_map_and_lists_the_moves(visit, server):
    page = visit.open(server.base_url, "/#model=town")
    in_state(page, "advice", "empty")
    expect(page.locator("#map .station.unknown")).to_have_count(12)
    page.locator("#advice-hours").get_by_text("24 h").click()
    advice = answer_to(page, "rebalance", lambda: choose_stock(page, station_status(UNEVEN | {"elsewhere": 3})))
    in_state(page, "advice", "ready")
    moves, best = advice["moves"], advice["moves"][0]
    names = {station["station_id"]: station["name"] for station in advice["stations"]}
    expect(page.locator("#map .move")).to_have_count(len(moves))
    expect(page.locator("#advice tbody tr")).to_have_count(len(moves))
    expect(page.locator("#advice tbody tr").first).to_contain_text(
        f"{best['bikes']}{names[best['from']]}{names[best['to']]}"
    )
    expect(page.locator("#headlines .van b")).to_have_text(str(sum(move["bikes"] for move in moves)))
    failing = [station["failures_now"] for station in advice["stations"] if sum(station["failures_now"].values()) >= 3]
    kinds = Counter("empty" if lost["pickups"] >= lost["returns"] else "full" for lost in failing)
    assert kinds
    for kind in ("empty", "full"):
        expect(page.locator(f"#map .station.{kind}")).to_have_count(kinds[kind])
    expect(page.locator("#stock-source .warning")).to_have_count(0)

    page.locator('#map [data-station="102"]').click()
    expect(page.locator("#forecast-title")).to_have_text(names["102"])
    expect(page.locator("#station-stock")).to_contain_text(f"Bikes20 of 20Target{advice['stations'][1]['target']}")
    press(page, "Skipped 1")
    expect(page.locator("#advice tbody")).to_contain_text("elsewhere")

    page.set_viewport_size({"width": 360, "height": 740})
    expect(page.locator("#chart svg")).to_have_attribute("width", re.compile(r"^3\d\d$"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_night_s_stock_shows_broken_bikes_stations_without_a_limit_and_those_that_it_lacks(visit, server):
    status = station_status({name: bikes for name, bikes in UNEVEN.items() if name != "103"})
    for row in status["data"]["stations"]:
        row.update(is_renting=False, num_bikes_disabled=3)
    information = {"data": {"stations": [{"station_id": "102", "lat": 40, "lon": -76, "is_virtual_station": True}]}}
    vehicles = {"data": {"bikes": [{"station_id": "102", "is_disabled": True, "current_fuel_percent": 0.02}]}}
    page = visit.open(server.base_url, "/#model=town&station=102")
    choose_stock(page, status, information, vehicles)
    expect(page.locator("#stock-source")).to_contain_text("System shut")
    expect(page.locator("#station-stock")).to_contain_text(re.compile("Bikes20, no limitBroken2Flat1.*or more"))
    expect(page.locator('#map [data-station="102"] title')).to_contain_text("20 bikes, no limit")
    press(page, "Skipped 1")
    expect(page.locator("#advice tbody")).to_contain_text(re.compile("Cedar St & Avenue 1.*does not list it"))


def test_stock_files_are_read_as_saved_or_refused_by_name(visit, server):
    visit.expect_failed_requests("422")
    page = visit.open(server.base_url, "/#model=town")
    status = orjson.dumps(station_status(UNEVEN, age_seconds=3 * 3600), option=orjson.OPT_INDENT_2).decode()
    saved = (
        codecs.BOM_UTF8 + status.replace("\n", "\r\n").encode(),
        status.encode("utf-16"),
        codecs.BOM_UTF16_BE + status.encode("utf-16-be"),
    )
    refused = {
        "stock0.json is not JSON": b"station_id,bikes\n101,3\n",
        "stock0.json is not a GBFS station_status": b"null",
        "no station matches": station_status({"elsewhere": 3}),
        "2 days earlier": station_status(UNEVEN, age_seconds=48 * 3600),
    }
    for content, (cause, unusable) in zip(cycle(saved), refused.items()):
        choose_stock(page, content)
        expect(page.locator("#stock-source .warning")).to_contain_text("3 hours old")
        choose_stock(page, unusable)
        expect(page.locator("#advice .status")).to_contain_text(cause)
        expect(page.locator("#map .station.unknown")).to_have_count(12)


def test_names_and_ids_stay_text(visit, trained_store):
    hostile = {
        '"><img src=x onerror=alert(1)>': "<script>alert(1)</script><b>bold</b> &amp; </title></svg>",
        "a&b=c#d/../?e": "\N{RIGHT-TO-LEFT OVERRIDE}" + "W" * 400,
        "__proto__": "${alert(1)} 'single' \"double\" \\ 駅 🚲",
    }
    rows = [
        {"station_id": station_id, "name": name, "latitude": 40 + number / 500, "longitude": -76.02}
        for number, (station_id, name) in enumerate(hostile.items())
    ]
    with serving(trained_store) as own:
        own.post("/v1/models/town/observations", json={"stations": rows}).raise_for_status()
        page = visit.open(own.base_url, "/#model=town")
        page.locator("#advice-hours").get_by_text("24 h").click()
        choose_stock(page, station_status(dict.fromkeys(UNEVEN, 20) | dict.fromkeys(hostile, 0) | {"<i>x</i>": 1}))
        in_state(page, "advice", "ready")
        in_state(page, "forecast", "ready")
        for station_id, name in hostile.items():
            explained = answer_to(page, "explain", lambda chosen=station_id: page.select_option("#station", chosen))
            assert explained["station_id"] == station_id
            for place in ("#forecast-title", "#station-stock h3", "#station option:checked"):
                expect(page.locator(place)).to_have_text(name)
            assert name in page.locator("#advice .place").all_text_contents()
            assert any(title.startswith(name) for title in page.locator("#map .station title").all_text_contents())
            assert page.evaluate("document.documentElement.scrollWidth") == 1366
        press(page, "Skipped 1")
        expect(page.locator("#advice td").first).to_have_text("<i>x</i>")
        expect(page.locator("main img, main script")).to_have_count(0)
        page.close()


def test_loading_shows_until_the_answer_comes(visit, server):
    held = []
    visit.page.route(re.compile(r"/v1/models$|/explain"), lambda route: held.append(route))
    for panel, route in (("page", "/v1/models"), ("forecast", "/explain")):
        with visit.page.expect_request(re.compile(route)):
            held.pop().continue_() if held else visit.open(server.base_url, "/#model=city")
        expect(visit.page.locator(f"#{panel} > .status")).to_have_text("Loading…")
        expect(visit.page.locator("#chart")).to_be_hidden()
    held.pop().continue_()
    expect(visit.page.locator("#chart .mean")).to_be_visible()


def test_a_store_without_models_says_how_to_get_one(visit, server):
    visit.page.route("**/v1/models", lambda route: route.fulfill(json={"models": []}))
    page = visit.open(server.base_url)
    in_state(page, "page", "empty")
    expect(page.get_by_text("bikecast train")).to_be_visible()


def test_an_unknown_model_is_named_and_another_can_be_chosen(visit, server):
    visit.expect_failed_requests("404")
    page = visit.open(server.base_url, "/#model=gone")
    in_state(page, "page", "error")
    expect(page.locator("#page > .status")).to_contain_text("gone")
    page.get_by_label("Model").select_option("city")
    expect(page.locator("#chart .mean")).to_be_visible()


def test_a_lost_server_hides_old_figures_and_the_page_recovers_by_itself(visit, server):
    visit.expect_failed_requests("ERR_INTERNET_DISCONNECTED")
    visit.page.clock.install()
    page = visit.open(server.base_url, "/#model=town")
    in_state(page, "neuron", "ready")
    page.context.set_offline(True)
    page.clock.fast_forward("01:01")
    expect(page.locator("#page > .status")).to_contain_text("The server does not answer.")
    expect(page.locator("#chart")).to_be_hidden()
    page.context.set_offline(False)
    page.clock.fast_forward("01:01")
    expect(page.locator("#chart .mean")).to_be_visible()


def test_a_key_opens_the_page_and_a_dead_feed_leaves_the_forecast(visit, trained_store):
    visit.expect_failed_requests("401", "503")
    with (
        fake_server(lambda _: (500, {})) as feed,
        serving(trained_store, {"BIKECAST_API_KEY": "clé-secrète", "BIKECAST_GBFS_FEEDS": f"town={feed}"}) as server,
    ):
        page = visit.open(server.base_url, "/#model=town")
        page.get_by_label("API key").fill("wrong")
        expect(page.locator("#key-refused")).to_be_hidden()
        press(page, "Open the dashboard")
        expect(page.locator("#key-refused")).to_be_visible()
        page.get_by_label("API key").fill("clé-secrète")
        press(page, "Open the dashboard")
        expect(page.locator("#chart .mean")).to_be_visible()
        page.reload()
        expect(page.locator("#advice .status")).to_contain_text("the GBFS feed answered HTTP 500")
        expect(page.locator("#chart .mean")).to_be_visible()
        assert "secr" not in page.url + page.content() + server.log()
        page.close()


def test_the_policy_allows_nothing_inline_or_from_elsewhere(server):
    for path in ("/", "/dashboard/index.html"):
        rules = [rule.split() for rule in server.get(path).headers["content-security-policy"].split(";")]
        assert ["default-src", "'none'"] in rules
        assert {source for _, *sources in rules for source in sources} == {"'none'", "'self'", "'script'"}
    assert server.get("/dashboard/%2e%2e/__init__.py").status_code == 404


def test_the_api_page_needs_no_internet(visit, server):
    page = visit.open(server.base_url, "/docs")
    page.locator(".opblock-summary", has_text="/health/live").click()
    press(page, "Execute")
    expect(page.locator(".live-responses-table .microlight").first).to_contain_text('"status": "ok"')
