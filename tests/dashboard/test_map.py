"""The map, in a town of over 500 stations."""

import math
import re

import pytest
from playwright.sync_api import expect

from bikecast.errors import InvalidInputError
from bikecast.settings import Settings
from tests.dashboard.browsing import HOSTILE_NAMES, PHONE, UNEVEN, choose_stock, in_state, press, station_status

STOCK = station_status(UNEVEN | {f"n{number}": 0 for number in range(500)} | dict.fromkeys(HOSTILE_NAMES, 0))


def crowded(visit, guarded, address=""):
    page = visit.open_guarded(guarded, f"/#model=town&adviceHours=3{address}")
    choose_stock(page, STOCK)
    in_state(page, "advice", "ready")
    return page


def marker(page, station_id):
    return page.locator(f'#map [data-station="{station_id}"]')


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def expect_zoom(page, action, at_least):
    """The action must move two stations apart by this factor."""
    ends = [marker(page, name).element_handle() for name in ("n0", "n24")]
    before = math.dist(*map(middle, ends))
    action()
    apart = "([one, other, least]) => other.getBoundingClientRect().x - one.getBoundingClientRect().x >= least"
    page.wait_for_function(apart, arg=[*ends, at_least * before])


def test_streets_come_from_the_named_tile_server_with_its_credit(visit, guarded):
    page = visit.open_guarded(guarded, "/#model=town")
    expect(page.locator("#map-frame .credit")).to_have_text("© <b>Town</b> surveyors")
    expect(page.locator("#map .leaflet-tile-loaded").first).to_be_visible()
    path, headers = next(asked for asked in guarded.tiles_asked if asked[0].startswith("/tiles"))
    zoom, x, _ = map(int, re.fullmatch(r"/tiles/(\d+)/(\d+)/(\d+)\.png\?key=tile-key", path).groups())
    assert 360 * x / 2**zoom - 180 == pytest.approx(-76, abs=0.5)
    assert "Authorization" not in headers
    assert guarded.get("/v1/map").status_code == 401
    answer = guarded.get("/")
    assert f"img-src 'self' data: {guarded.tile_server};" in answer.headers["content-security-policy"]
    assert "tile-key" not in answer.text + str(answer.headers)


def test_with_no_tile_server_the_map_says_so_and_no_markup_can_be_written(visit, server):
    page = visit.open(server.base_url, "/#model=town")
    expect(page.locator("#map-frame .credit")).to_have_text("No street map set")
    expect(page.locator("#map .station")).to_have_count(12)
    assert visit.faults == []
    write = "() => { try { document.body.innerHTML = '<b>5 m</b>' } catch (error) { return error.name } }"
    assert page.evaluate(write) == "TypeError"
    assert all("TrustedHTML" in fault for fault in visit.leave())  # the browser logs the refusal


@pytest.mark.parametrize(
    ("tiles", "attribution", "variable"),
    [
        ("https://tiles.example/{z}/{x}/{y}.png", None, "ATTRIBUTION"),
        ("https://tiles.example/map.png", "credit", "TILES"),
        ("https://tiles.example/{z}/{x}/{y}.png?key={key}", "credit", "TILES"),
        ("https://tiles.example; script-src */{z}/{x}/{y}.png", "credit", "TILES"),
    ],
)
def test_a_tile_server_that_cannot_be_used_is_refused_by_its_variable(tiles, attribution, variable):
    with pytest.raises(InvalidInputError, match=f"^BIKECAST_MAP_{variable}: "):
        Settings(map_tiles=tiles, map_attribution=attribution)


def test_the_wheel_and_the_keys_zoom_and_a_station_picked_in_a_list_is_brought_into_sight(visit, guarded):
    page = crowded(visit, guarded, "&list=risk")
    page.mouse.move(*middle(marker(page, "n499")))
    expect_zoom(page, lambda: page.mouse.wheel(0, -500), 2)
    expect_zoom(page, lambda: page.locator("#map").press("Equal"), 1.9)
    far = page.locator("#advice .place").first
    far.press("Enter")
    expect(page.locator("#station-stock h3")).to_have_text(far.inner_text())
    expect(page.locator("#map .station.chosen")).to_be_in_viewport(ratio=0.99)
    expect(far).to_be_focused()


def test_on_a_phone_a_pinch_zooms_a_near_tap_picks_and_a_picked_station_is_on_the_screen(new_visit, guarded):
    page = crowded(new_visit(**PHONE), guarded, "&list=risk")
    assert marker(page, "n250").bounding_box()["width"] >= 10
    page.locator("#advice .place").first.tap()
    for part in ("#station-stock", "#map .station.chosen"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#map")).not_to_have_class(re.compile("crowded"))

    press(page, "Fit")
    touch, (x, y) = page.context.new_cdp_session(page), middle(marker(page, "n12"))

    def pinch():
        for kind, reach in (("touchStart", 10), ("touchMove", 30), ("touchMove", 60), ("touchEnd", 0)):
            fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
            page.evaluate("new Promise(requestAnimationFrame)")

    expect_zoom(page, pinch, 4)
    x, y = middle(marker(page, "n12"))
    page.touchscreen.tap(x, y + 18)
    expect(page.locator("#station-stock h3")).to_have_text("New 12")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_and_ids_stay_text(visit, guarded):
    page = visit.open_guarded(guarded, "/#model=town&list=risk")
    choose_stock(page, station_status(UNEVEN | dict.fromkeys(HOSTILE_NAMES, 0) | {"<i>x</i>": 1}))
    in_state(page, "advice", "ready")
    for station_id, name in HOSTILE_NAMES.items():
        page.select_option("#station", station_id)
        for place in ("#station-stock h3", "#station option:checked", "#advice tr.chosen .place"):
            expect(page.locator(place)).to_have_text(name)
        assert page.locator("#map .station.chosen").get_attribute("title").startswith(name)
        assert page.evaluate("document.documentElement.scrollWidth") == 1366
    page.get_by_role("link", name="Its forecast").click()
    page.reload()
    expect(page.locator("#forecast-title")).to_have_text(name)
    expect(page.locator("main img:not(.leaflet-tile), main script")).to_have_count(0)
