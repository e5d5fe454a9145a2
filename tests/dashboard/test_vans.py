"""The fleet, as the dispatcher and a driver use it, on a server with a feed and a key for changes."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, UNEVEN, add_to_requests, in_state, press, station_status
from tests.gbfs_feed import GbfsFeed
from tests.servers import fake_server, problem, serving

FLEET = "/v1/models/town/fleet"
VANS = [{"id": "<b>north</b>", "capacity": 20, "station_id": "102"}, {"id": "2", "capacity": 12, "station_id": "104"}]
# They give the vans work at any hour of the day.
RULES = [{"station_id": name, "min_bikes": 6, "max_bikes": 14} for name in UNEVEN]


@pytest.fixture(scope="module")
def site(trained_store, tmp_path_factory):
    feed = GbfsFeed({name: (bikes, 20 - bikes) for name, bikes in UNEVEN.items()})
    key_file = tmp_path_factory.mktemp("vans") / "write.key"
    with fake_server(feed) as feed.url:
        settings = {"BIKECAST_GBFS_FEEDS": f"town={feed.url}/gbfs.json", "BIKECAST_WRITE_KEY_FILE": key_file}
        with serving(trained_store, settings) as server:
            server.key = key_file.read_text().strip()
            server.headers["Authorization"] = f"Bearer {server.key}"
            yield server


@pytest.fixture
def planned(site):
    """The two vans, with fresh routes."""
    site.put(FLEET, json={"vans": []}).raise_for_status()
    site.put(FLEET, json={"vans": VANS}).raise_for_status()
    stock = [{"station_id": name, "bikes": bikes, "capacity": 20} for name, bikes in UNEVEN.items()]
    site.post(f"{FLEET}/plan", json={"stations": stock, "station_rules": RULES, "hours": 2}).raise_for_status()
    return vans_of(site)


def vans_of(site):
    return site.get(FLEET).json()["vans"]


def task(stop):
    return f"{'Pick up' if stop['bikes'] < 0 else 'Drop off'} {abs(stop['bikes'])} bike"


def give_write_key(page, key):
    page.get_by_label("Key for changes").fill(key)
    page.keyboard.press("Enter")


def test_the_fleet_is_entered_once_by_keyboard_and_every_screen_then_shows_its_routes(visit, new_visit, site):
    site.put(FLEET, json={"vans": []}).raise_for_status()
    visit.expect_failed_requests("401", "422")
    add_to_requests(visit.page, "fleet/plan", station_rules=RULES, hours=2)
    page = visit.open(site.base_url, "/#model=town&list=vans")
    in_state(page, "vans", "ready")
    page.get_by_role("button", name="Enter the fleet").press("Enter")
    for text, key in (("north", "Tab"), ("12", "Tab"), ("13", "Tab"), ("Cedar St & Avenue 1", "Enter")):
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(text)
        page.keyboard.press(key)
    give_write_key(page, "wrong")
    expect(page.locator("#write-key-refused")).to_be_visible()
    give_write_key(page, site.key)
    expect(page.locator("#fleet-fault")).to_have_text("Not saved. Van 'north' cannot hold 13 bikes, only 12.")
    page.get_by_label("On board").fill("5")
    page.get_by_role("button", name="Add a van").press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".next-stop")).to_have_count(2)

    vans = vans_of(site)
    entered = [(van["id"], van["capacity"], van["bikes"], van["station_id"]) for van in vans]
    assert entered == [("north", 12, 5, "103"), ("1", 12, 0, "103")]
    other = new_visit().open(site.base_url, "/#model=town")
    for van, line in zip(vans, (other.locator(".next-stop").nth(at) for at in (0, 1)), strict=True):
        stop = van["stops"][0]
        expect(line).to_contain_text(f"{stop['arrive'][11:16]}{stop['name']}{task(stop)}")
    expect(other.locator("#map .stop.next")).to_have_text(["1", "1"])
    expect(other.locator("#headlines .van b")).to_have_text(str(sum(len(van["stops"]) for van in vans)))
    press(other, "north")
    expect(other.locator("#map .stop")).to_have_text([str(at + 1) for at in range(len(vans[0]["stops"]))])


def test_a_driver_sees_the_next_stop_and_reports_it_once(new_visit, site, planned):
    visit = new_visit(**PHONE)
    visit.expect_failed_requests("401")
    page = visit.open(site.base_url, "/#model=town&view=driver")
    page.get_by_role("link", name="<b>north</b>").tap()
    first, second, *later = planned[0]["stops"]
    expect(page.locator("#next-stop")).to_contain_text(f"{first['name']}{task(first)}")
    expect(page.get_by_role("button", name="Done")).to_be_in_viewport(ratio=1)
    expect(page.locator("#later-stops li")).to_have_count(1 + len(later))
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    press(page, "Done")
    give_write_key(page, site.key)
    expect(page.locator("#next-stop")).to_contain_text(f"{second['name']}{task(second)}")
    van = vans_of(site)[0]
    assert (van["station_id"], van["bikes"], van["stops"]) == (first["station_id"], first["load"], [second, *later])

    expect(page.locator("#next-stop")).to_have_attribute("aria-busy", "false")
    page.locator("#next-stop input").fill("0")
    page.get_by_role("button", name="Done").dblclick()
    expect(page.locator("#later-stops li")).to_have_count(len(later) - 1)
    van = vans_of(site)[0]
    assert (van["station_id"], van["bikes"], len(van["stops"])) == (second["station_id"], first["load"], len(later))
    page.get_by_role("link", name="Dispatch").tap()
    expect(page.locator(".route").first).to_contain_text("It has left its plan: plan again.")


def test_editing_the_fleet_keeps_what_a_driver_reported_meanwhile(visit, site, planned):
    visit.expect_failed_requests("401")
    page = visit.open(site.base_url, "/#model=town")
    press(page, "Edit the fleet")
    site.post(f"{FLEET}/stops", json={"stops": [{"van": "2", "station_id": "107", "bikes": 9}]}).raise_for_status()
    page.get_by_label("Holds").last.fill("15")
    press(page, "Save and plan")
    give_write_key(page, site.key)
    expect(page.locator(".route").last).to_contain_text("9 of 15 on board")
    assert vans_of(site)[1]["station_id"] == "107"


def test_an_old_plan_is_pointed_out_and_renewed_only_if_that_was_asked_for(new_visit, site, planned):
    visit = new_visit()
    plans = []
    visit.page.route("**/fleet/plan", lambda route: plans.append(route) or route.abort())
    visit.expect_failed_requests("ERR_FAILED")
    visit.page.clock.install()
    page = visit.open(site.base_url, "/#model=town")
    in_state(page, "vans", "ready")
    page.clock.fast_forward("45:00")
    expect(page.locator("#plan-age .warning")).to_have_text(re.compile("Planned 4[5-7] minutes ago"))
    expect(page.locator(".next-stop").first).to_contain_text("(late)")
    assert plans == []
    page.get_by_label("every 5 min").check()
    expect(page.locator("#plan-fault")).to_have_text("No new plan. The server does not answer.")
    expect(page.locator("#plan")).to_have_text("Plan again")
    expect(page.locator(".next-stop")).to_have_count(2)
    assert len(plans) == 1


def test_no_van_is_sent_back_to_a_station_that_was_served_after_the_stock_was_taken(site, planned):
    request = {"station_status": station_status(UNEVEN), "start": "2025-06-02T12:00", "station_rules": RULES}

    def visited():
        routes = site.post(f"{FLEET}/plan?dry_run=true", json=request | {"hours": 2}).json()["routes"]
        return {stop["station_id"] for route in routes for stop in route["stops"]}

    served = min(visited())
    assert vans_of(site) == planned
    reports = [{"van": name, "station_id": served, "bikes": 3} for name in ("2", "gone")]
    assert site.post(f"{FLEET}/stops", json={"stops": reports}).json()["unknown_vans"] == ["gone"]
    assert visited() - {served} == visited() != set()


def test_changes_need_the_key(site):
    for method, route in (("PUT", FLEET), ("POST", f"{FLEET}/plan"), ("POST", f"{FLEET}/stops")):
        problem(site.request(method, route, json={}, headers={"Authorization": ""}), 401)
