"""The Forecast view. Its tests share one page, since each new one would load the chart library again."""

import re
import shutil
from urllib.parse import urlencode

import numpy as np
import orjson
import pytest
from playwright.sync_api import expect

from bikecast.store.store import STARTERS
from tests.dashboard.browsing import Visit, in_state, press, shown_number
from tests.servers import serving

NOON = "2025-06-01T12:00"
JUNE = {"model": "starter-washington", "start": "2026-06-02T00:00"}
MINUS = "\N{MINUS SIGN}"
FORGET_CHOICES = """async () => (await import("./dashboard/state.js")).update(
    { silenced: [], neuron: null, layer: null, group: null, column: null })"""


@pytest.fixture(scope="module")
def server(trained_store, tmp_path_factory):
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("forecast") / "store")
    for name in ("starter-book", "starter-washington"):
        shutil.copytree(STARTERS / name, store / name)
    with serving(store) as running:
        yield running


@pytest.fixture(scope="module")
def shared_visit(browser, server):
    options = {"viewport": {"width": 1366, "height": 1200}, "timezone_id": "Asia/Kolkata", "has_touch": True}
    with browser.new_context(**options, locale="en-US") as context:
        visit = Visit(context.new_page())
        visit.open(server.base_url, "/#model=city")
        yield visit


@pytest.fixture
def page(shared_visit):
    shared_visit.page.evaluate(FORGET_CHOICES)
    yield shared_visit.page
    shared_visit.page.unroute_all(behavior="ignoreErrors")
    faults, shared_visit.faults[:] = list(shared_visit.faults), []
    assert faults == []


def settle(page):
    """Waits for the loads that the last action began. Each panel starts the next one's before its own ends."""
    for panel in ("page", "forecast", "neurons"):
        expect(page.locator(f"#{panel}")).to_have_attribute("aria-busy", "false")
        in_state(page, panel, "ready")


def show(page, **address):
    parameters = {key: value if isinstance(value, str) else orjson.dumps(value) for key, value in address.items()}
    page.evaluate("hash => { location.hash = hash }", urlencode(parameters | {"view": "forecast"}))
    expect(page).to_have_title(f"{address['model']} · bikecast")
    settle(page)


def do(page, label):
    press(page, label)
    settle(page)


def ask(server, route, model, **request):
    return server.post(f"/v1/models/{model}/{route}", json=request).raise_for_status().json()


def total(page):
    return shown_number(page.locator("#total b"))


def figures(locator):
    return [float(text.replace(MINUS, "-").replace(",", "")) for text in locator.all_inner_texts()]


def drawn(page, chart):
    """The traces that Plotly has drawn."""
    expect(page.locator(f"{chart} .main-svg").first).to_be_visible()
    return page.evaluate(f"document.querySelector('{chart} .plot').data.map((trace) => trace.y)")


def pick_hour(page, name):
    page.get_by_role("combobox", name="Hour").select_option(name)


def test_an_hour_s_figures_are_the_api_s_by_key_and_by_touch(page, server):
    show(page, model="town", station="103", start=NOON, flow="arrivals")
    arrivals = ask(server, "forecast", "town", start=NOON, stations=["103"])["stations"][0]["arrivals"]
    expect(page.locator("#forecast-title")).to_have_text("Cedar St & Avenue 1")
    assert total(page) == pytest.approx(sum(arrivals["mean"]), rel=0.06)
    assert arrivals["mean"] in [trace[24:] for trace in drawn(page, "#chart")]
    expect(page.locator("#chart .ytitle")).to_have_text("arrivals an hour")
    expect(page.locator("#forecast-note")).to_contain_text("inside the band in 8 hours of 10")

    chart = page.get_by_role("slider", name="Forecast of arrivals")
    chart.press("End")
    chart.press("ArrowLeft")
    low, high = (arrivals["quantiles"][level][-2] for level in ("0.1", "0.9"))
    expect(chart).to_have_attribute("aria-valuetext", re.compile(f"^Mon 2 Jun, 10:00.*80% band {low} to {high}$"))
    expect(page.locator("#why")).to_contain_text(re.compile("^Mon 2 Jun, 10:00.*Time of week"))

    area = page.locator("#chart .nsewdrag").bounding_box()
    page.touchscreen.tap(area["x"] + area["width"] * 24.5 / 48, area["y"] + 20)
    expect(page.locator("#chart .readout")).to_contain_text(re.compile(r"^Sun 1 Jun, 12:00Counted \d+Forecast"))
    expect(page.get_by_role("combobox", name="Hour")).to_have_value("Sun 1 Jun, 12:00")


