import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.backtest import Replayed, replay, until
from bikecast.training.promotion import head_to_head
from bikecast.training.report.accuracy import HeldOutDays
from bikecast.training.report.demand import Trial, demand_findings
from bikecast.training.report.findings import HeldOut, Losses
from bikecast.training.report.page import render
from bikecast.training.report.previous_version import beside_previous_version
from bikecast.training.report.stations import by_station
from bikecast.training.versions import TrainedVersion
from tests.conftest import END
from tests.tables import repairs, train_on

STEPS = np.arange(1, 101)
FALLING = 0.1 + np.exp(-STEPS / 10)
MARKUP = '<img src="x" onerror="console.error(1)"></script>'


@pytest.fixture(scope="module")
def opened():
    """Shows a report on a phone with no network. It must draw its charts, log nothing, and ask for no other file."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(offline=True, viewport={"width": 390, "height": 800})

        def show(version):
            page, noticed, address = context.new_page(), [], (version / "report.html").as_uri()
            page.on("request", lambda request: noticed.append(request.url))
            page.on("console", lambda message: noticed.append(message.text))
            page.on("pageerror", lambda error: noticed.append(error.message))
            page.goto(address, timeout=120_000)
            for chart in page.locator(".chart").all():
                chart.locator(".trace").first.wait_for(state="attached")
            assert noticed == [address]
            return page

        yield show


@pytest.fixture(scope="module")
def town_report(opened, trained_store):
    return opened(trained_store / "town/1")


def first_cells(page, section, caption):
    return page.locator(f"#{section} details:has(summary:text('{caption}')) tbody th").all_text_contents()


def test_a_demand_report_says_whose_scores_these_are(town_report):
    assert town_report.inner_text("h1") == "town, version 1"
    assert re.search(r"Trained\s+20\d\d-\d\d-\d\d", town_report.inner_text(".facts"))
    assert re.search("of a trial.* discarded.* the weather that then happened", town_report.inner_text("#summary"))


def test_a_demand_report_labels_the_systems_and_the_stations_scores(town_report, trained_store):
    scores = Store(trained_store).manifest("town", "1")["scores"]
    rows = [row.split("\t") for row in town_report.locator("#scores tr").all_inner_texts()]
    cells = {row[0]: row[1:] for row in rows}
    assert cells["Hourly forecasts of"] == ["Whole system", "Each station"]
    stored = {
        "Error": [scores["system_wql"], scores["wql"]],
        "Counts within the 80% interval": [1 - scores["system_outside_80"], 1 - scores["outside_80"]],
    }
    for label, figures in stored.items():
        assert [int(cell.rstrip("%")) / 100 for cell in cells[label]] == pytest.approx(figures, abs=0.006)
    assert f"held {cells['Counts within the 80% interval'][0]} of the whole system" in town_report.inner_text(
        "#summary"
    )
    assert "The weekly mean is a guess" in town_report.inner_text("#scores")
    assert "weekly mean" in town_report.locator("#days-chart .legendtext").all_text_contents()


def test_a_demand_report_covers_days_hours_lead_times_and_stations(town_report, town):
    days = first_cells(town_report, "days", "The worst days")
    assert days
    assert all("2025-05-12" <= day <= "2025-06-01" for day in days)
    assert town_report.locator("#days-chart .layer-below .shapelayer path").count() == len(days)
    assert len(first_cells(town_report, "hours", "Every hour")) == 24
    leads = town_report.locator("#lead-times tbody th").all_inner_texts()
    assert leads == ["1 to 3 h", "4 to 12 h", "13 to 24 h", "25 to 48 h"]
    names = {f"{station.name} ({station.station_id})" for station in town.data.stations}
    assert set(first_cells(town_report, "stations", "Every station")) == names


def test_a_demand_models_losses_fall(town_report):
    for curve in town_report.evaluate("document.getElementById('losses-chart').data.map(line => line.y)"):
        assert curve[-1] < curve[0]


def test_a_report_fits_a_phone_and_follows_its_theme(town_report):
    assert town_report.evaluate("document.documentElement.scrollWidth") == 390
    assert not town_report.locator(".modebar-btn").count()
    legend = town_report.locator("#days-chart .legendtext").first
    expect(legend).to_have_css("fill", "rgb(36, 48, 60)")
    town_report.emulate_media(color_scheme="dark")
    expect(legend).to_have_css("fill", "rgb(228, 233, 238)")


def test_a_report_warns_of_overfitting_and_shows_the_users_text_as_text(opened, tmp_path):
    table = repairs(40).assign(repairs=np.random.default_rng(0).normal(size=40), date=MARKUP)
    training = {"epochs": 400, "batch_size": "all"}
    train_on(tmp_path, table, training=training, report={"name_rows_by": ["date"]})
    page = opened(tmp_path / "store/repairs/1")
    warning = page.locator(".warning").first.inner_text()
    drawn = page.evaluate("document.getElementById('losses-chart').data[1].y")
    assert warning.startswith("This model overfits")
    assert f"risen from {min(drawn):.3g} to {drawn[-1]:.3g}," in warning
    assert first_cells(page, "predictions", "The worst") == [MARKUP]
    assert MARKUP in page.text_content("#predictions-chart .xtick")


def test_a_classifiers_report_lists_the_rows_that_it_gets_wrong(opened, tmp_path):
    table = repairs()
    _, model = train_on(
        tmp_path,
        table,
        target={"classes": "above_mean"},
        training={"epochs": 1},
        report={"day": "date", "name_rows_by": ["date"]},
    )
    test = table[240:]
    wrong = test.date[model.predict(test.to_dict("records")) != (test.repairs > table.repairs[:240].mean())].tolist()
    assert wrong
    assert first_cells(opened(tmp_path / "store/repairs/1"), "predictions", "gets wrong") == wrong


def test_only_weights_from_after_the_turn_count_as_overfitting():
    turning = Losses(STEPS, FALLING, FALLING + np.maximum(STEPS - 50, 0) / 200)
    assert "did best on held-out rows at epoch 50" in turning.overfitting()
    assert replace(turning, kept=50).overfitting() is None
    assert Losses(STEPS, FALLING, 1.5 * FALLING).overfitting() is None
    assert "is 0.1, against 0.01 on the training rows" in Losses(STEPS, FALLING / 10, np.ones(100) / 10).overfitting()


def test_unknown_hours_count_neither_for_the_worst_day_nor_for_coverage():
    actual, predicted = np.array([10, 10, 20, np.nan, 3, 11]), np.array([10.0, 11, 10, 500, 10, 10])
    held_out = HeldOut("trips", list("aabbcc"), actual, predicted, predicted - 2, predicted + 2)
    assert held_out.worst_days() == [("b", 20, 10, 10)]
    assert held_out.coverage() == pytest.approx({"below": 0.2, "inside": 0.6, "above": 0.2})


def test_a_day_forecast_far_too_low_is_worse_than_a_busy_day_that_is_a_little_off():
    actual = np.repeat([1000.0, 1000, 1000, 200], 2)
    held_out = HeldOut("trips", list("aabbccdd"), actual, np.repeat([1000.0, 1300, 750, 40], 2))
    assert [day.name for day in held_out.worst_days()] == ["d"]
    assert [day.name for day in replace(held_out, actual=actual + 0.5).worst_days()] == ["b"]  # these are no counts


def test_the_findings_name_the_station_the_hours_and_the_day_that_were_spoiled(town):
    origins = np.arange(END - 7 * 24, END, 24)
    rate = np.full((7, 24, 12, 2), 8, np.float32)
    actual, mean = np.random.default_rng(0).poisson(rate).astype(np.float32), rate.copy()
    mean[:, :, 4] *= 0.4
    mean[:, 7:9] *= 2
    mean[2] *= 0.25
    with_system = [np.concatenate([a.sum(2, keepdims=True), a], axis=2) for a in (actual, mean, 1.5 * rate)]
    replayed = Replayed(*with_system[:2], np.full_like(with_system[0], 0.01), with_system[2], origins)
    days = HeldOutDays(town.data, replayed, ["departures", "arrivals"])

    assert "better on 1 of 7 days. The worst day was 2025-05-28" in days.by_day().finding
    assert "better from 07:00 to 09:00." in days.by_hour_of_day().finding
    station = town.data.stations[4]
    label = f"{station.name} ({station.station_id})"
    assert f"1 of 12 stations: {label}. The total was furthest off at {label}: 2.6 times too low" in (
        by_station(days)[0].finding
    )


def test_the_version_before_is_compared_by_hour_and_station(town, trained_store):
    model, origins = load(Store(trained_store).read("town")), range(END - 48, END, 24)
    same = head_to_head(TrainedVersion.of(model), model, model, town.data, origins)
    worse = same.losses.new.copy()
    worse[:, 8, 3] += 500
    spoiled = replace(same, new_loss=1.2 * same.current_loss, losses=replace(same.losses, new=worse))

    (section,) = beside_previous_version(town.data, origins, spoiled, ["it forecasts worse"])
    assert "20% higher than version 1's. It should not replace the version before" in section.finding
    _, hours, stations = section.tables
    assert [row[0] for row in hours.rows if row[-1].endswith("higher")] == ["08:00"]
    assert [row[-1] for row in stations.rows[1:]] == ["about the same"] * 9
    assert stations.rows[0][0].startswith(town.data.stations[3].name)


@pytest.mark.parametrize(("days", "words"), [(1, "too few days of counts"), (2, "With only 1 day to go by")])
def test_the_report_of_a_young_system_says_how_little_was_tested(town, trained_store, days, words):
    model, end = load(Store(trained_store).read("town")), town.data.history.first_hour + 24 * days
    data = until(town.data, end)
    trial = Trial(model, replay(model, data, range(end - 24, end, 24)))
    findings = demand_findings(model, data, Losses(STEPS, FALLING, FALLING), trial)
    page = render(findings, "1").decode().partition("<script>")[0]
    assert words in page
    assert ("weekly mean" in page) == (days > 1)
    assert not re.search(r"\b(nan|inf)\b", page)
