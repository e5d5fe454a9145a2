import codecs
import re
from collections import Counter
from itertools import cycle

import orjson
from playwright.sync_api import expect

from tests.dashboard.browsing import answer_to, choose_stock, in_state, press, station_status
from tests.servers import serving

UNEVEN = {str(101 + number): 20 * (number % 2) for number in range(12)}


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
    expect(page.locator("#station-stock")).to_contain_text(f"Bikes20 of 20Target{advice['stations'][1]['target']}")
    press(page, "Skipped 1")
    expect(page.locator("#advice tbody")).to_contain_text("elsewhere")

    page.set_viewport_size({"width": 360, "height": 740})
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
        "2 days earlier": station_status(UNEVEN, age_seconds=50 * 3600),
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
        for station_id, name in hostile.items():
            page.select_option("#station", station_id)
            for place in ("#station-stock h3", "#station option:checked"):
                expect(page.locator(place)).to_have_text(name)
            assert name in page.locator("#advice .place").all_text_contents()
            assert any(title.startswith(name) for title in page.locator("#map .station title").all_text_contents())
            assert page.evaluate("document.documentElement.scrollWidth") == 1366
        press(page, "Skipped 1")
        expect(page.locator("#advice td").first).to_have_text("<i>x</i>")
        expect(page.locator("main img, main script")).to_have_count(0)
        page.close()