def test_the_repeated_autumn_hour_is_told_apart_and_the_axis_keeps_to_the_clock(page):
    show(page, model="starter-washington", start="2026-11-01T00:00", hours=48)
    names = page.get_by_role("combobox", name="Hour").locator("option").all_inner_texts()
    assert names[1:4] == ["Sun 1 Nov, 01:00 (first)", "Sun 1 Nov, 01:00 (second)", "Sun 1 Nov, 02:00"]
    expect(page.locator("#chart .xtick").nth(1)).to_have_text("02:00")
    expect(page.locator("#chart .xtick", has_text="Mon")).to_have_count(1)
    assert page.evaluate("document.querySelector('#chart .plot').layout.xaxis.tickvals")[:3] == [0, 3, 5]


def test_one_step_colder_in_january_is_one_degree_below_what_was_assumed(page, server):
    start = "2026-01-13T00:00"
    show(page, model="starter-washington", start=start)
    assumed = ask(server, "explain", "starter-washington", start=start)["assumed_weather"]["temperature_c"]
    told = re.search(r"typical of the season: temperature (\S+) to (\S+) °C", page.inner_text("#assumed"))
    assert [float(end.replace(MINUS, "-")) for end in told.groups()] == pytest.approx(
        [min(assumed), max(assumed)], abs=0.5
    )
    slider, usual = page.get_by_role("slider", name="Mean temperature"), total(page)
    assert float(slider.input_value()) == pytest.approx(np.mean(assumed), abs=0.5)

    with page.expect_request(lambda request: "temperature_c" in (request.post_data or "")) as request:
        slider.press("ArrowLeft")
    settle(page)
    sent = [row["temperature_c"] for row in request.value.post_data_json["weather"]]
    assert sent == pytest.approx(np.subtract(assumed, 1))
    assert 0.85 * usual < total(page) < usual
    do(page, "Undo changes")
    assert total(page) == usual
    expect(page.locator("#chart .before")).to_have_count(0)


def test_frost_lowers_a_summer_s_forecast_and_is_called_a_guess(page):
    show(page, model="city", start=NOON)
    expect(page.locator("#unfamiliar")).to_have_count(0)
    totals = [total(page)]
    for degrees in ("10", "0", "-25"):
        page.get_by_role("slider", name="Mean temperature").fill(degrees)
        settle(page)
        totals.append(total(page))
    assert (np.diff(totals) < 0).all()
    expect(page.locator("#unfamiliar")).to_contain_text("never met such temperature")


def test_doubted_hours_are_named_in_one_line(page):
    def with_doubts(route):
        answer = route.fetch().json()
        doubts = [{"time": f"2025-06-01T{hour}:00:00-04:00", "reason": "too_few"} for hour in (14, 15)]
        answer["forecast"]["doubted_hours"] = doubts
        route.fulfill(json=answer)

    show(page, model="city", start=NOON)
    expect(page.locator("#doubts")).to_have_count(0)
    page.route(re.compile("/activations"), with_doubts)
    do(page, "Arrivals")
    line = "Counts of 2 hours look wrong and are left out (the latest 1 Jun 2025, 15:00, too few trips)."
    expect(page.locator("#doubts")).to_have_text(line)


