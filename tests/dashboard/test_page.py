import re

from playwright.sync_api import expect

from tests.dashboard.browsing import in_state, press
from tests.servers import fake_server, serving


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
    page = visit.open(server.base_url, "/#model=town&view=forecast")
    in_state(page, "forecast", "ready")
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
        page = visit.open(server.base_url, "/#model=town&view=forecast")
        page.get_by_label("API key").fill("wrong")
        expect(page.locator("#key-refused")).to_be_hidden()
        press(page, "Open the dashboard")
        expect(page.locator("#key-refused")).to_be_visible()
        page.get_by_label("API key").fill("clé-secrète")
        press(page, "Open the dashboard")
        expect(page.locator("#chart .mean")).to_be_visible()
        page.reload()
        page.get_by_role("link", name="Stations").click()
        expect(page.locator("#advice .status")).to_contain_text("the GBFS feed answered HTTP 500")
        assert "secr" not in page.url + page.content() + server.log()
        page.close()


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
