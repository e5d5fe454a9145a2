"""Risk and moves: the headlines, the lists and the station's panel."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import (
    NOON,
    UNEVEN,
    add_to_requests,
    answer_to,
    choose_stock,
    column,
    in_state,
    press,
    station_status,
)


def advised(visit, server, stock, address=""):
    page = visit.open_at_noon(server, f"/#model=town{address}")
    advice = answer_to(page, "rebalance", lambda: choose_stock(page, stock))
    in_state(page, "advice", "ready")
    return page, advice


def open_list(page, name):
    page.locator("#advice-list").get_by_role("button", name=name).click()


@pytest.mark.parametrize(("bikes", "word", "kind"), [(0, "Empty now", "empty"), (20, "Full now", "full")])
def test_a_station_gets_the_word_for_the_failure_that_comes_first(visit, server, bikes, word, kind):
    page, advice = advised(visit, server, station_status(dict.fromkeys(UNEVEN, bikes)), "&list=risk")
    first, later = ("pickups", "returns") if kind == "empty" else ("returns", "pickups")
    misleading = [row for row in advice["stations"] if row["failures_now"][later] > row["failures_now"][first]]
    assert misleading
    expect(page.locator(f"#map .station.{kind}")).to_have_count(12)
    assert all(words.startswith(word) for words in column(page, 4))
    expect(page.locator("#station-stock .bar")).to_contain_text(re.compile(f"Most urgent.*{word}"))


def test_a_station_that_is_neither_empty_nor_full_is_named_by_its_first_failure(visit, server):
    page, advice = advised(visit, server, station_status(dict.fromkeys(UNEVEN, 17)), "&list=risk&adviceHours=24")
    shown = dict(zip(column(page, 3), column(page, 4), strict=True))
    failing = [row for row in advice["stations"] if row["fails_first"]]
    assert failing
    for row in failing:
        assert {"pickups": "empty", "returns": "up"}[row["fails_first"]] in shown[row["name"]].split(",")[0]


def test_the_headlines_count_the_stations_that_are_empty_or_full_however_few_trips_fail(visit, server):
    page, advice = advised(visit, server, station_status(UNEVEN), "&adviceHours=3")
    assert sum(row["failures_now"]["pickups"] >= 3 for row in advice["stations"]) < 6
    expect(page.locator("#headlines .empty")).to_have_text("Empty within 3 h6 of 12 · 6 empty now")
    expect(page.locator("#headlines .full")).to_have_text("Full within 3 h6 of 12 · 6 full now")


def test_moves_that_are_due_now_come_first_and_are_marked_and_the_list_can_be_sorted(visit, server):
    page, advice = advised(visit, server, station_status(dict.fromkeys(UNEVEN, 10) | {"101": 20, "110": 0}))
    moves = sorted(advice["moves"], key=lambda move: move["by"])
    due_now = [move for move in moves if move["by"] == advice["times"][0]]
    assert moves != advice["moves"]
    assert 0 < len(due_now) < len(moves)
    names = {station["station_id"]: station["name"] for station in advice["stations"]}
    assert column(page, 1) == ["now" if move in due_now else move["by"][11:16] for move in moves]
    assert column(page, 3) == [names[move["from"]] for move in moves]
    assert column(page, 4) == [names[move["to"]] for move in moves]
    expect(page.locator("#advice .now")).to_have_count(len(due_now))
    expect(page.locator("#map .move")).to_have_count(len(moves))
    bikes = sorted(move["bikes"] for move in moves)
    expect(page.locator("#headlines .van dd")).to_have_text(
        f"{sum(bikes)} in {len(moves)} moves · {len(due_now)} due now"
    )

    press(page, "Bikes")
    assert column(page, 2) == list(map(str, bikes))
    page.keyboard.press("Enter")
    assert column(page, 2) == list(map(str, reversed(bikes)))


def test_a_station_s_panel_has_its_figures_and_explains_a_missing_safe_range(visit, server):
    stock = station_status(UNEVEN)
    stock["data"]["stations"][1].update(num_bikes_available=1, num_docks_available=1)
    page, advice = advised(visit, server, stock)
    page.select_option("#station", "102")
    expect(page.locator("#station-stock")).to_contain_text(f"Bikes1 of 2Target{advice['stations'][1]['target']}")
    explanation = "No stock serves 95% of both pickups and returns for the next 12 h"
    expect(page.locator("#station-stock")).to_contain_text(re.compile(f"Safe rangenone.*{explanation}"))


def test_skipped_stations_of_ours_come_first_by_name_and_open_with_their_reason(visit, server):
    strangers = {f"x{number}": 3 for number in range(815)}
    stock = station_status(strangers | {name: bikes for name, bikes in UNEVEN.items() if name != "103"})
    stock["data"]["stations"][-1]["is_installed"] = False
    page, _ = advised(visit, server, stock)
    expect(page.locator("#notices")).to_contain_text("No advice for 2 of 12 stations.")
    press(page, "See why")
    last = server.get("/v1/models/town").json()["stations"][-1]["name"]
    assert column(page, 1)[:3] == [last, "Cedar St & Avenue 1", "x0"]
    for name, reason in {last: "it is not in service", "Cedar St & Avenue 1": "the stock does not list it"}.items():
        press(page, name)
        expect(page.locator("#station-stock h3")).to_have_text(name)
        expect(page.locator("#station-stock")).to_contain_text(f"It has no advice, because {reason}.")

    page.get_by_role("button", name="Show more of the 817").click()
    assert len(column(page, 1)) == 200
    scrolled = page.locator("#advice > .content")
    scrolled.evaluate("list => { list.style.maxHeight = '150px'; list.scrollTop = list.scrollHeight }")
    open_list(page, "At risk")
    assert scrolled.evaluate("list => [list.scrollTop, list.scrollHeight > list.clientHeight]") == [0, True]


def test_a_stock_in_which_every_station_is_closed_shows_no_counts_and_says_why(visit, server):
    stock = station_status(UNEVEN)
    for row in stock["data"]["stations"]:
        row["is_installed"] = False
    page, _ = advised(visit, server, stock)
    expect(page.locator("#headlines b")).to_have_text(["\N{EN DASH}"] * 4)
    expect(page.locator("#advice caption")).to_have_text("No station has advice. See Skipped.")
    open_list(page, "Skipped 12")
    assert column(page, 2) == ["it is not in service"] * 12


def test_what_if_weather_and_doubted_weather_are_pointed_out(visit, server):
    page, advice = advised(visit, server, station_status(UNEVEN), '&weather={"warmer_c":2}')
    expect(page.locator("#notices")).to_contain_text("Risk and moves are for the what-if weather")
    assert advice["doubted_inputs"] == []
    in_fahrenheit = [{"time": f"2025-06-02T{hour}:00", "temperature_c": 58} for hour in range(12, 24)]
    add_to_requests(page, "rebalance", start=NOON.isoformat(), weather=in_fahrenheit)
    advice = answer_to(page, "rebalance", lambda: press(page, "Use the expected weather"))
    assert advice["doubted_inputs"] == ["temperature_c"]
    expect(page.locator("#notices")).to_contain_text("The temperature cannot be right")
    expect(page.locator("#notices")).not_to_contain_text("what-if")
