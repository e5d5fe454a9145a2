"""The stock: its files, its age, and whether it is this system's."""

import codecs
import re
from pathlib import Path

import orjson
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import UNEVEN, choose_stock, in_state, press, station_status

GBFS = Path(__file__).parents[3] / "shared/data/gbfs"


def test_stock_files_are_read_as_saved_or_refused_by_name(visit, server):
    page = visit.open_at_noon(server, "/#model=town")
    in_state(page, "advice", "empty")
    saves = (
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    )
    for hours, save in enumerate(saves, 2):
        choose_stock(page, save(orjson.dumps(station_status(UNEVEN, hours), option=orjson.OPT_INDENT_2).decode()))
        expect(page.locator("#stock-source")).to_contain_text(f"{hours} hours old")
    for cause, content in {
        "is not JSON": b"station_id,bikes\n101,3\n",
        "is not a GBFS station_status": b"null",
    }.items():
        choose_stock(page, content)
        expect(page.locator("#stock-fault")).to_contain_text(f"stock0.json {cause}")
    expect(page.locator("#stock-source")).to_contain_text("4 hours old")


def test_the_stock_s_age_is_its_stations_and_not_its_header_s(visit, server):
    visit.expect_failed_requests("422")
    page = visit.open_at_noon(server, "/#model=town")
    shown = {
        0.1: ("#stock-source:not(:has(.warning))", "Stock from the file, 11:54"),
        3: ("#stock-source .warning", "Stock from the file is 3 hours old (2 Jun 2025, 09:00)"),
        -1: ("#stock-source .warning", "Stock from the file is dated 60 minutes ahead (2 Jun 2025, 13:00)"),
        20: ("#advice .status p", "This stock is too old: its stations last reported 20.0 hours ago."),
        -5: ("#advice .status p", "This stock is dated 5.0 hours ahead: check the clock where it was made."),
    }
    for hours_old, (place, text) in shown.items():
        choose_stock(page, station_status(UNEVEN, hours_old))
        expect(page.locator(place)).to_have_text(text)
    expect(page.locator("#stock-source")).to_be_empty()
    expect(page.locator("#map .station.unknown")).to_have_count(12)


@pytest.mark.parametrize("source", ["two ids by chance", "v1_velib_2024", "v2.3_divvy_2025"])
def test_another_city_s_stock_gets_an_error_and_no_advice(visit, server, source):
    if source == "two ids by chance":
        stock = station_status({str(number): 5 for number in range(111, 200)})
    elif GBFS.is_dir():
        stock = (GBFS / source / "station_status.json").read_bytes()
    else:
        pytest.skip("needs the public data in ../shared")
    visit.expect_failed_requests("422")
    page = visit.open_at_noon(server, "/#model=town")
    choose_stock(page, stock)
    cause = "another system's stock.* If it is yours, choose its station_information file too.$"
    expect(page.locator("#advice .status p")).to_have_text(re.compile(cause))
    expect(page.locator("#map .station.unknown")).to_have_count(12)


def test_a_night_s_files_show_broken_bikes_and_no_limit_and_are_listed_and_removed(visit, server):
    status = station_status(UNEVEN)
    for row in status["data"]["stations"]:
        row.update(is_renting=False, num_bikes_disabled=3)
    information = {"data": {"stations": [{"station_id": "102", "lat": 40, "lon": -76, "is_virtual_station": True}]}}
    vehicles = {"data": {"bikes": [{"station_id": "102", "is_disabled": True, "current_fuel_percent": 0.02}]}}
    page = visit.open_at_noon(server, "/#model=town&station=102")
    choose_stock(page, status, information, vehicles)
    expect(page.locator("#notices")).to_contain_text("System shut")
    expect(page.locator("#station-stock")).to_contain_text(re.compile("Bikes20, no limitBroken2Flat1.*or more"))
    expect(page.locator('#map [data-station="102"]')).to_have_attribute("title", re.compile("20 bikes, no limit"))

    expect(page.locator("#stock-list span")).to_have_text(["stock0.json", "stock1.json", "stock2.json"])
    press(page, "Remove stock1.json")
    expect(page.locator("#station-stock")).to_contain_text("Bikes20 of 20")
    press(page, "Remove stock0.json")
    expect(page.locator("#advice .status")).to_contain_text("Choose the station_status file too")
    press(page, "Remove stock2.json")
    page.reload()
    in_state(page, "advice", "empty")