def test_old_counts_are_one_click_away_with_their_total_and_their_weather(page, server):
    show(page, model="city")
    expect(page.locator("#forecast-note .warning")).to_have_text("Counts up to 2 Jun 2025, 00:00.")
    do(page, "Show the latest counts")
    counts = server.get("/v1/models/city/counts").json()
    assert drawn(page, "#chart")[0] == counts["departures"]
    expect(page.locator("#counted-total")).to_have_text(f"· {sum(counts['departures'][24:]):,.0f} counted")
    expect(page.locator("#assumed")).to_contain_text("last recorded weather, fading")

    do(page, "Use the recorded weather")
    recorded = ask(server, "forecast", "city", start=counts["times"][24], weather=counts["weather"])
    assert total(page) == pytest.approx(sum(recorded["system"]["departures"]["mean"]), abs=1)
    expect(page.locator("#assumed")).to_contain_text("With the recorded weather:")


@pytest.mark.parametrize(
    ("model", "start", "reason"),
    [
        ("city", "2025-03-27T00:00", "No counts from before .* 2025: a version keeps only its last weeks"),
        ("starter-washington", "2012-06-01T00:00", "This version keeps no training counts"),
    ],
)
def test_a_start_without_counts_says_why(page, model, start, reason):
    show(page, model=model, start=start)
    expect(page.locator("#forecast-note")).to_contain_text(re.compile(reason))
    expect(page.locator("#forecast-note")).not_to_contain_text("Counts up to")


def test_part_of_an_hour_or_of_the_stations_is_drawn_as_partial(page, server, town):
    ids, trips = town.data.history.station_ids, {"departures": 2, "arrivals": 2}
    sixth = {"renting_share": 1 / 6, "returning_share": 1 / 6}
    hours = {"00": (ids, trips), "01": (ids, trips | sixth), "02": (ids[:1], trips)}
    rows = [
        {"time": f"2025-06-03T{hour}:00", "station_id": station_id, **row}
        for hour, (stations, row) in hours.items()
        for station_id in stations
    ]
    ask(server, "observations", "town", counts=rows)
    show(page, model="town", start="2025-06-03T00:00")
    whole, partial = (trace[24:27] for trace in drawn(page, "#chart")[:2])
    assert (whole, partial) == ([24, None, None], [None, 24, 2])
    expect(page.locator("#chart .partial")).to_have_text("Partly counted")
    expect(page.locator("#counted-total")).to_contain_text("24 counted in 1 of them")


def test_a_day_is_typed_into_a_filled_start(page):
    show(page, model="city", start="2025-11-12T08:00")
    start = page.get_by_label("Start, if not now")
    start.focus()
    for key in ("Tab", "0", "4"):
        page.keyboard.press(key)
    settle(page)
    expect(start).to_have_value("2025-11-04T08:00")
    expect(page.locator("#chart .annotation")).to_have_text("4 Nov 2025")


def test_a_table_model_opens_on_a_typical_row_and_sweeps_a_flag_over_two_values(page, server):
    show(page, model="starter-book")
    expect(page.locator("#forecast-title")).to_have_text("cnt by hr")
    expect(page.locator("button.heat-row")).to_have_count(10)
    assert 0.6 < float(page.get_by_label("humidity (hum)").last.input_value()) < 0.65
    expect(page.locator("#inputs")).to_contain_text("0 to 0.8507; 1 is 67 km/h")
    expect(page.locator("#chart .ytitle")).to_have_text("rentals an hour")
    assert min(drawn(page, "#chart")[0]) > 0

    page.get_by_label("weathersit").last.select_option(label="rain")
    page.get_by_label("Vary").select_option("holiday")
    settle(page)
    typical = server.get("/v1/models/starter-book").json()["typical_row"]
    rows = [typical | {"weathersit": 3, "holiday": flag} for flag in (0, 1)]
    expect(page.locator("#chart .xtick")).to_have_text(["ordinary days", "holidays"])
    assert drawn(page, "#chart")[0] == pytest.approx(ask(server, "predict", "starter-book", rows=rows)["predictions"])


