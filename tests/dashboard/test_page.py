"""The frame of the page: loading, failures, the key, and the address."""

import re

from playwright.sync_api import expect

from tests.dashboard.browsing import UNEVEN, choose_stock, give_key, in_state, press, station_status


def with_advice(visit, server):
    """The town's page with moves on it, and its clock stopped."""
    visit.page.clock.install(time=0)
    page = visit.open_at_noon(server, "/#model=town")
    choose_stock(page, station_status(UNEVEN))
    in_state(page, "advice", "ready")
    in_state(page, "vans", "ready")
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 1)
    return page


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


def test_a_lost_server_hides_old_figures_and_the_page_recovers_by_itself(new_visit, server):
    visit = new_visit()
    visit.expect_failed_requests("ERR_INTERNET_DISCONNECTED")
    visit.page.clock.install()
    page = visit.open(server.base_url, "/#model=town&view=forecast")
    in_state(page, "forecast", "ready")
    page.context.set_offline(True)
    page.clock.fast_forward("01:01")
    expect(page.locator("#page > .status")).to_contain_text("The server does not answer.")
    expect(page.locator("#chart")).to_be_hidden()
    page.context.set_offline(False)
    page.clock.fast_forward("01:01")
    expect(page.locator("#chart .mean")).to_be_visible()


def test_a_slow_server_s_cause_replaces_the_figures_before_the_next_refresh(new_visit, server):
    visit = new_visit()
    page, held = with_advice(visit, server), []
    page.route("**/v1/**", lambda route: held.append(route))
    with page.expect_request("**/v1/models"):
        page.clock.fast_forward("01:00")
        page.clock.run_for(100)
    page.clock.run_for(33_000)
    with page.expect_request("**/v1/models/town"):
        held.pop().continue_()
    expect(page.locator("#page > .content")).to_have_css("opacity", "0.45")
    page.clock.run_for(13_000)
    expect(page.locator("#page > .status")).to_contain_text("The server did not answer within 45 seconds.")
    expect(page.locator("#headlines")).to_be_hidden()


def test_after_an_outage_old_moves_do_not_return_while_new_ones_are_on_their_way(new_visit, server):
    visit = new_visit()
    visit.expect_failed_requests("ERR_INTERNET_DISCONNECTED")
    page, held = with_advice(visit, server), []
    page.context.set_offline(True)
    page.clock.fast_forward("01:00")
    page.clock.run_for(100)
    in_state(page, "page", "error")
    page.context.set_offline(False)
    page.route(re.compile("/rebalance"), lambda route: held.append(route))
    page.clock.resume()
    with page.expect_request(re.compile("/rebalance")):
        press(page, "Try again")
    expect(page.locator("#headlines b")).to_have_text(["\N{EN DASH}"] * 4)
    expect(page.locator("#advice tbody tr, #map .move")).to_have_count(0)
    held.pop().fallback()
    expect(page.locator("#advice tbody tr").first).to_be_visible()


def test_a_reload_keeps_the_choices_and_the_stock_files(visit, server):
    page = visit.open_at_noon(server, "/#model=town&view=forecast&start=2025-06-01T12:00")
    press(page, "Heavy")
    page.get_by_role("link", name="Dispatch").click()
    press(page, "3 h")
    choose_stock(page, station_status(UNEVEN))
    page.get_by_role("button", name="At risk").click()
    expect(page).to_have_url(re.compile("list=risk"))
    with page.expect_request(re.compile("/rebalance")) as asked:
        page.reload()
    body = asked.value.post_data_json
    assert (body["hours"], body["station_status"]) == (3, station_status(UNEVEN))
    assert {row["precipitation_mm"] for row in body["weather"]} == {4}
    expect(page.get_by_role("button", name="At risk")).to_have_attribute("aria-pressed", "true")
    assert "start=2025-06-01T12%3A00" in page.url


def test_back_and_forward_retrace_models_views_and_stations(visit, server):
    page = visit.open(server.base_url)
    expect(page.get_by_label("Model")).to_have_value("city")
    page.get_by_label("Model").select_option("town")
    page.select_option("#station", "103")
    page.get_by_role("link", name="Dispatch").click()
    expect(page.locator("#station-stock h3")).to_have_text("Cedar St & Avenue 1")
    page.go_back()
    expect(page.locator("#view-stations")).to_be_hidden()
    page.go_back()
    expect(page.locator("#station")).to_have_value("")
    page.go_back()
    expect(page).to_have_title("city · bikecast")
    page.go_forward()
    expect(page).to_have_title("town · bikecast")
    assert page.evaluate("navigation.entries().length") == 4  # filling in the address made no step


def test_an_address_with_unusable_values_opens_with_the_usual_ones(visit, server):
    page = visit.open(server.base_url, "/#model=town&view=no&station=no&adviceHours=5&list=no&weather=[&replan=1")
    expect(page.locator("#advice-hours [aria-pressed=true]")).to_have_text("12 h")
    expect(page).to_have_url(re.compile(r"#model=town&view=stations(&flow=departures)?$"))


def test_a_key_opens_the_page_and_a_dead_feed_leaves_the_forecast(visit, guarded):
    visit.allowed_hosts.append(guarded.tile_server)
    visit.expect_failed_requests("401", "503")
    page = visit.open(guarded.base_url, "/#model=town&view=forecast")
    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.locator("#key-refused")).to_be_hidden()
    give_key(page, "wrong")
    expect(page.locator("#key-refused")).to_be_visible()
    give_key(page)
    in_state(page, "forecast", "ready")
    page.reload()
    page.get_by_role("link", name="Dispatch").click()
    cause = "There is no stock, because the GBFS feed answered HTTP 500 for gbfs.json. Choose a stock file, or wait"
    expect(page.locator("#advice .status")).to_contain_text(cause)
    assert "secr" not in page.url + page.content() + guarded.log()


def test_a_wall_display_that_was_refused_once_tries_its_key_again(new_visit, guarded):
    visit = new_visit()
    visit.page.clock.install()
    page = visit.open_guarded(guarded, "/#model=city")
    in_state(page, "forecast", "ready")
    page.route("**/v1/models", lambda route: route.fulfill(status=401, json={}), times=1)
    page.clock.fast_forward("01:01")
    expect(page.get_by_label("API key")).to_be_visible()
    page.clock.fast_forward("01:01")
    expect(page.locator("#chart")).to_be_visible()


def test_the_policy_allows_nothing_inline_or_from_elsewhere(server):
    for path in ("/", "/dashboard/index.html"):
        rules = [rule.split() for rule in server.get(path).headers["content-security-policy"].split(";")]
        assert ["default-src", "'none'"] in rules
        unhashed = {source for _, *sources in rules for source in sources if not source.startswith("'sha256-")}
        assert unhashed == {"'none'", "'self'", "'script'"}
    assert server.get("/dashboard/%2e%2e/__init__.py").status_code == 404


def test_the_api_page_needs_no_internet(visit, server):
    page = visit.open(server.base_url, "/docs")
    page.locator(".opblock-summary", has_text="/health/live").click()
    press(page, "Execute")
    expect(page.locator(".live-responses-table .microlight").first).to_contain_text('"status": "ok"')
