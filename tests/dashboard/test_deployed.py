"""The dashboard's main test, the Last week view and the API page, on a service deployed as an operator would.

That is on PostgreSQL, with a key and a feed, behind nginx under a path prefix.
"""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from bikecast.data.simulation import SYSTEM, simulate
from tests.conftest import END
from tests.dashboard.browsing import PHONE, UNEVEN, give_key, in_state, press
from tests.dashboard.firefox import firefox
from tests.gbfs_feed import GbfsFeed
from tests.proxy import proxying
from tests.servers import eventually, fake_server, serving

MARKUP = "<img src=x onerror=alert(1)>"
RECORD_FAULTS = """["error", "unhandledrejection", "securitypolicyviolation"].forEach(name => window.addEventListener(
    name, event => document.body.dataset.faults = `${name}: ${event.message ?? event.reason ?? event.blockedURI}`))"""
KEY = "a-key-for-the-deployment"
DOUBTED_HOURS = range(END + 24 + 8, END + 24 + 11)
EMPTY_HOURS = range(END + 12, END + 18)


def three_days_of_counts():
    """The days from END, on which station 101 stood empty for three hours, and one morning's counts were lost."""
    history = simulate(stations=12, days=3, end=END + 72).data.history
    return [
        {"time": SYSTEM.clock.iso(hour), "station_id": station, "departures": departures, "arrivals": arrivals}
        | ({"departures": 0, "arrivals": 0} if hour in DOUBTED_HOURS else {})
        | ({"renting_share": 0.5} if hour in EMPTY_HOURS and station == "101" else {})
        for hour, counts in enumerate(history.counts.tolist(), END)
        for station, (departures, arrivals) in zip(history.station_ids, counts, strict=True)
    ]


@pytest.fixture(scope="module")
def deployed(trained_store, postgres, tmp_path_factory):
    """Its model "town" has a feed. "week" is a copy that has been sent three days of counts."""
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("deployed") / "store")
    shutil.copytree(store / "town", store / "week")
    feed = GbfsFeed({name: (bikes, 20 - bikes) for name, bikes in UNEVEN.items()})
    with fake_server(feed) as feed.url:
        settings = {"BIKECAST_DATABASE_URL": postgres.new_schema(), "BIKECAST_GBFS_FEEDS": f"town={feed.url}/gbfs.json"}
        with serving(store, settings | {"BIKECAST_API_KEY": KEY}) as server, proxying(server) as address:
            server.headers["Authorization"] = f"Bearer {KEY}"
            server.post("/v1/models/week/observations", json={"counts": three_days_of_counts()}).raise_for_status()
            yield SimpleNamespace(server=server, address=address)


def opened(visit, deployed, path):
    visit.expect_failed_requests("401", "422")
    page = visit.open(deployed.address, path)
    give_key(page, KEY)
    return page


def events_of(deployed, model):
    return deployed.server.get(f"/v1/models/{model}/events").json()["events"]


def rows(page, table):
    return [re.split(r"\s*\t\s*", row.strip()) for row in page.locator(f"#{table} tbody tr").all_inner_texts()]


def use_every_view(page, deployed, kind):
    """Gives the key, reads the advice and the forecast, opens each view, and enters an event."""

    def shown(selector):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return page.evaluate(f"{nodes}.filter(node => node.checkVisibility()).map(node => node.textContent)")

    def open_view(name):
        page.click(f"#navigation a[data-key*={name}]")
        eventually(lambda: shown(f"#view-{name}") and not shown("[data-state=loading]"), 120)
        assert shown("[data-state=error] > .status") == []

    page.evaluate(RECORD_FAULTS)
    eventually(lambda: shown("#key"), 60)
    page.type("#key", KEY)
    page.click("#key-form button")
    eventually(lambda: shown("#advice[data-state=ready]"), 120)
    assert "6 empty now" in shown("#headlines dd")[0]
    eventually(lambda: len(shown("#map .station")) == 12)
    open_view("driver")
    open_view("forecast")
    eventually(lambda: shown("#chart .trace"), 60)

    open_view("week")
    page.click("#add-event")
    page.type("#event-form [name=kind]", kind)
    for name, time in {"from": "2099-06-06T18:00", "until": "2099-06-06T23:00"}.items():
        page.evaluate(f"document.querySelector('#event-form [name={name}]').value = '{time}'")
    page.click("#event-form [name=everywhere]")
    page.click("#event-form .primary")
    eventually(lambda: any(f"{kind.title()}  Sat 6 Jun 2099, 18:00 to 23:00" in row for row in shown("#event-list li")))
    stored = {event["kind"]: event["from"] for event in events_of(deployed, "town")}
    assert stored[kind] == "2099-06-06T18:00:00-04:00"
    assert page.evaluate("document.body.dataset.faults ?? ''") == ""