def test_the_neurons_are_ranked_for_the_picked_hour_in_trips(page, server):
    show(page, **JUNE)
    groups = ask(server, "effects", **JUNE)["groups"]
    for hour in (8, 3):
        pick_hour(page, f"Tue 2 Jun, 0{hour}:00")
        ranked = sorted((group["effects"]["departures"][hour] for group in groups), key=abs, reverse=True)
        assert figures(page.locator(".heat-row .effect")) == pytest.approx(ranked[:10], abs=0.51)
        leader = max(groups, key=lambda group: abs(group["effects"]["departures"][hour]))
        in_this_hour = leader["dip_label"] if leader["activation"][hour] < 0 else None
        expect(page.locator(".heat-row .about > span").first).to_have_text(in_this_hour or leader["label"])
        expect(page.locator("#neuron-head")).to_contain_text(f"Responds to{leader['label']}")


@pytest.mark.parametrize("layer", ["hidden1", "hidden2"])
def test_silencing_by_keyboard_gives_the_curve_that_was_promised(page, server, layer):
    show(page, **JUNE)
    do(page, layer)
    usual, promised = total(page), figures(page.locator("#neuron-head dd b"))[-1]
    assert abs(promised - usual) > 0.01 * usual
    page.get_by_role("button", name="Silence", exact=True).press("Enter")
    settle(page)
    assert total(page) == pytest.approx(promised, abs=1)
    assert sum(drawn(page, "#chart")[0]) == pytest.approx(promised, abs=1)
    page.keyboard.press("Enter")  # the focus has stayed on the button, which now restores
    settle(page)
    assert total(page) == usual


def test_a_neuron_shows_its_own_effect_beside_rain_and_other_silenced_ones(page):
    show(page, **JUNE, weather={"precipitation_mm": 4})
    second = page.locator("button.heat-row").nth(1)
    second.click()
    own, wet = page.locator("#neuron-head dl").inner_text(), total(page)
    assert f"{wet:,.0f} with" in own
    page.locator("button.heat-row").first.click()
    do(page, "Silence")
    assert total(page) != wet
    second.click()
    assert page.locator("#neuron-head dl").inner_text() == own


def test_on_a_slow_line_silence_hits_the_neuron_that_was_just_picked(page, server):
    show(page, **JUNE)
    page.locator("button.heat-row", has_text=" neurons").first.click()
    do(page, "List one by one")
    expect(page.locator("button.heat-row").first).to_be_focused()
    held = []
    page.route(re.compile("/neurons"), lambda route: held.append(route))
    row = page.locator("button.heat-row").nth(2)
    neuron = re.search(r"Neuron (\d+)", row.inner_text())[1]
    with page.expect_request(re.compile("/neurons")):
        row.click()
    expect(page.locator("#weights ul").first).to_be_hidden()
    with page.expect_request(lambda request: "scale_neurons" in (request.post_data or "")) as request:
        do(page, "Silence")
    assert request.value.post_data_json["scale_neurons"] == {"hidden2": {neuron: 0}}
    expect(page.locator("#total .badge")).not_to_have_text(re.compile("^0%"))

    held.pop().continue_()
    (layer,) = server.get(f"/v1/models/{JUNE['model']}/neurons?layer=hidden2&neuron={neuron}").json()["layers"]
    weights = layer["neurons"][0]["weights"]
    expect(page.locator("#weights")).to_contain_text(max(weights, key=lambda name: abs(weights[name])))


def test_nothing_is_clipped_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    clipped = """() => [...document.querySelectorAll(".heat-row .about *, #weights span, .controls span, .effect")]
        .filter((node) => node.clientWidth && node.scrollWidth > node.clientWidth).map((node) => node.textContent)"""
    try:
        for address in ({"model": "starter-book"}, JUNE):
            show(page, **address)
            assert page.evaluate(clipped) == []
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        start = page.get_by_label("Start, if not now")
        shown = start.bounding_box()["width"]
        assert shown >= start.evaluate("""(input) => {
            const free = document.body.appendChild(input.cloneNode()), { width } = free.getBoundingClientRect();
            free.remove();
            return width }""")
    finally:
        page.set_viewport_size({"width": 1366, "height": 1200})


def test_the_chart_library_is_compressed_and_not_sent_twice(server):
    first = server.get("/dashboard/plotly.js")
    assert first.num_bytes_downloaded < len(first.content) / 2
    assert server.get("/dashboard/plotly.js", headers={"If-None-Match": first.headers["ETag"]}).status_code == 304