def test_the_dashboard_works_in_chromium(visit, deployed):
    visit.expect_failed_requests("401")
    use_every_view(visit.open(deployed.address, "/#model=town"), deployed, "match")


def test_the_dashboard_works_in_firefox(deployed, tmp_path):
    with firefox(tmp_path) as page:
        page.goto(f"{deployed.address}/#model=town")
        use_every_view(page, deployed, "parade")


def test_the_api_page_tries_a_write_and_stores_nothing(visit, deployed):
    page = visit.open(deployed.address, "/docs")
    press(page, "Authorize")
    page.locator(".modal-ux input").fill(KEY)
    page.locator(".modal-ux .authorize").click()
    page.locator(".modal-ux .btn-done").click()
    page.locator("#operations-models-store_event .opblock-summary-control").click()
    with page.expect_response(f"{deployed.address}/v1/models/town/events/example?dry_run=true") as answer:
        press(page, "Execute")
    assert answer.value.json()["kind"] == "match"
    assert "example" not in [event["id"] for event in events_of(deployed, "town")]


def test_last_week_shows_the_score_the_doubted_hours_and_the_empty_ones(new_visit, deployed):
    page = opened(new_visit(**PHONE), deployed, "/#model=week&view=week")
    in_state(page, "week", "ready")
    scores = deployed.server.get("/v1/models/week/scores").json()
    gain, figures = scores["overall"]["gain"], page.locator("#week-headlines b")
    expect(figures.first).to_have_text(f"{abs(gain):.0%} {'better' if gain > 0 else 'worse'}")
    expect(page.locator("#week-title")).to_contain_text("4 Jun 2025, of which 3 days could be scored")
    expect(page.locator("#week-title .warning")).to_have_text("No counts have come since.")
    assert [row[1] for row in rows(page, "week-days")] == [f"{day['wql']:.0%}" for day in scores["by_day"]]
    assert rows(page, "week-doubts") == [["Tue 3 Jun 2025, 08:00", "3 h", "Far too few trips"]]
    assert [row[1:] for row in rows(page, "week-stood")] == [["3 h", "0 h"]]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    page.locator("#week-stood a").click()
    expect(page.locator("#station")).to_have_value("101")
    expect(page.locator("#week-headlines")).to_contain_text(f"Error {scores['by_station'][0]['wql']:.0%} against")

    page.locator("#model").select_option("city")
    page.get_by_role("link", name="Last week").click()
    expect(page.locator("#week > .status")).to_contain_text("Nothing to score yet")


def test_a_closure_is_entered_changed_removed_and_put_back_by_keyboard(visit, deployed):
    page = opened(visit, deployed, "/#model=week&view=week&station=102")
    keys, fault = page.keyboard, page.locator("#event-fault")
    page.get_by_role("button", name="Add…").press("Enter")
    keys.press("ArrowDown")
    page.locator("#event-form [name=from]").fill("2099-06-06T18:00")
    page.locator("#event-form [name=until]").fill("2099-06-06T17:00")
    page.locator("#event-form [name=station]").focus()
    keys.type("Nowhere\n")
    expect(fault).to_contain_text("No station is called “Nowhere”")
    keys.press("Control+A")
    keys.type("105\n")
    page.get_by_role("button", name=re.compile(r"Remove .*\(102\)")).press("Enter")  # it was chosen at the top
    page.locator("#event-form [name=until]").press("Enter")
    expect(fault).to_contain_text("Not saved. The event must end after it begins")
    page.locator("#event-form [name=until]").fill("2099-06-07T06:00")
    keys.press("Enter")
    expect(page.locator("#event-list")).to_contain_text("Closure Sat 6 Jun 2099, 18:00 to Sun 7 Jun 2099, 06:00")
    (closure,) = events_of(deployed, "week")
    assert (closure["kind"], closure["stations"]) == ("closure", ["105"])

    page.get_by_role("button", name="Change closure").press("Enter")
    keys.press("ArrowUp")
    keys.press("Tab")
    expect(page.get_by_label("Kind")).to_be_focused()
    keys.type(MARKUP)
    page.get_by_label("Extra trips").press_sequentially("40\n")
    expect(page.locator("#event-list b")).to_have_text(MARKUP)
    changed = [closure | {"kind": MARKUP, "extra_trips": 40}]
    assert events_of(deployed, "week") == changed

    page.get_by_role("button", name=f"Remove {MARKUP}").press("Enter")
    expect(page.locator("#no-events")).to_be_visible()
    assert events_of(deployed, "week") == []
    keys.press("Tab")
    keys.press("Enter")
    expect(page.locator("#event-list li")).to_have_count(1)
    assert events_of(deployed, "week") == changed
